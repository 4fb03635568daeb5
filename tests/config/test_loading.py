from operator import attrgetter
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from lodtrain import config
from tests.config.schema import Config, Gru, Like, Sgd

MODEL = """\
model:
  encoder:
    type: lstm
    hidden_size: 8
    forget_bias: 0
    peepholes: yes
  pool: {type: pool}
"""


@pytest.mark.parametrize(
    ("text", "key", "expected"),
    [
        ("optimizer: {lr: 5e-5}", "optimizer.lr", 5e-5),
        ("optimizer: {lr: 1}", "optimizer.lr", 1.0),
        ("epochs: 1e2", "epochs", 100),
        ("epochs: 010", "epochs", 10),
        ("epochs: '1_000'", "epochs", 1000),
        ("epochs: 9007199254740993", "epochs", 2**53 + 1),
        *[
            (f"note: {text}", "note", text)
            for text in ("no", "010", "1.10", "???", "2024-01-02", "1:30", "None")
        ],
        ("data: {valid: 0.2}", "data.valid", 0.2),
        ("data: {valid: '0.2'}", "data.valid", "0.2"),
        ("data: {valid: dev.txt}", "data.valid", "dev.txt"),
        ("data: {valid: [01, no]}", "data.valid", ["01", "no"]),
        ("data: {valid: {last: .5}}", "data.valid.last", 0.5),
        ("data: {valid: null}", "data.valid", None),
        ("data: {column: 2}", "data.column", 2),
        ("data: {column: 1.10}", "data.column", "1.10"),
        ("data: {column: inf}", "data.column", "inf"),
    ],
)
def test_written_text_is_converted_by_the_options_type(load, text, key, expected):
    value = attrgetter(key)(load(text))
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("optimizer: {lr: .nan}", "c.yaml:1: optimizer.lr: must be a finite number, got '.nan'."),
        ("model: {a: {type: lstm, hidden_size: 1, forget_bias: -.inf}}", "must be a finite number"),
        ("model: {a: {type: lstm, hidden_size: 1, forget_bias: 1e999}}", "must be finite"),
        ("model: {a: {type: gru, hidden_size: 1, dropout_prob: 1.5}}", "must be at least 0 and below 1"),
        ("model: {a: {type: gru, hidden_size: 0}}", "model.a.hidden_size: must be at least 1, got '0'."),
        ("model: {a: {type: gru, hidden_size: 1, bias_attr: 3}}", "true or false or a mapping such as {name"),
        ("model: {a: {type: gru}}", "c.yaml:1: model.a: missing option 'hidden_size'"),
        ("model: {a: {hidden_size: 1}}", "missing option 'type'. Choose from: gru, lstm, pool, branch."),
        ("model: {a: {type: pool, pool_type: avrage}}", "Did you mean 'average'?"),
        ("data: {valid: 1.5}", "data.valid: must be above 0 and below 1"),
        ("data: {valid: {lst: 0.1}}", "data.valid: unknown option 'lst'. Did you mean 'last'?"),
        ("epochs: 2.5", "expected a whole number (at least 1), got '2.5'."),
        ("epochs: 1e30", "does not fit"),
        ("epochs:", "got null"),
        ("note: [a]", "If it is text, put it in quotes."),
        ("note: !!python/name:os.system x", "c.yaml:1: the YAML tag"),
        ("epochs: 2\npatience: 3", "c.yaml:2: patience: is more than epochs."),
        ("model: {a: {type: LSTM}}", "Did you mean 'lstm'?"),
        ("note:\xa0a\nepochs: 1", "Line 1 holds a no-break space"),
        ("data:\n\ttrain: a", "c.yaml:2: a tab"),
        ("epochs: 1\nnote: a\x07", "c.yaml:2: YAML cannot hold '\\x07'."),
        ("data: {train: a\nepochs: 1", "from line 1"),
        ("data: {train: ${note}}", "put quotes around"),
        ('note: "\\d+"', "use single quotes"),
        ('note: "\\UFFFFFFFF"', "not valid YAML"),
        ("epochs: 1\n---\nepochs: 2", "c.yaml:2: not valid YAML"),
        ("# nothing", "c.yaml: the config is empty."),
        ("- a", "expected a config of 'key: value' lines, got a list."),
        ("extends: base.yaml", "c.yaml:1: extends: there is no file base.yaml."),
    ],
)
def test_a_mistake_says_where_and_what(refusal, text, message):
    assert message in refusal(text)


