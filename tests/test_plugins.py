"""Plug-ins, as docs/plugins.md teaches them."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lodtrain as lt
from tests.cli.calling import caller
from tests.model.building import FIELDS, examples
from tests.tasks import write_jsonl
from tests.test_docs import DOCS, ROOT, blocks

PAGE = DOCS / "plugins.md"
IMPORTS = "from lodtrain import layers\nfrom lodtrain.extend import *\n"
SINE = {"middle": "{type: sine}"}
NUMBER, CLASS = "{type: regressor, target: age", "{type: classifier, target: topic"


@pytest.mark.slow
def test_a_new_user_follows_the_page(tmp_path):
    """Each command is a process of its own, so nothing is left over from the one before."""

    def shell(command):
        return subprocess.run(
            [sys.executable, "-m", *shlex.split(command)], cwd=tmp_path, capture_output=True, text=True
        )

    subprocess.run([sys.executable, ROOT / "configs/make_data.py", tmp_path / "build"], check=True)
    (tmp_path / "my_layers.py").write_text(blocks(PAGE, "python")[0])
    (tmp_path / "stars.yaml").write_text(*blocks(PAGE, "yaml"))
    trained, scored, predicted = done = list(map(shell, blocks(PAGE, "sh")[0].splitlines()))
    assert [(it.returncode, it.stderr) for it in done if it.returncode] == []
    assert "valid out.within_half" in trained.stdout
    (share,) = (line.split()[1] for line in scored.stdout.splitlines() if line.startswith("out.within_half"))
    assert float(share) > 0.9 and share in trained.stdout
    values = [json.loads(line)["out"]["value"] for line in predicted.stdout.splitlines()]
    stars = np.loadtxt(tmp_path / "build/reviews.csv", delimiter=",", quotechar='"', skiprows=1, usecols=3)
    assert np.mean(np.abs(values - stars) <= 0.5) > 0.9

    refused = shell("lodtrain evaluate runs/stars")
    assert refused.returncode == 2 and "--plugin" in refused.stderr and "my_layers.py" in refused.stderr


@pytest.fixture
def call(tmp_path, monkeypatch, capsys, own_registries):
    monkeypatch.chdir(tmp_path)
    write_jsonl(Path("train.jsonl"), examples())
    return caller(capsys)


def job(code, middle="{type: tanh}", head=CLASS + "}", plugins="[mine.py]"):
    Path("mine.py").write_text(code)
    layers = ["embed: {type: embedding, input: text, size: 4}", f"mix: {middle}"]
    layers += ["pool: {type: sequence_pool, pool_type: average}", f"out: {head}"]
    model = "".join(f"  {layer}\n" for layer in layers)
    Path("job.yaml").write_text(f"plugins: {plugins}\n{FIELDS}{model}train: {{epochs: 2}}\n")


def trained(*arguments, **options):
    job(*arguments, **options)
    lt.train("job.yaml", ["threads=1"], "run", overwrite=True)
    return lt.load("run")


def forget():
    """As in a new process."""
    del sys.modules["lodtrain_plugin_mine"]


MANUAL = "".join(blocks(PAGE, "python"))
COMMANDS = [
    "evaluate run --data train.jsonl",
    "predict run train.jsonl",
    "predict run train.jsonl --layer mix.sigmoid_0",
    "inspect run --data train.jsonl",
    "report run",
    "average run run/last.safetensors --output mean.safetensors",
    "check job.yaml plugins=[] model.mix.type=tanh train.init_from=run",
    "train job.yaml plugins=[] model.mix.type=tanh train.init_from=run",
]


def test_no_command_runs_a_plugin_unasked_and_each_takes_one_that_moved(call):
    trained(MANUAL + "open('ran', 'w').close()", "{type: highway}")
    Path("elsewhere").mkdir()
    Path("elsewhere/mine.py").write_text(Path("mine.py").read_text())
    for command in COMMANDS:
        forget()
        Path("ran").unlink()
        assert f"--plugin {Path('mine.py').resolve()}" in call(*command.split(), status=2)
        assert not Path("ran").exists()
        call(*command.split(), "--plugin", "elsewhere/mine.py")
    forget()
    assert "mix_fc_0_w" in (shown := call("inspect", "run")) and "mix_fc_1_w" in shown
    with pytest.raises(lt.UserError, match=r"plugins=.*mine\.py"):
        lt.load("run")
    assert lt.load("run", plugins=[Path("mine.py")]).predict(examples(1))
    assert "elsewhere/mine.py" in call("inspect", "runs/job")


@pytest.mark.slow
def test_a_layer_of_ones_own_exports_and_an_op_is_refused_by_name(call):
    pytest.importorskip("onnxruntime")
    trained(MANUAL, "{type: highway}")
    assert "agrees" in call("export", "run", "--output", "m.onnx", "--plugin", "mine.py")
    trained(MANUAL, "{type: sine}")
    assert "Sine op has no ONNX form" in call("export", "run", "--output", "m.onnx", status=2)


def test_a_file_is_relative_to_its_config_and_a_module_is_imported(call, monkeypatch):
    job("from beside import double", "{type: double}")
    Path("beside.py").write_text(IMPORTS + "@layer\ndef double(x: Variable): return x * 2")
    Path("sub").mkdir()
    Path("sub/child.yaml").write_text("extends: ../job.yaml")
    monkeypatch.chdir("sub")
    call("train", "child.yaml", "data.root=..")
    del sys.modules["beside"]
    monkeypatch.syspath_prepend("..")
    call("train", "child.yaml", "data.root=..", "plugins=[beside]", "train.epochs=3", "--resume")
    del sys.modules["beside"], sys.modules["lodtrain_plugin_beside"]
    assert "--plugin beside " in call("evaluate", "runs/child/last.safetensors", status=2)


def test_an_op_runs_in_a_step_and_learns_as_its_layers_do(call):
    code = MANUAL.replace("xp.sin(", "xp.exp(").replace("xp.cos(", "xp.exp(")
    cell = "{type: recurrent, memories: {h: {size: 4, next: new}}, step: {new: tanh(%s(embed - h))}}"
    own, built_in = (trained(code, cell % name).predict(examples(), layer="out") for name in ("sine", "exp"))
    np.testing.assert_allclose([it["out"] for it in own], [it["out"] for it in built_in], atol=1e-5)


@pytest.mark.parametrize("form", ["np.float64", "np.asfortranarray"])
def test_an_op_may_return_any_layout_and_float_type(call, form):
    code = MANUAL.replace("xp.sin(angle)", f"{form}(xp.sin(angle))")
    code = code.replace("[d_y * self.frequency * xp.cos(angle)]", f"[{form}(d_y * xp.cos(angle))]")
    cell = "{type: recurrent, memories: {h: {size: 4, next: new}}, step: {new: tanh(sine(tanh(embed - h)))}}"
    assert trained(code, cell).predict(examples()) == trained(MANUAL, cell).predict(examples())


def test_a_metric_gets_each_prediction_with_its_truth_in_any_batches(call):
    code = IMPORTS + "@metric(higher_is_better=True)\n"
    code += "def right(ps, ts): return sum(p['label'] == t for p, t in zip(ps, ts, strict=True)) / len(ts)"
    scores = trained(code, head=CLASS + ", metrics: [right]}").evaluate("train.jsonl", batch_size=5)
    assert 0 < scores["metrics"]["out"]["right"] == scores["metrics"]["out"]["accuracy"] < 1


@pytest.mark.parametrize(
    ("head", "formula"),
    [
        (NUMBER, "(s - t) * (s - t)"),
        (CLASS + ", label_smoothing: 0.2, class_weights: {x: 3}", "-t * layers.log(layers.softmax(s))"),
        (
            "{type: classifier, target: tags, input: [mix, pool]",
            "layers.reduce_sum(-t * layers.log(layers.softmax(s)), 1, True)",
        ),
    ],
)
def test_a_loss_written_out_trains_as_the_built_in_one(call, head, formula):
    code = f"{IMPORTS}@loss\ndef same(s, t): return {formula}"
    own, built_in = (trained(code, head=head + end).evaluate("train.jsonl") for end in (", loss: same}", "}"))
    assert own["loss"] == pytest.approx(built_in["loss"], rel=1e-4)
    doubled = trained(code + " * 2", head=head + ", loss: same}").evaluate("train.jsonl")
    assert doubled["loss"] == pytest.approx(2 * own["loss"], rel=1e-2)


@pytest.mark.parametrize(
    ("code", "options", "words"),
    [
        ("", {"plugins": "[mien.py]"}, "job.yaml:1: plugins: there is no plug-in"),
        ("", {"plugins": "[mien]"}, "job.yaml:1: plugins: the plug-in mien failed with ModuleNotFoundError"),
        ("", {"plugins": "mine.py"}, "job.yaml:1: plugins: expected a list"),
        ("1 / 0", {}, "mine.py:3: the plug-in mine.py failed with ZeroDivisionError"),
        ("def", {}, "SyntaxError: invalid syntax (mine.py, line 3)"),
        ("@layer\ndef f(x): return x", {}, "'x' needs a type"),
        ("@layer\ndef f(x: Variable): pass", {"middle": "{type: f}"}, "model.mix: f must return 1 Variable"),
        (MANUAL, {"middle": "{type: highway, carry_bais: 1}"}, "Did you mean 'carry_bias'"),
        (MANUAL.replace("[d_y * self.frequency * xp.cos(angle)]", "d_y"), SINE, "Sine: backward must return"),
        (MANUAL.replace("xp.cos(angle)]", "xp.cos(angle), 1]"), SINE, "Sine: backward must return"),
        (MANUAL.replace("xp.sin(angle)", "angle[:, :1]"), SINE, "Sine: forward must return"),
        (MANUAL.replace("xp.sin(angle), x.levels", "angle"), SINE, "Sine: forward must return"),
        (MANUAL.replace("xp.sin(angle)", "angle @ angle"), SINE, "Sine: matmul"),
        (MANUAL, {"middle": "highway(embed) + 1"}, "a function here has parameters"),
        (MANUAL, {"head": NUMBER + ", metrics: [within]}"}, "Did you mean 'within_half'"),
        (MANUAL, {"head": CLASS + ", loss: fokal}"}, "Did you mean 'focal'"),
        ("@loss\ndef f(s, t): return layers.mean(s)", {"head": CLASS + ", loss: f}"}, "gave the shape (1,)"),
        (
            "@metric(higher_is_better=True)\ndef f(p, t): return t",
            {"head": CLASS + ", metrics: [f]}"},
            "must return one number",
        ),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_a_mistake_is_named(call, code, options, words):
    job(IMPORTS + code, **options)
    assert words in call("train", "job.yaml", "data.valid=0.3", status=2)
