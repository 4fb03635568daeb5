import pytest

from lodtrain import config


def test_a_reference_sees_overrides_and_keeps_the_written_text(load):
    text = "epochs: 1\npatience: ${epochs}\nnote: run-${epochs}-${data.train}\ndata: {train: 1.10}"
    options = load(text, "epochs=007")
    assert (options.patience, options.note) == (7, "run-007-1.10")


def test_references_to_mappings_items_and_neighbours(load):
    text = """
    note: ${model.b.input[1]}
    model:
      a: {type: gru, hidden_size: 3, input: [x, '${..hidden_size}']}
      b: ${model.a}
    """
    options = load(text)
    assert (options.model["b"].input, options.note) == (["x", "3"], "3")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("${data.${data.column}}:80", "???:80"),
        ("${data.${oc.env:LODTRAIN_UNSET,train}}", "???"),
        ("${oc.env:LODTRAIN_UNSET,${.data.column}}", "train"),
        ("${oc.env:LODTRAIN_UNSET, http://a:80}", "http://a:80"),
        ("${oc.env:LODTRAIN_UNSET,true} ${oc.env:LODTRAIN_UNSET,[a,b]}", "true [a,b]"),
        ("\\${oc.env:A,1} \\${now:1} ${data.valid}", "${oc.env:A,1} ${now:1} ${x}"),
    ],
)
def test_nested_and_escaped_references(load, written, expected):
    assert load("data: {column: train, train: '???', valid: '\\${x}'}", f"note={written}").note == expected


def test_a_whole_reference_keeps_the_origin_of_its_value(load):
    data = load("data: {train: a, valid: '${.train}'}", "data.train=b").data
    assert data.valid == "b"
    assert config.from_override(data.where("valid"))


def test_environment_variables(load, monkeypatch):
    monkeypatch.setenv("EPOCHS", "4")
    monkeypatch.delenv("UNSET", raising=False)
    options = load("epochs: ${oc.env:EPOCHS,1}\nnote: ${oc.env:UNSET,1.10}\npatience: ${oc.env:UNSET,null}")
    assert (options.epochs, options.note, options.patience) == (4, "1.10", None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("note: ${epochs}\nepochs: ${note}", "a cycle: note needs epochs needs note."),
        ("data: {train: '${data}'}", "a cycle: data needs data.train needs data."),
        ("note: a${data}\ndata: {}", "a mapping cannot be part of a text."),
        ("note: a${epochs}\nepochs: ${nothing}", "c.yaml:2: epochs: in '${nothing}'"),
        ("note: ${oc.env:LODTRAIN_UNSET}", "LODTRAIN_UNSET is not set."),
        ("note: ${eval:1+1}", "expected ${some.key}"),
        ("note: ${oc.decode:1}", "expected ${some.key}"),
        ("note: ${oc.${epochs}:1}\nepochs: decode", "expected ${some.key}"),
        ("note: ${${oc.env:LODTRAIN_UNSET,'oc.decode'}:1}", "expected ${some.key}"),
        ("note: ${oc.env:HOME,\\${oc.decode:1}}", "expected ${some.key}"),
        ("note: ${data.train} ${data}\ndata: {train: a}", "a mapping cannot be part of a text."),
        ("note: ${data} ${data.train}\ndata: {train: a}", "a mapping cannot be part of a text."),
        ("note: a${patience}\npatience: null", "null cannot be part of a text."),
        ("note: ${..epochs}", "above the top"),
        ("note: a${", "write \\${"),
    ],
)
def test_a_wrong_reference(refusal, text, message):
    assert message in refusal(text)
