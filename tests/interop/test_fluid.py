import itertools
import json
import pickle
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import checkpoint, layers
from lodtrain.interop.weights.combined import named_by_file

SAVED = Path(__file__).parent / "paddle-checkpoints"
CONFIG = """
data:
  train: absent.jsonl
  fields: {text: {type: tokens}, tags: {type: tags}}
model:
  embed: {type: embedding, input: text, size: 4}
  encoder: {type: basic_%s, hidden_size: 5, num_layers: 2, bidirectional: true}
  out: {type: classifier, target: tags}
"""
WORDS = [*"abcd", "</s>", *"efghi", "OOV"]  # the special tokens are not where lodtrain keeps them


@pytest.fixture
def imported(call):
    Path("words.txt").write_text("\n".join(WORDS))
    Path("tags.txt").write_text("Z\nX\nY\n")

    def run(cell, source, *options, status=0):
        Path("job.yaml").write_text(CONFIG % cell)
        files = ["--vocabulary", "text=words.txt", "--vocabulary", "tags=tags.txt", "--unknown", "OOV"]
        fixed = ["--config", "job.yaml", "--output", "m.safetensors", *files]
        return call("import", SAVED / cell / source, *fixed, *options, status=status)

    return run


def expected(cell):
    return dict(np.load(SAVED / cell / "expected.npz"))


def paddle_parameters(cell):
    return {key.removeprefix("param/"): it for key, it in expected(cell).items() if key.startswith("param/")}


def vectors(stored, layer):
    pairs = zip(stored["in/ids"], stored["in/sequence_length"], strict=True)
    texts = [" ".join(WORDS[it] for it in ids[:length]) for ids, length in pairs]
    return [np.array(it[layer]) for it in lt.load("m.safetensors").predict(texts, layer=layer)]


def record(array):
    descriptor = b"\x08\x05" + b"".join(bytes([0x10, size]) for size in array.shape)
    return struct.pack("<IQIi", 0, 0, 0, len(descriptor)) + descriptor + array.astype("<f4").tobytes()


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize(
    "form", ["persistables", "params.combined", "persistables.combined", "model.pdparams"]
)
def test_every_form_reproduces_paddle(cell, form, imported):
    imported(cell, form)
    stored = expected(cell)
    for layer, key in (("encoder", "out/rnn_out"), ("out", "out/logits")):
        for got, wanted, length in zip(
            vectors(stored, layer), stored[key], stored["in/sequence_length"], strict=True
        ):
            np.testing.assert_allclose(got, wanted[:length], atol=1e-5)
    np.testing.assert_allclose(
        vectors(stored, "encoder.last"), np.hstack(stored["out/last_hidden"][2:]), atol=1e-5
    )

    # The padded call form has the rest: the padding, and each layer's last states.
    program, scope, parameters = lt.Program(), lt.Scope(), checkpoint.load("m.safetensors").parameters
    with lt.program_guard(program):
        x, lengths = layers.data("x", [-1, 6, 4]), layers.data("lengths", [-1], "int32")
        given = {"bidirectional": True, "param_attr": "encoder", "bias_attr": "encoder"}
        outputs = getattr(layers, f"basic_{cell}")(
            x, *[None] * (1 + (cell == "lstm")), 5, 2, lengths, **given
        )
    for it in program.parameters():
        scope[it.name] = parameters[it.name]
    feed = {"x": stored["param/embedding_0.w_0"][stored["in/ids"]], "lengths": stored["in/sequence_length"]}
    results = lt.Executor("cpu").run(program, feed, outputs, scope)
    for got, key in zip(results, ["rnn_out", "last_hidden", "last_cell"], strict=False):
        np.testing.assert_allclose(got, stored[f"out/{key}"], atol=1e-5)


def test_classes_keep_the_order_of_their_file(imported):
    imported("gru", "model.pdparams")
    stored = expected("gru")
    text = " ".join(WORDS[it] for it in stored["in/ids"][0])
    tags = ["ZXY"[it] for it in stored["out/logits"][0].argmax(axis=1)]
    assert lt.load("m.safetensors").predict([text]) == [{"out": {"tags": tags}}]


def fluid_gru(p, x, keep):
    """basic_gru at inference: the output, and the top layer's last states."""
    outs, lasts = [], []
    for side, step in (("fw", 1), ("bw", -1)):
        rows = x[::step]
        for depth in range(2):
            w, b = (f"encoder_{side}_{it}_{depth}" for it in "wb")
            h, states = np.zeros(5), []
            for row in rows:
                r, u = np.split(1 / (1 + np.exp(-np.r_[row, h] @ p[w + "_gate"] - p[b + "_gate"])), 2)
                h = u * h + (1 - u) * np.tanh(np.r_[row, r * h] @ p[w + "_candidate"] + p[b + "_candidate"])
                states.append(h)
            rows = keep * np.array(states)
        outs.append(rows[::step])
        lasts.append(h)
    return np.hstack(outs), np.hstack(lasts)


