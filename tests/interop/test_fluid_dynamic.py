"""Models that Fluid made of dynamic_lstm, dynamic_gru, fc over a list and padding_idx."""

import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import checkpoint, fluid

SAVED = Path(__file__).parent / "paddle-checkpoints"
DATA = "data: {train: absent.jsonl, fields: {text: {type: tokens}, label: {type: label}}}\n"
MODELS = {
    "senta_lstm/params": """
model:
  embed: {type: embedding, input: text, size: 6}
  gates: {type: fc, size: 32}
  lstm:  {type: dynamic_lstm, size: 32}
  pool:  {type: sequence_pool, pool_type: max}
  out:   {type: classifier, target: label}
""",
    "bigru/persistables": """
model:
  embed:    {type: embedding, input: text, size: 6, padding_idx: 0}
  fw_gates: {type: fc, input: embed, size: 24}
  forward:  {type: dynamic_gru, size: 8}
  bw_gates: {type: fc, input: embed, size: 24}
  backward: {type: dynamic_gru, size: 8, is_reverse: true}
  out:      {type: classifier, input: [forward.last, backward.last], target: label}
""",
}
LSTM, GRU = MODELS
WORDS = [f"w{number}" for number in range(20)]


@pytest.fixture
def imported(call):
    def run(model, *options, source=None, status=0):
        Path("words.txt").write_text("\n".join(WORDS))
        Path("labels.txt").write_text("\n".join("abc"[: 2 if model == LSTM else 3]))
        Path("job.yaml").write_text(DATA + MODELS[model])
        files = ["--vocabulary", "text=words.txt", "--vocabulary", "label=labels.txt"]
        fixed = ["--config", "job.yaml", "--output", "m.safetensors", *files]
        return call("import", source or SAVED / model, *fixed, *options, status=status)

    return run


def error_of(model):
    stored = np.load((SAVED / model).parent / "expected.npz")
    ids = stored["in/ids"].reshape(-1)
    texts = [" ".join(WORDS[it] for it in ids[start:end]) for start, end in pairwise(stored["lod/ids/0"])]
    scores = np.exp([it["out"] for it in lt.load("m.safetensors").predict(texts, layer="out")])
    return np.abs(scores / scores.sum(1, keepdims=True) - stored["out/probabilities"]).max()


@pytest.mark.parametrize("model", MODELS)
def test_it_predicts_what_fluid_did(model, imported):
    imported(model)
    assert error_of(model) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_it_exports(model, imported, call):
    pytest.importorskip("onnxruntime")
    imported(model)
    assert "agrees with the engine" in call("export", "m.safetensors", "--output", "m.onnx")


@pytest.mark.parametrize(
    ("options", "moved"),
    [
        ((), 2),
        (("model.embed.padding_idx=-20", "--unknown", "w7"), 2),
        (("--unknown", "w0"), 0),
        (("--unknown", "w0", "--boundary", "w0"), 1),
    ],
)
def test_padding_follows_its_token(options, moved, imported):
    assert f"padding_idx is {moved}" in imported(GRU, *options)
    assert checkpoint.load("m.safetensors").config["model"]["embed"]["padding_idx"] == moved
    assert error_of(GRU) < 1e-5


def test_what_the_files_do_not_record_is_named(imported):
    assert "model.embed: Fluid's files do not record padding_idx" in imported(
        GRU, "model.embed.padding_idx=null"
    )
    assert error_of(GRU) > 0.01


def test_a_combined_file_with_an_fc_over_a_list(imported):
    files = sorted((SAVED / GRU).iterdir(), key=lambda path: path.name)
    Path("combined").write_bytes(b"".join(path.read_bytes() for path in files))
    imported(GRU, source="combined")
    assert error_of(GRU) < 1e-5


@pytest.mark.parametrize(
    ("override", "advice"),
    [
        ("model.lstm.use_peepholes=false", "It ends with peepholes. Set use_peepholes: true."),
        ("model.lstm={type: fc, size: 8}", "which is a config's `type: dynamic_lstm`"),
        ("model.lstm.size=8", "Put an fc of size 8 before it"),
        ("model.embed.padding_idx=21", "which has 20 rows"),
    ],
)
def test_advice(override, advice, imported):
    assert advice in imported(LSTM, override, status=2)


def test_a_layer_without_a_counterpart_is_not_to_be_renamed(imported):
    shutil.copytree(SAVED / LSTM, "saved")
    shutil.copy("saved/fc_0.b_0", "saved/batch_norm_0.b_0")
    printed = imported(LSTM, source="saved", status=2)
    assert "batch_norm, which no layer of a config computes" in printed and "--rename" not in printed


def _projected(layers, gates):
    return layers.dynamic_lstmp(gates, 12, 2, is_reverse=True, cell_clip=0.1)[0]


def _gru_units(layers, gates):
    rnn = layers.DynamicRNN()
    with rnn.block():
        row, state = rnn.step_input(gates), rnn.memory(shape=[4])
        new, _, _ = layers.gru_unit(row, state, 12, origin_mode=True)
        rnn.update_memory(state, new)
        rnn.output(new)
    return rnn()


@pytest.mark.parametrize(
    ("cell", "layer", "options"),
    [
        (_projected, "{type: dynamic_lstmp, size: 12, proj_size: 2, is_reverse: true, cell_clip: 0.1}", []),
        (_gru_units, "{type: dynamic_gru, size: 4, origin_mode: true}", ["--rename", "gru_unit_*=gru_*"]),
    ],
)
def test_other_cells_as_a_script_saves_them(cell, layer, options, imported):
    layers, executor, programs = fluid.layers, fluid.Executor(), (fluid.Program(), fluid.Program())
    with fluid.scope_guard(fluid.Scope()), fluid.program_guard(*programs), fluid.unique_name.guard():
        states = cell(layers, layers.fc(fluid.embedding(fluid.data("ids", [-1], "int64", 1), [20, 6]), 12))
        layers.fc(layers.sequence_pool(states, "max"), 2)
        executor.run(programs[1])
        fluid.io.save_params(executor, "saved")
        (wanted,) = executor.run(
            feed={"ids": fluid.create_lod_tensor(np.arange(5), [[5]], None)}, fetch_list=[states]
        )
    imported(LSTM, "model.gates.size=12", f"model.lstm={layer}", *options, source="saved")
    (found,) = lt.load("m.safetensors").predict([" ".join(WORDS[:5])], layer="lstm")
    np.testing.assert_allclose(found["lstm"], wanted, atol=1e-6)
