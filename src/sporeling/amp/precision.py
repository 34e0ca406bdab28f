"""Choosing the precision of each layer of a network. Parameters keep their dtype, and results are float32."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from sporeling import nn
from sporeling.amp.scalers import DynamicLossScaleManager
from sporeling.composites.arguments import one_of, require
from sporeling.ir import DType, dtypes

__all__ = ["auto_mixed_precision", "build_train_network", "custom_mixed_precision", "get_black_list", "get_white_list"]

_LEVELS = ("O0", "O1", "O2", "O3", "auto")
_OPTIONS = ("cast_model_type", "keep_batchnorm_fp32", "loss_scale_manager")


def get_white_list() -> list[type]:
    """The layers that level O1 runs in half precision."""
    convolutions = [nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Conv1dTranspose, nn.Conv2dTranspose, nn.Conv3dTranspose]
    return [*convolutions, nn.Dense, nn.LSTMCell, nn.RNNCell, nn.GRUCell]


def get_black_list() -> list[type]:
    """The layers that level O2 keeps in float32."""
    return [nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.LayerNorm]


def _outermost(cell: nn.Cell, kinds: tuple[type, ...]) -> Iterator[nn.Cell]:
    if isinstance(cell, kinds):
        yield cell
    else:
        for child in cell.cells():
            yield from _outermost(child, kinds)


def _compute_in(cell: nn.Cell, dtype: DType, result: DType) -> None:
    cell.to_float(dtype)
    cell._result_dtype = result


def custom_mixed_precision(
    network: nn.Cell,
    *,
    white_list: Sequence[type] | None = None,
    black_list: Sequence[type] | None = None,
    dtype: DType = dtypes.float16,
) -> nn.Cell:
    """Run only the layers of the classes in `white_list` in `dtype`, or all but those in `black_list`."""
    name, kinds = "custom_mixed_precision", tuple(white_list or black_list or ())
    require(name, isinstance(network, nn.Cell), "the network must be a Cell", type(network).__name__, TypeError)
    require(name, (white_list is None) != (black_list is None), "it needs one list", f"{white_list} and {black_list}")
    require(
        name,
        all(isinstance(x, type) and issubclass(x, nn.Cell) for x in kinds),
        "a list holds Cell classes",
        kinds,
        TypeError,
    )
    one_of(name, "dtype", dtype, (dtypes.float16, dtypes.bfloat16))
    inside, outside = (dtypes.float32, dtype) if white_list is None else (dtype, dtypes.float32)
    if white_list is None:
        _compute_in(network, dtype, dtypes.float32)
    for cell in _outermost(network, kinds):
        _compute_in(cell, inside, dtypes.float32 if cell is network else outside)
    return network


def auto_mixed_precision(network: nn.Cell, amp_level: str = "O0", dtype: DType = dtypes.float16) -> nn.Cell:
    """Run in `dtype`: nothing (O0), the white list (O1 and auto), all but the black list (O2), or all (O3)."""
    if one_of("auto_mixed_precision", "amp_level", amp_level, _LEVELS) == "O0":
        return network
    if amp_level in ("O1", "auto"):
        return custom_mixed_precision(network, white_list=get_white_list(), dtype=dtype)
    return custom_mixed_precision(network, black_list=get_black_list() if amp_level == "O2" else [], dtype=dtype)


def build_train_network(
    network: nn.Cell, optimizer: Any, loss_fn: Any = None, level: str = "O0", boost_level: str = "O0", **kwargs: Any
) -> nn.Cell:
    """A training step at a level of mixed precision. Level O2 scales the loss dynamically.

    `cast_model_type`, `keep_batchnorm_fp32` and `loss_scale_manager` override what the level implies.
    """
    name = "build_train_network"
    one_of(name, "level", level, _LEVELS)
    one_of(name, "boost_level", boost_level, ("O0",))
    require(name, set(kwargs) <= set(_OPTIONS), f"the options are {_OPTIONS}", list(kwargs))
    dtype = kwargs.get("cast_model_type", dtypes.float16 if level in ("O2", "O3") else dtypes.float32)
    if dtype is not dtypes.float32:
        auto_mixed_precision(network, "O2" if kwargs.get("keep_batchnorm_fp32", level == "O2") else "O3", dtype)
    elif level in ("O1", "auto"):
        auto_mixed_precision(network, level)
    objective = network if loss_fn is None else nn.WithLossCell(network, loss_fn)
    manager = kwargs.get("loss_scale_manager", DynamicLossScaleManager() if level == "O2" else None)
    if manager is not None and (update := manager.get_update_cell()) is not None:
        return nn.TrainOneStepWithLossScaleCell(objective, optimizer, update).set_train()
    return nn.TrainOneStepCell(objective, optimizer, manager and manager.get_loss_scale()).set_train()
