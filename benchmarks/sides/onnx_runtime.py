"""The sst2 network in ONNX Runtime, from lodtrain's weights. Batches are padded before the clock starts."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic
from safetensors.numpy import load_file

from benchmarks import workloads

_FORGET_BIAS = 1  # basic_lstm adds it to the stored bias


def confidences(**arguments):
    """Each test sentence's highest probability."""
    run, places = _inference(**arguments)
    logits = np.concatenate(run())[places.argsort()]
    return 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1)


def inference(**arguments):
    run, _ = _inference(**arguments)
    return lambda: sum(map(len, run()))


def _inference(job, model, threads, precision, alone):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    network = _network(load_file(model), is_padded=not alone)
    stored = _quantized(network) if precision == "int8" else network.SerializeToString()
    session = onnxruntime.InferenceSession(stored, options, ["CPUExecutionProvider"])
    assert precision != "int8" or b"DynamicQuantizeLSTM" in stored
    names, batches = [entry.name for entry in session.get_inputs()], list(workloads.sentences(job, alone))
    feeds = [dict(zip(names, _padded(ids, lengths), strict=False)) for _, ids, lengths in batches]
    places = np.concatenate([batch[0] for batch in batches])
    return lambda: [session.run(None, feed)[0] for feed in feeds], places


def _quantized(network):
    """The LSTM alone, which is faster than with the embedding and the head quantised too."""
    logging.getLogger().setLevel(logging.ERROR)  # it advises steps that this graph does not need
    with tempfile.TemporaryDirectory() as folder:
        quantize_dynamic(network, path := Path(folder, "int8.onnx"), op_types_to_quantize=["LSTM"])
        return path.read_bytes()


def _padded(ids, lengths):
    """Ids as (steps, batch), the lengths, and what to add to the outputs so that padding wins no maximum."""
    real = np.arange(lengths.max()) < lengths[:, None]
    padded = np.zeros(real.shape, np.int64)
    padded[real] = ids[:, 0]
    penalty = np.where(real.T, 0, -np.inf).astype(np.float32)[:, None, :, None]
    return np.ascontiguousarray(padded.T), lengths.astype(np.int32), np.ascontiguousarray(penalty)


def _network(weights, is_padded):
    width = weights["embed_w"].shape[1]
    matrices = np.stack([_reordered(weights[f"encoder_{side}_w_0"]).T for side in ("fw", "bw")])
    biases = np.stack([_reordered(weights[f"encoder_{side}_b_0"], _FORGET_BIAS) for side in ("fw", "bw")])
    constants = {name: weights[name] for name in ("embed_w", "out_w", "out_b")} | {
        "w": matrices[:, :, :width],
        "r": matrices[:, :, width:],
        "b": np.concatenate([biases, np.zeros_like(biases)], axis=1),
    }
    inputs = [helper.make_tensor_value_info("ids", TensorProto.INT64, ["steps", "batch"])]
    node, cell = helper.make_node, {"hidden_size": biases.shape[1] // 4, "direction": "bidirectional"}
    if is_padded:
        inputs.append(helper.make_tensor_value_info("lengths", TensorProto.INT32, ["batch"]))
        inputs.append(helper.make_tensor_value_info("penalty", TensorProto.FLOAT, ["steps", 1, "batch", 1]))
        encoder = [
            node("LSTM", ["x", "w", "r", "b", "lengths"], ["unmasked"], **cell),
            node("Add", ["unmasked", "penalty"], ["states"]),
        ]
    else:
        encoder = [node("LSTM", ["x", "w", "r", "b"], ["states"], **cell)]
    nodes = [
        node("Gather", ["embed_w", "ids"], ["x"]),
        *encoder,
        node("ReduceMax", ["states"], ["by_direction"], axes=[0], keepdims=0),
        node("Transpose", ["by_direction"], ["by_sentence"], perm=[1, 0, 2]),
        node("Flatten", ["by_sentence"], ["pooled"]),
        node("Gemm", ["pooled", "out_w", "out_b"], ["logits"]),
    ]
    outputs = [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", "classes"])]
    initializers = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, "sst2", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def _reordered(values, forget_bias=0):
    i, j, f, o = np.split(values, 4, axis=-1)
    return np.concatenate([i, o, f + forget_bias, j], axis=-1)
