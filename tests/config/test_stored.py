import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from lodtrain import config
from lodtrain.errors import UserError
from tests.config.schema import Attributes, Branch, Config, Data, Last, Like, Lstm, Pool, Sgd

seeded = settings(
    max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
AWKWARD = [
    "no",
    "010",
    "1e5",
    "nan",
    "0.5",
    "null",
    "~",
    "???",
    "${",
    "}",
    "\\",
    "<<",
    " #",
    ": ",
    "\n",
    "\x85",
    "'",
]
texts = st.text(max_size=6) | st.lists(st.sampled_from(AWKWARD), max_size=4).map("".join)
shares = st.floats(0, 1, exclude_min=True, exclude_max=True)
layers = st.recursive(
    st.builds(Like, like=texts, input=st.none() | texts | st.lists(texts, max_size=2))
    | st.builds(
        Lstm,
        hidden_size=st.integers(1, 2**63 - 1),
        forget_bias=st.floats(allow_nan=False, allow_infinity=False),
        bias_attr=st.booleans() | st.builds(Attributes, name=texts),
    ),
    lambda inner: st.builds(Branch, else_=st.dictionaries(texts, inner, max_size=2)),
    max_leaves=3,
)
data = st.builds(
    Data,
    root=st.just(Path("/corpus")),
    valid=st.none() | shares | texts | st.builds(Last, last=shares),
    column=st.integers(-9, 9) | texts,
)
configs = st.builds(Config, note=texts, data=data, model=st.dictionaries(texts, layers, max_size=3))


@seeded
@given(configs)
@example(
    Config(data=Data(root=Path("/${a}"), valid="5e-1"), model={text: Like(like=text) for text in AWKWARD})
)
@example(Config(data=Data(root=Path("/a"), column="1e5"), note="\\${a} \\\\${b} \\ ${c}\\"))
def test_options_survive_json_and_yaml(load, options):
    stored = json.dumps(config.dump(options))
    assert json.dumps(config.dump(config.parse(json.loads(stored), Config, "model"))) == stored
    assert json.dumps(config.dump(load(config.to_yaml(options)))) == stored


PIECES = [
    *AWKWARD,
    *'[]{},&*!"-.?|',
    "note",
    "data",
    "model",
    "type",
    "gru",
    "extends",
    "oc.env:",
    "  ",
    "\t",
]
noise = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


@seeded
@given(noise, noise)
def test_any_text_gives_options_or_a_user_error(load, text, typed):
    for arguments in ([text], [f"note: {text}"], ["epochs: 1", f"data.valid={typed}"]):
        with suppress(UserError):
            assert isinstance(load(*arguments), Config)


def test_a_dump_has_every_default_and_type():
    assert config.dump(Branch(else_={"a": Pool(), "b": Like(like="a")})) == {
        "type": "branch",
        "input": None,
        "else": {"a": {"type": "pool", "input": None, "pool_type": "max"}, "b": {"input": None, "like": "a"}},
    }


def test_a_stored_config_is_only_data():
    options = config.parse({"note": "${oc.env:HOME}", "data": {"root": "~/gone"}}, Config, "model")
    assert (options.note, options.data.root) == ("${oc.env:HOME}", Path("~/gone"))


@pytest.mark.parametrize(
    "plain",
    [
        {"extends": "a.yaml"},
        {"epochs": True},
        {"optimizer": {"lr": float("nan")}},
        [],
        json.loads("[" * 99 + "]" * 99),
    ],
)
def test_a_wrong_stored_config_names_its_source(plain):
    with pytest.raises(UserError, match=r"^best\.safetensors: "):
        config.parse(plain, Config, "best.safetensors")


def test_parsing_imports_no_yaml():
    code = """if True:
        import sys
        from lodtrain import config, options
        config.parse({}, options.Options, "")
        assert not {"yaml", "omegaconf"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_differences_name_values_layers_and_their_order():
    a = config.dump(Config(model={"x": Pool(), "y": Pool()}))
    b = config.dump(Config(model={"y": Pool(), "x": Pool(pool_type="average")}, optimizer=Sgd(lr=0.002)))
    assert config.differences(a, a) == []
    assert config.differences(a, b) == [
        ("optimizer.type", "adam", "sgd"),
        ("model", ["x", "y"], ["y", "x"]),
        ("model.x.pool_type", "max", "average"),
    ]
    assert config.differences(config.dump(Config(model={"x": Pool()})), a) == [
        ("model.y", None, a["model"]["y"])
    ]
