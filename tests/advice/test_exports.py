import pytest

from tests.exports import EXPORTS, sentences


@pytest.mark.parametrize("tool", EXPORTS)
def test_init_knows_a_labelling_tools_export(start, tool):
    name, column, write = EXPORTS[tool]
    config = start({name: write(sentences(40))})
    head, fields = config.heads["out"], config.data.fields
    target = fields[head.target]
    assert (head.type_name, target.type_name, target.columns(head.target)) == ("crf", "spans", [column])
    assert {tuple(field.columns(name)) for name, field in fields.items()} == {("text",), (column,)}
    assert fields[target.over].split == "text"
