"""The functions that build a Program.

Most are named after PaddlePaddle Fluid's, but many take fewer arguments. docs/lod.md lists the differences.
"""

from lodtrain.layers.arithmetic import (
    elementwise_add,
    elementwise_mul,
    mean,
    reduce_sum,
    relu,
    scale,
    sigmoid,
    sums,
    tanh,
)
from lodtrain.layers.attention import attention
from lodtrain.layers.basic import concat, data, dropout, embedding, fc, layer_norm, split
from lodtrain.layers.cells import gru_unit, lstm_step, lstm_unit, rnn_memory_helper
from lodtrain.layers.control import branch, merge_lod_tensor, recurrent, split_lod_tensor
from lodtrain.layers.rnn import basic_gru, basic_lstm
from lodtrain.layers.sequence import (
    fusion_seqexpand_concat_fc,
    sequence_conv,
    sequence_expand,
    sequence_pad,
    sequence_pool,
    sequence_repeat,
    sequence_reverse,
    sequence_softmax,
    sequence_unpad,
)
from lodtrain.layers.structured import crf_decoding, linear_chain_crf, warpctc

__all__ = [
    "attention",
    "basic_gru",
    "basic_lstm",
    "branch",
    "concat",
    "crf_decoding",
    "data",
    "dropout",
    "elementwise_add",
    "elementwise_mul",
    "embedding",
    "fc",
    "fusion_seqexpand_concat_fc",
    "gru_unit",
    "layer_norm",
    "linear_chain_crf",
    "lstm_step",
    "lstm_unit",
    "mean",
    "merge_lod_tensor",
    "recurrent",
    "reduce_sum",
    "relu",
    "rnn_memory_helper",
    "scale",
    "sequence_conv",
    "sequence_expand",
    "sequence_pad",
    "sequence_pool",
    "sequence_repeat",
    "sequence_reverse",
    "sequence_softmax",
    "sequence_unpad",
    "sigmoid",
    "split",
    "split_lod_tensor",
    "sums",
    "tanh",
    "warpctc",
]
