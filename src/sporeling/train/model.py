"""Model: the loops that train and evaluate a network."""

import contextlib
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sporeling import nn
from sporeling.amp import auto_mixed_precision, build_train_network
from sporeling.context import ParallelMode
from sporeling.tensor import Tensor
from sporeling.train.callback.base import Callback, CallbackManager, CallbackParams, RunContext, loss_of
from sporeling.train.callback.progress import ProgressBar
from sporeling.train.feeding import DatasetHelper
from sporeling.train.metrics import Loss, Metric, get_metrics

__all__ = ["Model"]

Callbacks = Callback | Sequence[Callback] | None


class Model:
    """A network with its loss, optimizer and metrics.

    Without `loss_fn` the network returns the loss itself, and without `optimizer` it is the whole training step.
    `eval_indexes` says where in the outputs of `eval_network` the loss, the prediction and the label are.
    """

    def __init__(
        self,
        network: Any,
        loss_fn: Any = None,
        optimizer: Any = None,
        metrics: Mapping[str, Metric] | set[str] | None = None,
        eval_network: Any = None,
        eval_indexes: Sequence[int] | None = None,
        amp_level: str = "O0",
        boost_level: str = "O0",
        **kwargs: Any,
    ) -> None:
        if unknown := kwargs.keys() - {"loss_scale_manager", "keep_batchnorm_fp32", "cast_model_type"}:
            raise ValueError(f"For 'Model', the arguments {sorted(unknown)} are unsupported.")
        if boost_level != "O0":
            raise ValueError(f"For 'Model', only the 'boost_level' O0 is supported, but got {boost_level!r}.")
        if optimizer is None and kwargs.get("loss_scale_manager") is not None:
            raise ValueError("For 'Model', a 'loss_scale_manager' needs an 'optimizer'.")
        if eval_indexes is not None and (not isinstance(eval_indexes, list | tuple) or len(eval_indexes) != 3):
            raise ValueError(f"For 'Model', 'eval_indexes' must be a list of three, but got {eval_indexes!r}.")
        self._network, self._loss_fn, self._optimizer = network, loss_fn, optimizer
        self._loss_scale_manager, self._metrics = kwargs.get("loss_scale_manager"), get_metrics(metrics)
        if optimizer is not None:
            self._train_network = build_train_network(network, optimizer, loss_fn, amp_level, **kwargs)
        else:
            self._network = network if amp_level == "O0" else auto_mixed_precision(network, amp_level)
            self._train_network = self._network if loss_fn is None else nn.WithLossCell(self._network, loss_fn)
        self._eval_network, self._eval_indexes = eval_network, eval_indexes
        if self._metrics and eval_network is None:
            if loss_fn is None:
                raise ValueError("For 'Model', 'metrics' need a 'loss_fn' or an 'eval_network'.")
            self._eval_network = nn.WithEvalCell(self._network, loss_fn, amp_level != "O0")
            self._eval_indexes = (0, 1, 2)

    @property
    def train_network(self) -> Any:
        return self._train_network

    @property
    def eval_network(self) -> Any:
        return self._eval_network

    @property
    def predict_network(self) -> Any:
        return self._network

    def build(
        self,
        train_dataset: Any = None,
        valid_dataset: Any = None,
        sink_size: int = -1,
        epoch: int = 1,
        sink_mode: bool = True,
    ) -> None:
        """Check the datasets. Steps are compiled when they first run."""
        for dataset in (train_dataset, valid_dataset):
            if dataset is not None:
                DatasetHelper(dataset, sink_mode, sink_size)

    def train(
        self,
        epoch: int,
        train_dataset: Any,
        callbacks: Callbacks = None,
        dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:
        """Train from `initial_epoch` up to `epoch`. In sink mode, a positive `sink_size` is the steps of an epoch."""
        self.fit(epoch, train_dataset, None, 1, callbacks, dataset_sink_mode, False, sink_size, initial_epoch)

    def fit(
        self,
        epoch: int,
        train_dataset: Any,
        valid_dataset: Any = None,
        valid_frequency: int | Sequence[int] = 1,
        callbacks: Callbacks = None,
        dataset_sink_mode: bool = False,
        valid_dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:
        """Train, and evaluate every `valid_frequency` epochs, or after those that it lists."""
        if not isinstance(epoch, int | np.integer) or not isinstance(initial_epoch, int | np.integer):
            raise TypeError(f"'epoch' and 'initial_epoch' must be ints, but got {epoch!r} and {initial_epoch!r}.")
        if not 0 <= initial_epoch < epoch:
            raise ValueError(f"'epoch' must exceed 'initial_epoch' >= 0, but got {epoch} and {initial_epoch}.")
        if valid_dataset is not None:
            self._require_metrics()
        if isinstance(valid_frequency, int):
            valid_frequency = range(valid_frequency, epoch + 1, valid_frequency)
        rows = DatasetHelper(train_dataset, dataset_sink_mode, sink_size)
        rows.skip_epochs(initial_epoch)
        state = self._state("train", rows, dataset_sink_mode)
        state.update(train_network=self._train_network, train_dataset=train_dataset, valid_dataset=valid_dataset)
        state.update(epoch_num=epoch, initial_epoch=initial_epoch, latest_ckpt_file=None, last_save_ckpt_step=None)
        context = RunContext(state)
        with self._calling(callbacks, state, rows) as hooks:
            self._train_network.set_train(True)
            hooks.on_train_begin(context)
            for state.cur_epoch_num in range(initial_epoch + 1, epoch + 1):
                hooks.on_train_epoch_begin(context)
                self._train_epoch(rows, hooks, context)
                if valid_dataset is not None and state.cur_epoch_num in valid_frequency:
                    self._evaluate_in_training(DatasetHelper(valid_dataset, valid_dataset_sink_mode), hooks, context)
                hooks.on_train_epoch_end(context)
                state.pop("eval_results", None)
                if context.get_stop_requested():
                    break
            hooks.on_train_end(context)

    def eval(self, valid_dataset: Any, callbacks: Callbacks = None, dataset_sink_mode: bool = False) -> dict[str, Any]:
        """The metrics over the dataset, by name."""
        self._require_metrics()
        rows = DatasetHelper(valid_dataset, dataset_sink_mode)
        state = self._state("eval", rows, dataset_sink_mode)
        state.update(valid_dataset=valid_dataset, cur_epoch_num=1)
        with self._calling(callbacks, state, rows) as hooks:
            self._evaluate(rows, hooks, RunContext(state))
        return dict(state.metrics)

    def predict(self, *predict_data: Any, backend: None = None, config: None = None) -> Any:
        if backend is not None or config is not None:
            raise ValueError("For 'predict', 'backend' and 'config' are for MindSpore Lite, and are unsupported.")
        if any(isinstance(value, np.ndarray) for value in predict_data):
            raise TypeError("For 'predict', the data must be Tensors, but got a NumPy array.")
        self._network.set_train(False)
        return self._network(*predict_data)

    def _require_metrics(self) -> None:
        if not self._metrics:
            raise ValueError("This Model cannot evaluate, because it was given no 'metrics'.")

    def _state(self, mode: str, rows: DatasetHelper, is_sinking: bool) -> CallbackParams:
        state = CallbackParams(mode=mode, batch_num=rows.sink_size(), cur_step_num=0, dataset_sink_mode=is_sinking)
        state.update(network=self._network, loss_fn=self._loss_fn, optimizer=self._optimizer, net_outputs=None)
        state.update(eval_network=self._eval_network, parallel_mode=ParallelMode.STAND_ALONE, device_number=1)
        return state

    @contextlib.contextmanager
    def _calling(self, callbacks: Callbacks, state: CallbackParams, rows: DatasetHelper) -> Iterator[CallbackManager]:
        state.list_callback = CallbackManager(callbacks).callbacks
        # Under a bar, stderr is a proxy: so an evaluation that a callback starts does not draw a second one.
        bars = [ProgressBar(state.mode)] if sys.stderr is sys.__stderr__ and sys.stderr and sys.stderr.isatty() else []
        try:
            with CallbackManager([*bars, *state.list_callback]) as hooks:
                yield hooks
        finally:
            rows.release()

    def _train_epoch(self, rows: DatasetHelper, hooks: CallbackManager, context: RunContext) -> None:
        state, manager = context.original_args(), self._loss_scale_manager
        for row in _timed(rows, state):
            if self._loss_fn is not None and len(row) != 2:
                raise ValueError(f"With a 'loss_fn', a row must be data and a label, but it has {len(row)} columns.")
            state.update(cur_step_num=state.cur_step_num + 1, train_dataset_element=row)
            hooks.on_train_step_begin(context)
            if not self._network.training:  # an evaluation came between
                self._train_network.set_train(True)
            state.net_outputs = outputs = self._train_network(*row)
            if manager is not None and manager.get_drop_overflow_update():
                manager.update_loss_scale(bool(outputs[1]))
            hooks.on_train_step_end(context)
            if context.get_stop_requested():
                return

    def _evaluate_in_training(self, rows: DatasetHelper, hooks: CallbackManager, context: RunContext) -> None:
        state = context.original_args()
        training = {key: state[key] for key in ("mode", "batch_num", "cur_step_num", "net_outputs", "data_seconds")}
        state.update(mode="eval", batch_num=rows.sink_size(), cur_step_num=0)
        try:
            state.eval_results = self._evaluate(rows, hooks, context) | state.metrics
        finally:
            state.update(training)
            rows.release()

    def _evaluate(self, rows: DatasetHelper, hooks: CallbackManager, context: RunContext) -> dict[str, float]:
        """Put the metrics into the state, and return the mean loss as "eval_loss" if the outputs have one."""
        state, places, losses = context.original_args(), self._eval_indexes, []
        for metric in self._metrics.values():
            metric.clear()
        self._eval_network.set_train(False)
        hooks.on_eval_begin(context)
        hooks.on_eval_epoch_begin(context)
        for row in _timed(rows, state):
            state.update(cur_step_num=state.cur_step_num + 1, eval_dataset_element=row)
            hooks.on_eval_step_begin(context)
            state.net_outputs = outputs = self._eval_network(*row)
            hooks.on_eval_step_end(context)
            outputs = (outputs,) if isinstance(outputs, Tensor) else outputs
            if places and max(places) >= len(outputs):
                raise ValueError(f"'eval_indexes' is {list(places)}, but the network has {len(outputs)} outputs.")
            for metric in self._metrics.values():
                chosen = places and (places[:1] if isinstance(metric, Loss) else places[1:])
                metric.update(*([outputs[n] for n in chosen] if chosen else outputs))
            if places and (loss := loss_of(outputs[places[0]])) is not None:
                losses.append(float(loss))
        hooks.on_eval_epoch_end(context)
        state.metrics = {name: metric.eval() for name, metric in self._metrics.items()}
        hooks.on_eval_end(context)
        return {"eval_loss": sum(losses) / len(losses)} if losses else {}


def _timed(rows: DatasetHelper, state: CallbackParams) -> Iterator[Any]:
    state.data_seconds, asked = 0.0, time.perf_counter()
    for row in rows:
        state["data_seconds"] += time.perf_counter() - asked
        yield row
        asked = time.perf_counter()
