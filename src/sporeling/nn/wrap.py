"""Cells that wrap a network with its loss, its gradient or a whole training step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sporeling import ops
from sporeling.common.parameter import ParameterTuple
from sporeling.composites.arguments import require
from sporeling.ir import dtypes
from sporeling.nn.cell import Cell
from sporeling.nn.configured import check
from sporeling.nn.layer.basic import Identity
from sporeling.tensor import Parameter, Tensor
from sporeling.transforms.gradients import differentiate
from sporeling.transforms.trees import map_tensors

__all__ = [
    "DistributedGradReducer", "ForwardValueAndGrad", "MicroBatchInterleaved", "ParameterUpdate", "TrainOneStepCell",
    "WithEvalCell", "WithGradCell", "WithLossCell",
]  # fmt: skip


class WithLossCell(Cell):
    """`loss_fn(backbone(data), label)`."""

    def __init__(self, backbone: Cell, loss_fn: Any) -> None:
        super().__init__(auto_prefix=False)
        self._backbone, self._loss_fn = backbone, loss_fn

    def construct(self, data: Any, label: Any) -> Any:
        return self._loss_fn(self._backbone(data), label)

    @property
    def backbone_network(self) -> Cell:
        return self._backbone


class WithEvalCell(Cell):
    """Returns the loss, the network's outputs and the label. `add_cast_fp32` casts the last two to float32."""

    def __init__(self, network: Cell, loss_fn: Any, add_cast_fp32: bool = False) -> None:
        super().__init__(auto_prefix=False)
        self._network, self._loss_fn, self.add_cast_fp32 = network, loss_fn, add_cast_fp32

    def construct(self, data: Any, label: Any) -> Any:
        outputs = self._network(data)
        if self.add_cast_fp32:
            outputs, label = self.cast_inputs((outputs, label), dtypes.float32)
        return self._loss_fn(outputs, label), outputs, label


class WithGradCell(Cell):
    """The gradients of the network's trainable parameters. `sens` is the cotangent of the loss."""

    def __init__(self, network: Cell, loss_fn: Any = None, sens: Any = None) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.sens, self.weights = network, sens, ParameterTuple(network.trainable_params())
        self.network_with_loss = (network if loss_fn is None else WithLossCell(network, loss_fn)).set_train()

    def construct(self, *inputs: Any) -> Any:
        return tuple(
            differentiate("WithGradCell", self.network_with_loss, inputs, {}, (), self.weights, sensitivity=self.sens)[
                2
            ]
        )


class ForwardValueAndGrad(Cell):
    """The network's result, and the gradients that `ops.GradOperation` gives with these flags."""

    def __init__(
        self,
        network: Any,
        weights: ParameterTuple | None = None,
        get_all: bool = False,
        get_by_list: bool = False,
        sens_param: bool = False,
    ) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.weights, self.grad = network, weights, ops.GradOperation(get_all, get_by_list, sens_param)

    def construct(self, *inputs: Any) -> Any:
        values = []

        def forward(*args: Any) -> Any:
            values.append(self.network(*args))
            return values[0]

        gradients = self.grad(forward, self.weights)(*inputs)
        return values[0], gradients


class TrainOneStepCell(Cell):
    """Computes the loss that `network` returns, updates the optimizer's parameters, and returns that loss.

    `sens` scales the gradients. With `return_grad` they are returned too, by parameter name.
    """

    reducer_flag, mean, degree, parallel_mode = False, None, None, "stand_alone"

    def __init__(self, network: Cell, optimizer: Any, sens: float | None = None, return_grad: bool = False) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.optimizer, self.weights = network, optimizer, optimizer.parameters
        self.sens, self.return_grad = 1.0 if sens is None else sens, return_grad
        self.grad, self.grad_no_sens = (ops.GradOperation(get_by_list=True, sens_param=flag) for flag in (True, False))
        self.grad_reducer: Cell = Identity()

    def _loss_and_gradients(self, inputs: Sequence[Any], scale: Tensor | float) -> tuple[Any, tuple[Tensor, ...]]:
        losses = []

        def scaled(*args: Any) -> Any:
            losses.append(self.network(*args))
            return (
                losses[0]
                if not isinstance(scale, Tensor) and scale == 1
                else map_tensors(lambda x: x * scale, losses[0])
            )

        gradients = differentiate(self.cls_name, scaled, inputs, {}, (), self.weights)[2]
        return losses[0], self.grad_reducer(tuple(gradients))

    def construct(self, *inputs: Any) -> Any:
        loss, gradients = self._loss_and_gradients(inputs, self.sens)
        self.optimizer(gradients)
        return (loss, {w.name: g for w, g in zip(self.weights, gradients, strict=True)}) if self.return_grad else loss


class MicroBatchInterleaved(Cell):
    """The sum of the network's results on `interleave_num` equal parts of the batch."""

    def __init__(self, network: Cell, interleave_num: int = 2) -> None:
        super().__init__(auto_prefix=False)
        check(self.cls_name, "Count", interleave_num=interleave_num)
        self.network, self.interleave_num = network, interleave_num

    def construct(self, *inputs: Tensor) -> Any:
        parts = [ops.unstack(x.reshape(self.interleave_num, -1, *x.shape[1:])) for x in inputs]
        return sum(self.network(*part) for part in zip(*parts, strict=True))


class DistributedGradReducer(Cell):
    """Sums the gradients over all devices, and with `mean` divides by `degree`. There is one device."""

    def __init__(
        self,
        parameters: Sequence[Parameter],
        mean: bool | None = None,
        degree: int | None = None,
        fusion_type: int = 1,
        group: str = "hccl_world_group",
    ) -> None:
        super().__init__(auto_prefix=False)
        require("DistributedGradReducer", degree in (None, 1), "there is one device, so 'degree' must be 1", degree)

    def construct(self, grads: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(grads)


class ParameterUpdate(Cell):
    """Assigns its input to `param`."""

    def __init__(self, param: Parameter) -> None:
        super().__init__(auto_prefix=False)
        require(
            "ParameterUpdate", isinstance(param, Parameter), "it needs a Parameter", type(param).__name__, TypeError
        )
        self._param = param

    def construct(self, x: Tensor) -> Tensor:
        ops.assign(self._param, x)
        return x
