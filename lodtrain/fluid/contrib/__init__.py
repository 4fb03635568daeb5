"""Where Fluid keeps basic_lstm and basic_gru."""

from lodtrain.fluid.contrib import layers
from lodtrain.fluid.contrib.layers import basic_gru, basic_lstm
from lodtrain.fluid.refusal import refuse_others

__all__ = ["basic_gru", "basic_lstm", "layers"]
__getattr__ = refuse_others(__name__, __all__)
