"""A checkpoint from Fluid's or PyTorch's weights, and a config that describes their network."""

from lodtrain.interop.weights.importer import import_model

__all__ = ["import_model"]
