"""Export to ONNX, with names for the inputs and outputs and with dynamic axes."""

from sporeling.formats.onnx import export

__all__ = ["export"]