def test_the_gru_scale_at_inference_is_folded_in(imported):
    stored, p = expected("gru"), paddle_parameters("gru")
    x = p["embedding_0.w_0"][stored["in/ids"][0]]
    np.testing.assert_allclose(fluid_gru(p, x, 1)[0], stored["out/rnn_out"][0], atol=1e-5)
    out, last = fluid_gru(p, x, 0.7)
    imported("gru", "persistables", "model.encoder.dropout_prob=0.3")
    np.testing.assert_allclose(vectors(stored, "out")[0], out @ p["fc_0.w_0"] + p["fc_0.b_0"], atol=1e-5)

    # Through a pool and a dropout layer, and beside columns that it must leave alone.
    p["fc_0.w_0"] = np.random.default_rng(0).normal(size=(24, 3)).astype(np.float32)
    Path("wide.pdparams").write_bytes(pickle.dumps(p, 2))
    wider = [
        "model.encoder.dropout_prob=0.3",
        "model.pool={type: sequence_pool, input: encoder, pool_type: max}",
        "model.drop={type: dropout, dropout_prob: 0.5}",
        "model.out.input=[embed, drop, encoder.last]",
    ]
    imported("gru", Path("wide.pdparams").resolve(), *wider)
    joined = np.hstack([x, np.tile(np.r_[out.max(axis=0), last], (6, 1))])
    np.testing.assert_allclose(vectors(stored, "out")[0], joined @ p["fc_0.w_0"] + p["fc_0.b_0"], atol=1e-5)

    curved = [wider[0], "model.curve={type: tanh, input: encoder}", "model.out.input=curve"]
    assert "model.curve: Fluid's basic_gru multiplies" in imported("gru", "persistables", *curved, status=2)


def test_every_mismatch_is_listed_at_once(imported):
    options = ["model.embed.size=3", "model.encoder.num_layers=1", "model.encoder.activation=relu"]
    printed = imported(
        "lstm", "persistables", *options, "--rename", "fc_0.b_0=bias", "--ignore", "nil*", status=2
    )
    for complaint in (
        "'embedding_0.w_0' is [11, 4], and embed_w needs [11, 3]",
        "is [9, 20], and encoder_bw_w_0 needs [8, 20]",
        "'basic_lstm_layers_1/BasicLSTMUnit_0.b_0' [20] matches no parameter",
        "out_b [3] is missing: it needs 'out_b' or 'fc_0.b_0'",
        "--ignore 'nil*' fits no tensor",
        "model.encoder: Fluid's basic_lstm ignored",
    ):
        assert complaint in printed
    assert not Path("m.safetensors").exists()


def test_a_combined_file_that_fits_in_two_ways_needs_names(imported):
    p = {name: it for name, it in paddle_parameters("lstm").items() if "layers_1" not in name}
    # The embedding sorts first, so only the names tell which direction comes next.
    p["a_table"] = p.pop("embedding_0.w_0")
    Path("params").write_bytes(b"".join(record(p[name]) for name in sorted(p)))
    options = [Path("params").resolve(), "model.encoder.num_layers=1", "model.embed.param_attr=a_table"]
    assert "in more than one way" in imported("lstm", *options, status=2)
    Path("names.txt").write_text("\n".join(list(p)[1:]))
    assert "7 records are not the 6 variables" in imported("lstm", *options, "--names", "names.txt", status=2)
    Path("names.txt").write_text("\n".join(p))
    imported("lstm", *options, "--names", "names.txt")
    forward = checkpoint.load("m.safetensors").parameters["encoder_fw_w_0"]
    np.testing.assert_array_equal(forward, p["basic_lstm_layers_0/BasicLSTMUnit_0.w_0"])


def test_the_state_of_adam_is_skipped_in_a_combined_file(imported):
    p = paddle_parameters("lstm")
    saved = p | {"learning_rate_0": np.ones(1)}
    for name, number in itertools.product(p, "12"):
        saved |= {f"{name}_moment{number}_0": -p[name], f"{name}_beta{number}_pow_acc_0": np.ones(1)}
    Path("params").write_bytes(b"".join(record(saved[name]) for name in sorted(saved)))
    assert "Left out 45 tensors" in imported("lstm", Path("params").resolve())
    np.testing.assert_array_equal(checkpoint.load("m.safetensors").parameters["out_w"], p["fc_0.w_0"])


