from pathlib import Path

import numpy as np
import pytest

import lodtrain as lt

torch = pytest.importorskip("torch")
save_file = pytest.importorskip("safetensors.torch").save_file
nn = torch.nn

WORDS = ["<pad>", "a", "b", "<eos>", "c"]
IDS = [4, 1, 2, 2, 1]
TEXT = " ".join(WORDS[it] for it in IDS)
TAGGER = """
  conv: {type: sequence_conv, num_filters: 6}
  norm: {type: layer_norm}
  encoder: {type: basic_%s, hidden_size: 3, num_layers: 2, bidirectional: true, dropout_prob: 0.5}
  out: {type: classifier, target: tags}
"""
PYTORCH_FORM = {"lstm": ["join_directions=true"], "gru": ["join_directions=true", "reset_after=true"]}


@pytest.fixture
def imported(call):
    Path("words.txt").write_text("\n".join(WORDS))
    Path("tags.txt").write_text("X\nY\n")

    def run(modules, model, *options, tags="tags", dtype=torch.float32, status=0):
        torch.manual_seed(0)
        for parameter in modules.parameters():
            parameter.data = (torch.rand_like(parameter) - 0.5).to(dtype).float()
        modules.eval().requires_grad_(False)
        save_file({name: it.to(dtype) for name, it in modules.state_dict().items()}, "torch.safetensors")
        data = f"data: {{train: absent.jsonl, fields: {{text: {{type: tokens}}, tags: {{type: {tags}}}}}}}"
        Path("job.yaml").write_text(
            f"{data}\nmodel:\n  embed: {{type: embedding, input: text, size: 4}}{model}"
        )
        files = ["--vocabulary", "text=words.txt", "--vocabulary", "tags=tags.txt", "--boundary", "<eos>"]
        fixed = ["--config", "job.yaml", "--output", "m.safetensors", *files]
        return call("import", "torch.safetensors", *fixed, *options, status=status)

    return run


def tagger(cell, **options):
    rnn = getattr(nn, cell.upper())(6, 3, 2, bidirectional=True, dropout=0.5, **options)
    modules = {"embed": nn.Embedding(5, 4), "conv": nn.Conv1d(4, 6, 3, padding=1), "norm": nn.LayerNorm(6)}
    return nn.ModuleDict(modules | {"rnn": rnn, "out": nn.Linear(6, 2)})


def assert_same_scores(m):
    rows = m.rnn(m.norm(m.conv(m.embed(torch.tensor(IDS)).T).T))[0]
    got = lt.load("m.safetensors").predict([TEXT, "b"], layer="out")[0]["out"]
    np.testing.assert_allclose(got, m.out(rows), atol=1e-5)


def test_a_dilated_convolution_is_centred_as_in_pytorch(imported):
    modules = tagger("lstm")
    modules.conv = nn.Conv1d(4, 6, 3, padding=2, dilation=2)
    model = TAGGER.replace("num_filters: 6", "num_filters: 6, dilation: 2") % "lstm"
    imported(modules, model, "model.encoder.join_directions=true", "--rename", "rnn.*=encoder.*")
    assert_same_scores(modules)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_it_reproduces_pytorch(cell, dtype, imported):
    modules, form = tagger(cell), [f"model.encoder.{it}" for it in PYTORCH_FORM[cell]]
    printed = imported(modules, TAGGER % cell, *form, "--rename", "rnn.*=encoder.*", dtype=dtype)
    assert "rnn.weight_ih_l1_reverse + rnn.weight_hh_l1_reverse" in printed
    assert_same_scores(modules)


def test_options_that_would_change_the_result_are_refused(imported):
    rename = ["--rename", "rnn.*=encoder.*"]
    printed = imported(tagger("gru"), TAGGER % "gru", *rename, status=2)
    assert "Set join_directions: true" in printed and "Set reset_after: true" in printed
    modules, form = tagger("lstm", bias=False), ["model.encoder={join_directions: true, bias_attr: false}"]
    assert "Set forget_bias: 0" in imported(modules, TAGGER % "lstm", *rename, *form, status=2)
    imported(modules, TAGGER % "lstm", *rename, *form, "model.encoder.forget_bias=0")
    assert_same_scores(modules)


