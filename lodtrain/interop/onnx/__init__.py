"""A trained model as an ONNX file. This needs the `onnx` extra.

The planned graph is translated op by op, over padded tensors with lengths, and checked against the engine.
"""

from lodtrain.interop.onnx.exporter import export
from lodtrain.interop.onnx.verification import Disagreement

__all__ = ["Disagreement", "export"]
