"""The sst2 network in ONNX Runtime, from lodtrain's weights. Batches are padded before the clock starts."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from benchmarks import workloads

_FORGET_BIAS = 1  # basic_lstm adds it to the stored bias


def logits(job, model, threads, **batching):
    return np.concatenate(_inference(job, model, threads, **batching)())


def inference(job, model, threads, **batching):
    run = _inference(job, model, threads, **batching)
    return lambda: sum(map(len, run()))


def _inference(job, model, threads, **batching):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    network = _network(load_file(model), is_padded=batching["batch_size"] > 1)
    session = onnxruntime.InferenceSession(network.SerializeToString(), options, ["CPUExecutionProvider"])
    names = [entry.name for entry in session.get_inputs()]
    feeds = [
        dict(zip(names, _padded(*batch), strict=False)) for batch in workloads.sentences(job, **batching)
    ]
    return lambda: [session.run(None, feed)[0] for feed in feeds]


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