def test_a_language_model_keeps_its_probabilities_though_its_tokens_move(imported):
    m = nn.ModuleDict({"embed": nn.Embedding(5, 4), "rnn": nn.LSTM(4, 3), "out": nn.Linear(3, 5)})
    model = "\n  rnn: {type: basic_lstm, hidden_size: 3}\n  out: {type: language_model, target: text}"
    imported(m, model)
    logs = m.out(m.rnn(m.embed(torch.tensor([3, *IDS])))[0]).log_softmax(-1)
    got = lt.load("m.safetensors").predict([TEXT])[0]["out"]["log_probability"]
    assert got == pytest.approx(logs[range(6), [*IDS, 3]].sum().item(), abs=1e-5)
    assert "cannot rule out a token" in imported(m, model, "model.out.bias_attr=false", status=2)


def test_ctc_keeps_its_blank_last_and_a_label_table_gains_a_row(imported):
    m = nn.ModuleDict({"embed": nn.Embedding(5, 4), "out": nn.Linear(4, 3)})
    imported(m, "\n  out: {type: ctc, target: tags}", tags="tokens")
    got = np.array(lt.load("m.safetensors").predict([TEXT], layer="out")[0]["out"])
    np.testing.assert_allclose(got[:, 2:], m.out(m.embed(torch.tensor(IDS))), atol=1e-5)
    assert (got[:, :2] < -1000).all()

    m = nn.ModuleDict({"embed": nn.Embedding(5, 4), "kind": nn.Embedding(2, 3), "out": nn.Linear(7, 5)})
    model = "\n  kind: {type: embedding, input: tags, size: 3}"
    imported(m, model + "\n  out: {type: language_model, input: [embed, kind], target: text}", tags="label")
    got = lt.load("m.safetensors").predict([{"tags": it} for it in ("X", "Y", "new")], layer="kind")
    np.testing.assert_allclose([it["kind"] for it in got], [*m.kind.weight.tolist(), [0] * 3])


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_activations_that_pytorch_lacks_are_refused(cell, imported):
    form = [f"model.encoder.{option}" for option in (*PYTORCH_FORM[cell], "activation=relu")]
    printed = imported(tagger(cell), TAGGER % cell, *form, "--rename", "rnn.*=encoder.*", status=2)
    assert "Remove gate_activation and activation" in printed


def test_one_token_as_unknown_and_boundary_is_predicted_once(imported):
    m = nn.ModuleDict({"embed": nn.Embedding(5, 4), "out": nn.Linear(4, 5)})
    model = "\n  out: {type: language_model, target: text}"
    imported(m, model, "--unknown", "<eos>")
    logs = m.out(m.embed(torch.tensor([3, *IDS]))).log_softmax(-1)
    got = lt.load("m.safetensors").predict([TEXT])[0]["out"]["log_probability"]
    assert got == pytest.approx(logs[range(6), [*IDS, 3]].sum().item(), abs=1e-5)
    without_bias = ["--unknown", "<eos>", "model.out.bias_attr=false", "--ignore", "out.bias"]
    assert "cannot rule out a token" in imported(m, model, *without_bias, status=2)


def test_a_buffer_of_bytes_can_be_ignored(imported, call):
    m = nn.ModuleDict({"embed": nn.Embedding(5, 4), "out": nn.Linear(4, 2)})
    imported(m, "\n  out: {type: classifier, target: tags}")
    save_file(m.state_dict() | {"mask": torch.ones(3, dtype=torch.uint8)}, "masked.safetensors")
    files = ["--vocabulary", "text=words.txt", "--vocabulary", "tags=tags.txt"]
    command = ["import", "masked.safetensors", "--config", "job.yaml", "--output", "m.safetensors", *files]
    assert "'mask' [3] matches no parameter" in call(*command, status=2)
    call(*command, "--ignore", "mask")
