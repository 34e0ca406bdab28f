"""Layers with PyTorch's signatures and parameter names."""

from sporeling.mint.nn import functional, learned, stateless
from sporeling.mint.nn.learned import *
from sporeling.mint.nn.stateless import *
from sporeling.nn import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    BCELoss,
    Cell,
    ConstantPad1d,
    ConstantPad2d,
    ConstantPad3d,
    CosineEmbeddingLoss,
    CrossEntropyLoss,
    Flatten,
    Identity,
    L1Loss,
    Linear,
    LogSigmoid,
    MaxUnpool2d,
    Mish,
    MSELoss,
    NLLLoss,
    PixelShuffle,
    ReflectionPad1d,
    ReflectionPad2d,
    ReflectionPad3d,
    ReplicationPad1d,
    ReplicationPad2d,
    ReplicationPad3d,
    Sigmoid,
    SoftMarginLoss,
    Tanh,
    ZeroPad1d,
    ZeroPad2d,
    ZeroPad3d,
)  # fmt: skip
from sporeling.nn import HShrink as Hardshrink
from sporeling.nn import HSigmoid as Hardsigmoid
from sporeling.nn import HSwish as Hardswish
from sporeling.nn import SeLU as SELU
from sporeling.nn import SoftShrink as Softshrink

__all__ = [
    "SELU", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d",
    "BCELoss", "Cell", "ConstantPad1d", "ConstantPad2d", "ConstantPad3d", "CosineEmbeddingLoss", "CrossEntropyLoss",
    "Flatten", "Hardshrink", "Hardsigmoid", "Hardswish", "Identity", "L1Loss", "Linear", "LogSigmoid", "MSELoss",
    "MaxUnpool2d", "Mish", "NLLLoss", "PixelShuffle", "ReflectionPad1d", "ReflectionPad2d", "ReflectionPad3d",
    "ReplicationPad1d", "ReplicationPad2d", "ReplicationPad3d", "Sigmoid", "SoftMarginLoss", "Softshrink", "Tanh",
    "ZeroPad1d", "ZeroPad2d", "ZeroPad3d", "functional",
]  # fmt: skip
__all__ += learned.__all__
__all__ += stateless.__all__
