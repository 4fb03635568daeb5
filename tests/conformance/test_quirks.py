"""Where Fluid is at fault: the right behaviour, on the inputs of the vector that records the fault."""

import numpy as np
import pytest

import lodtrain as lt
from tests.conformance.replay import Vector, assert_close, replay
from tests.ops import oracles


def test_gru_dropout_does_nothing_at_inference():
    vector = Vector("basic_gru_dropout_inference")
    outputs, _, _ = replay(vector)
    vector.attrs["dropout_prob"] = 0.0
    plain, _, _ = replay(vector)
    for name in plain:
        np.testing.assert_array_equal(outputs[name], plain[name])
    assert not np.allclose(outputs["rnn_out"], vector.outputs["rnn_out"])


@pytest.mark.parametrize("name", ["basic_lstm_activations", "basic_lstm_relu_lengths"])
def test_lstm_uses_its_activations(name, kernels):
    vector = Vector(name)
    outputs, _, order = replay(vector)
    attrs, inputs = vector.attrs, {key: it.rows for key, it in vector.inputs.items()}
    for n, x in enumerate(inputs["input"]):
        length = inputs["sequence_length"][n] if "sequence_length" in inputs else len(x)
        out, hidden, cell = oracles.stack(
            oracles.lstm_cell(gate=attrs["gate_activation"] or "sigmoid", activation=attrs["activation"]),
            x[:length],
            [inputs[key][:, n] if key in inputs else None for key in ("init_hidden", "init_cell")],
            [vector.parameters[key] for key in order],
            attrs["hidden_size"],
            attrs["num_layers"],
            attrs["bidirectional"],
        )
        assert_close(outputs["rnn_out"].rows[n, :length], out.astype(x.dtype), "rnn_out")
        assert_close(outputs["last_hidden"].rows[:, n], hidden.astype(x.dtype), "last_hidden")
        assert_close(outputs["last_cell"].rows[:, n], cell.astype(x.dtype), "last_cell")


def test_each_backward_layer_has_its_own_bias():
    vector = Vector("basic_lstm_weight_name_only")
    own = [f"basic_lstm_reverse_layers_{depth}/BasicLSTMUnit_0.b_0" for depth in (0, 1)]
    vector.parameters |= dict.fromkeys(own, vector.parameters.pop("rnn"))
    shared_gradient = vector.gradients.pop("rnn")
    vector.gradients |= dict.fromkeys(own)
    outputs, gradients, order = replay(vector)

    assert order[4:] == ["rnn_bw_w_0", own[0], "rnn_bw_w_1", own[1]]
    for name, expected in vector.outputs.items():
        assert_close(outputs[name], expected, name)
    assert_close(gradients[own[0]].rows + gradients[own[1]].rows, shared_gradient, "the two biases")


def test_lstm_takes_either_initial_state_alone():
    for given, absent in (("init_cell", "init_hidden"), ("init_hidden", "init_cell")):
        vector = Vector("basic_lstm_1_bi_init")
        vector.inputs[absent].rows[...] = 0
        expected, expected_gradients, _ = replay(vector)
        del vector.inputs[absent], vector.gradients[absent]
        outputs, gradients, _ = replay(vector)
        assert_close(outputs["rnn_out"], expected["rnn_out"], given)
        assert_close(gradients[given], expected_gradients[given], given)


@pytest.mark.parametrize("name", ["basic_lstm_1_uni_lengths", "basic_gru_1_uni_lengths"])
def test_padding_is_never_read(name, kernels):
    vector = Vector(name)
    x, lengths = vector.inputs["input"].rows, vector.inputs["sequence_length"].rows
    x[np.arange(x.shape[1]) >= lengths[:, None]] = np.nan
    assert np.isnan(x).any()
    outputs, gradients, _ = replay(vector)
    assert_close(outputs["rnn_out"], vector.outputs["rnn_out"], "rnn_out")
    for key, expected in vector.gradients.items():
        assert_close(gradients[key], expected, key)


@pytest.mark.parametrize("length", [-1, 99])
def test_a_length_outside_the_batch_is_refused(length):
    vector = Vector("basic_lstm_1_uni_lengths")
    vector.inputs["sequence_length"].rows[0] = length
    with pytest.raises(ValueError, match="sequence lengths from 0 to"):
        replay(vector)


def test_merge_keeps_the_rows_after_an_empty_sequence():
    vector = Vector("split_empty_sequences")
    x = vector.inputs["x"]
    vector.meta["op"], vector.given, vector.gradients = (
        "split_merge_lod_tensor",
        {"merged": x.rows},
        {"x": None},
    )
    outputs, gradients, _ = replay(vector)
    assert outputs["merged"].lod == x.lod
    np.testing.assert_array_equal(outputs["merged"], x)
    np.testing.assert_array_equal(gradients["x"], x)


@pytest.mark.parametrize("count", [3, 5])
def test_a_mask_of_the_wrong_length_is_refused(count):
    vector = Vector("split_one_level")
    vector.inputs["mask"] = lt.LoDTensor(np.ones((count, 1), bool))
    with pytest.raises(ValueError, match="mask"):
        replay(vector)


def test_an_impossible_ctc_label_has_an_infinite_loss_and_no_gradient(kernels):
    vector = Vector("warpctc_impossible")
    outputs, gradients, _ = replay(vector)
    recorded = vector.outputs["loss"].rows
    assert (recorded == 0).sum() == 1
    assert_close(outputs["loss"], np.where(recorded == 0, np.inf, recorded), "loss")
    assert_close(gradients["input"], vector.gradients["input"], "input@GRAD")


def test_norm_by_times_divides_the_loss_as_well_as_the_gradient(kernels):
    vector = Vector("warpctc_norm_by_times")
    outputs, gradients, _ = replay(vector)
    frames = vector.inputs["input"].levels[0].lengths[:, None].astype(np.float32)
    assert_close(outputs["loss"], vector.outputs["loss"].rows / frames, "loss")
    assert_close(gradients["input"], vector.gradients["input"], "input@GRAD")