def test_all_mistakes_are_reported_at_once_and_each_once(refusal):
    text = "epochs: 1\nepochs: 2\nnote: ${epoch}\n" + MODEL.replace("hidden", "hiden").replace("l}", "ll}")
    assert refusal(text, "patience").splitlines() == [
        "c.yaml:2: duplicate key 'epochs', first at c.yaml:1. Keep one.",
        "<override>: expected KEY=VALUE, as in train.epochs=3, got 'patience'.",
        "c.yaml:3: note: in '${epoch}': 'epoch' is not written in the config. Did you mean 'epochs'?",
        "c.yaml:7: model.encoder: unknown option 'hiden_size'. Did you mean 'hidden_size'?",
        "c.yaml:10: model.pool: unknown type 'pooll'. Did you mean 'pool'?",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_config_saved_on_windows_is_the_same(load, encoding):
    text = f"note: café\n{MODEL}"
    assert config.dump(load(text.replace("\n", "\r\n").encode(encoding))) == config.dump(load(text))


def test_members_nest_and_may_be_chosen_by_a_key(load):
    layer = load("model:\n  a:\n    type: branch\n    else:\n      b: {like: x}").model["a"].else_["b"]
    assert (type(layer), layer.like) == (Like, "x")
    assert str(layer.where("like")) == "c.yaml:5: model.a.else.b.like"
    assert str(layer.where("input")) == "c.yaml:5: model.a.else.b"


def test_anchors_and_merge_keys(load):
    model = load("model:\n  a: &a {type: gru, hidden_size: 4}\n  b: {hidden_size: 5, <<: *a}\n  c: *a").model
    assert [layer.hidden_size for layer in model.values()] == [4, 5, 4]


def test_extends_merges_in_order_and_null_removes_a_layer(load):
    Path("base.yaml").write_text(MODEL + "  top: {type: pool}\ndata: {valid: 0.3}")
    text = "model: {new: {type: pool}, pool: null, encoder: {hidden_size: 3}}\ndata: {valid: null}"
    options = load(f"extends: base.yaml\n{text}")
    encoder = options.model["encoder"]
    assert list(options.model) == ["encoder", "top", "new"]
    assert (encoder.hidden_size, encoder.forget_bias, options.data.valid) == (3, 0, None)
    assert [encoder.where(key)[:2] for key in ("hidden_size", "peepholes")] == [
        ("c.yaml", 2),
        ("base.yaml", 6),
    ]


def test_a_removed_layer_that_comes_back_is_new_and_last(load):
    model = load(MODEL, "model.encoder=null", "model.encoder={type: gru, hidden_size: 2}").model
    assert list(model) == ["pool", "encoder"]


def test_a_null_that_removes_nothing_is_a_mistake(refusal):
    assert "none to remove. Did you mean 'pool'?" in refusal(MODEL, "model.pol=null")


def test_a_cycle_of_extends(refusal):
    Path("b.yaml").write_text("note: b\nextends: ./c.yaml")
    assert refusal("extends: b.yaml") == "b.yaml:2: extends: a cycle: c.yaml extends b.yaml extends c.yaml."


def test_a_path_is_relative_to_where_it_is_said(load, tmp_path):
    Path("sub").mkdir()
    Path("sub/base.yaml").write_text("data: {root: corpus, train: a}")
    Path("sub/bare.yaml").write_text("epochs: 1")
    from_file = load("extends: sub/base.yaml").data
    typed = config.load("sub/base.yaml", ["data.root=corpus", "data.valid=b"], Config).data
    assert (from_file.root, typed.root) == (tmp_path / "sub/corpus", tmp_path / "corpus")
    assert [config.from_override(typed.where(key)) for key in ("train", "valid", "column")] == [0, 1, 0]
    assert config.load("sub/bare.yaml", [], Config).data.root == tmp_path / "sub"
    assert load("extends: sub/bare.yaml").data.root == tmp_path


@pytest.mark.parametrize(
    "text", ["a #b", "#", "", "~", "a: b", "a=b", "[01] (.*)", "[a]", "{a}", "[a]: b", "'"]
)
def test_an_override_is_the_text_as_typed(load, text):
    assert load("note: x", f"note={text}").note == text


def test_an_override_may_be_flow_yaml(load):
    options = load(MODEL, "model.pool.input=[a,b]", "optimizer={type: sgd, lr: 1}", "note='null'")
    assert options.model["pool"].input == ["a", "b"]
    assert (type(options.optimizer), options.optimizer.lr, options.note) == (Sgd, 1, "null")


@pytest.mark.parametrize(
    "override", ["patience", "patience=", "patience=#3", "patience=3 #4", "=3", "a..b=1"]
)
def test_an_override_is_never_a_silent_null(refusal, override):
    assert refusal(MODEL, override).startswith("<override>: ")


@pytest.mark.parametrize("key", ["data.valid[1]", "data.valid.1", "data.valid[-1]", "data.valid.0.name"])
def test_an_override_of_one_item_asks_for_the_whole_list(refusal, key):
    assert "Give the whole list: 'data.valid=[" in refusal("data: {valid: [a, b]}", f"{key}=c")


def test_a_number_may_name_a_layer_and_a_mapping_may_replace_a_list(load):
    text = "data: {valid: [a]}\nmodel: {1: {type: pool}}"
    options = load(text, "model.1.pool_type=average", "data.valid.last=0.2")
    assert (options.model["1"].pool_type, options.data.valid.last) == ("average", 0.2)


def test_merging_agrees_with_omegaconf(load):
    base = MODEL + "data: {train: a, valid: [b, c]}"
    overrides = [
        "data.valid=[d]",
        "model.top={type: pool}",
        "model.encoder={hidden_size: 3}",
        "patience=null",
    ]
    merged = OmegaConf.merge(OmegaConf.create(base), OmegaConf.from_dotlist(overrides))
    assert repr(load(base, *overrides)) == repr(config.load(merged, [], Config))


def test_changing_a_type_keeps_shared_options_and_names_the_rest(load, refusal):
    message = refusal(MODEL, "model.encoder.type=gru")
    assert "model.encoder: options left over from type 'lstm': forget_bias, peepholes." in message
    encoder = load(MODEL, "model.encoder.type=gru", *message.split("Remove them with ")[1].split()).model[
        "encoder"
    ]
    assert (type(encoder), encoder.hidden_size) == (Gru, 8)
