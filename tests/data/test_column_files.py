import pytest

from lodtrain.data import Inputs, load_splits, with_tags
from lodtrain.data.readers import describe
from lodtrain.errors import UserError
from lodtrain.files import find
from tests.data.helpers import read

FIELDS = {"words": {"type": "tokens", "column": 0}, "tags": {"type": "tags", "column": -1}}
SENTENCE = "Ada\tB-PER\nsaw\tO\nRome\tB-LOC\n\n"
THREE = {"words": [["Ada", "saw", "Rome"]] * 3, "tags": [["B-PER", "O", "B-LOC"]] * 3}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", SENTENCE * 3),
        ("a.tsv", "word\ttag\n" + SENTENCE * 3),
        ("a.csv", SENTENCE.replace("\t", " ") * 3),
        ("a.csv", "Word,Tag\n" + SENTENCE.replace("\t", ",").replace("\n\n", "\n,\n") * 3),
        ("a.conll", ("# id = 0\n# text = Ada saw Rome\n" + SENTENCE) * 3),
        ("a.conll", ("# id s0 domain=en\n" + SENTENCE.replace("\t", " _ _ ")) * 3),
        ("a.conll", ("# id s0\tdomain=en\n" + SENTENCE.replace("\t", " _ _ ")) * 3),
        ("a.conll", ("# sent_id 4\n" + SENTENCE.replace("\t", " _ ")) * 3),
        ("a.txt", ("#id=4\n" + SENTENCE) * 3),
        ("a.txt", "#begin document (a); part 0\n\n" + ("# s1\n" + SENTENCE) * 3),
    ],
)
def test_a_column_file_is_recognised_and_only_its_tokens_are_read(configure, tmp_path, name, text):
    assert read(configure({name: text}, FIELDS, format="conll")) == THREE
    assert describe(find(tmp_path / name))[0].name == "conll"


@pytest.mark.parametrize("line", ["# # B-NP", "# SYM O", "#love NN O", "#text NN O", "## SYM O"])
def test_a_token_that_starts_with_a_hash_stays(configure, line):
    found = read(configure({"a.conll": f"{line}\n5 CD O\n\n" * 3}, FIELDS))
    assert found["words"] == [[line.split()[0], "5"]] * 3


def test_a_table_with_blank_rows_stays_a_table(tmp_path):
    rows = [f"w{n}\t{'ab'[n % 2]}\n" for n in range(30)]
    for text in ("\n".join(rows), "".join(rows) + "\n\n\n"):
        (tmp_path / "a.tsv").write_text(text)
        assert describe(find(tmp_path / "a.tsv"))[0].name == "tsv"


def test_training_on_a_column_file_as_a_table_gets_a_warning(configure, caplog):
    read(configure({"a.tsv": SENTENCE * 3}, FIELDS, header=False))
    assert "set data.format to conll" in caplog.text


@pytest.fixture
def tagged(configure):
    """The examples that a tagger reads from a file."""

    def tagged(name, text, keep=()):
        options = configure({"a.conll": SENTENCE, name: text}, FIELDS)
        fields = load_splits(options, 1).fields
        inputs = Inputs(options, {"words": fields["words"]}, keep, [fields["tags"]])
        return list(inputs.read(options.root / name))

    return tagged


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("piped", "Ada sings\nRome sleeps\n"),
        ("piped", "id,text\n1,Ada sings\n2,Rome sleeps\n"),
        ("piped", '{"words": "Ada sings"}\n{"words": "Rome sleeps"}\n'),
        ("new.csv", "id;Words\n1;Ada sings\n2;Rome sleeps\n"),
        ("new.csv", "headline\nAda sings\nRome sleeps\n"),
        ("new.tsv", "id\tsentence\n1\tAda sings\n2\tRome sleeps\n"),
        ("new.tsv", "Ada\tO\nsings\tO\n\nRome\tO\nsleeps\tO\n"),
        ("new.txt", "Ada B-PER\nsings O\n\nRome B-LOC\nsleeps O\n"),
        ("new.txt", "Ada _\nsings _\n\nRome _\nsleeps _\n"),
        ("new.txt", "Ada NNP\nsings VBZ\n\nRome NNP\nsleeps VBZ\n"),
        ("new.txt", "# id = 1\nAda\nsings\n\n# id = 2\nRome\nsleeps\n"),
    ],
)
def test_a_tagger_finds_the_sentences(tagged, name, text):
    cells = [example[0] for example in tagged(name, text)]
    found = [cell if isinstance(cell, str) else " ".join(cell) for cell in cells]
    assert found == ["Ada sings", "Rome sleeps"]


@pytest.mark.parametrize("text", ["Ada sings\n" * 20, "Ada\nRome sleeps\n", "ADA SINGS\nROME SLEEPS\n"])
def test_short_sentences_are_not_merged(tagged, text):
    assert [" ".join(example[0]) for example in tagged("piped", text)] == text.splitlines()


@pytest.mark.parametrize(("name", "delimiter"), [("new.csv", ","), ("new.tsv", "\t")])
def test_a_table_without_a_text_column_is_refused_with_its_columns(tagged, name, delimiter):
    with pytest.raises(UserError, match="columns are 'id', 'body'"):
        tagged(name, "id,body\n1,Ada sings\n2,Rome sleeps\n".replace(",", delimiter))


def test_kept_columns_and_comments_come_back(tagged):
    (example,) = tagged("new.csv", "id,text\n7,Ada sings\n", keep=["id"])
    assert (example.kept("id"), with_tags(example, {-1: ["X", "Y"]})) == ("7", "Ada X\nsings Y\n\n")
    (example,) = tagged("new.conll", "# id = 1\nAda\tO\n")
    assert with_tags(example, {-1: ["X"]}) == "# id = 1\nAda\tO\tX\n\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("new.csv", "id,tokens\n1,\"['Ada', 'sings']\"\n"),
        ("new.jsonl", '{"id": 1, "tokens": ["Ada", "sings"]}\n'),
    ],
)
def test_a_table_may_hold_lists_of_tokens(tagged, name, text):
    assert [example[0] for example in tagged(name, text)] == [["Ada", "sings"]]