def test_the_bias_that_backward_layers_share_goes_to_each(imported):
    p = paddle_parameters("lstm")
    shared = p["encoder"] = p.pop("basic_lstm_reverse_layers_0/BasicLSTMUnit_0.b_0")
    del p["basic_lstm_reverse_layers_1/BasicLSTMUnit_0.b_0"]
    Path("m.pdparams").write_bytes(pickle.dumps(p, 2))
    imported("lstm", Path("m.pdparams").resolve())
    got = checkpoint.load("m.safetensors").parameters
    np.testing.assert_array_equal([got["encoder_bw_b_0"], got["encoder_bw_b_1"]], [shared, shared])


@pytest.mark.parametrize(
    "lines",
    [
        [f"{word}\t{place}" for place, word in enumerate(WORDS)][::-1],
        [*[f"{place}\t{word}" for place, word in enumerate(WORDS)][::-1], "", ""],
        json.dumps({word: WORDS.index(word) for word in sorted(WORDS)}),
        json.dumps(WORDS),
    ],
)
def test_vocabulary_files(lines, call):
    name = "words.json" if isinstance(lines, str) else "words.tsv"
    Path(name).write_text(lines if isinstance(lines, str) else "\n".join(lines))
    Path("absent.jsonl").write_text('{"text": "a a a", "tags": ["X", "Y", "Z"]}')
    Path("job.yaml").write_text(CONFIG % "gru")
    options = ["data.valid=null", "--config", "job.yaml", "--output", "m.safetensors"]
    printed = call("import", SAVED / "gru/persistables", *options, "--vocabulary", f"text={name}")
    assert "has no <unk>" in printed and "'tags' is numbered from train" in printed
    stored, table = checkpoint.load("m.safetensors"), paddle_parameters("gru")["embedding_0.w_0"]
    rows = dict(zip(stored.fields["text"]["vocabulary"], stored.parameters["embed_w"].tolist(), strict=True))
    assert rows == dict(zip(WORDS, table.tolist(), strict=True)) | {"<unk>": [0] * 4}


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        ((SAVED / "gru/params.combined").read_bytes()[:-1], "record 19 is truncated"),
        ((SAVED / "lstm/params.combined").read_bytes(), "neither Fluid's default names nor the config's"),
        ((SAVED / "gru/model.pdparams").read_bytes()[:900], "not a usable .pdparams"),
        ((SAVED / "gru/model.pdopt").read_bytes(), "embed_w [11, 4] is missing"),
        (pickle.dumps({"w": complex(1, 2)}, 2), "only arrays are admitted"),
        (pickle.dumps({"w": np.array([None])}, 2), "an array of object"),
        (pickle.dumps({"fc_0.b_0": np.full(3, np.nan)}, 2), "not finite"),
        (b"PK\x03\x04", "save_file(model.state_dict()"),
        (b"", "not a Fluid folder"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_unusable_sources(data, complaint, imported):
    Path("source").write_bytes(data)
    assert complaint in imported("gru", Path("source").resolve(), status=2)


def test_wrong_options(imported):
    shutil.copy(SAVED / "gru/model.pdparams", "mine")
    assert "over the source" in imported("gru", Path("mine").resolve(), "--output", "mine", status=2)
    for options, complaint in (
        (["--rename", "fc"], "not of the form OLD=NEW"),
        (["--rename", "fc*=out"], "as many * on each side"),
        (["--rename", "fc_0.w_0=fc_0.b_0"], "would both be called"),
        (["--names", "tags.txt"], "has names of its own"),
        (["--boundary", "END"], "no vocabulary file of a tokens field has 'END'"),
        (["--vocabulary", "txt=words.txt"], "Did you mean 'text'?"),
        (["model.encoder.reset_after=true"], "Remove reset_after"),
    ):
        assert complaint in imported("gru", "persistables", *options, status=2)
    Path("tags.txt").write_text("X\nX\nY")
    assert "'X' is listed twice" in imported("gru", "persistables", status=2)


def test_names_that_fit_two_optimisers_in_different_ways_are_refused(call):
    """Adagrad's state sorts before w_out, and momentum's after it."""
    Path("names.txt").write_text("w\nw_out\n")
    records = [np.full((2, 2), float(place)) for place in range(4)]
    with pytest.raises(lt.UserError, match="more than one optimiser"):
        named_by_file(records, Path("names.txt"), Path("params"))
    Path("names.txt").write_text("w\nw_out\nw_moment_0\nw_out_moment_0\n")
    assert named_by_file(records, Path("names.txt"), Path("params"))["w_out"] is records[2]
