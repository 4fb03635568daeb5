import io
import zipfile
from unittest.mock import patch

import numpy as np
import pytest

from lodtrain.data import Inputs, load_splits, with_tags
from lodtrain.data.example import Example, Header
from lodtrain.data.options import FORMATS
from lodtrain.data.readers import Reader, describe
from lodtrain.errors import UserError, Where
from lodtrain.files import find
from lodtrain.training import load_config
from tests.data.helpers import RAW_SERIES, REVIEWS, read

CHUNKS = {"words": {"type": "tokens", "column": 0}, "tags": {"type": "tags", "column": 1}}
SLOTS = {"words": {"type": "tokens", "column": "seq.in"}, "tags": {"type": "tags", "column": "seq.out"}}
CONLLU = (
    "# text = du 10 000\n"
    "1-2\tdu\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "1\tde\t_\tADP\t_\t_\t_\t_\t_\t_\n"
    "2\tle\t_\tDET\t_\t_\t_\t_\t_\t_\n"
    "2.1\tx\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "3\t10 000\t_\tNUM\t_\t_\t_\t_\t_\t_\n\n"
)


def test_words_end_only_at_ascii_spaces_and_lines_only_at_lf(configure):
    text = "a  b\tc\u00a0d e\u2028f\x85g\x1ch \n\nnext\n"
    found = read(configure({"a.txt": text}, {"text": "tokens"}))
    assert found["text"] == [["a", "b", "c\u00a0d", "e\u2028f\x85g\x1ch"], ["next"]]


def test_a_pattern_splits_each_line(configure):
    pattern = r"(?P<topic>\w+):\w+ (?P<text>.*)"
    found = read(configure({"a.label": "LOC:city Where ?\nNUM:date\n"}, REVIEWS, pattern=pattern))
    assert found == {"text": [["Where", "?"], []], "topic": ["LOC", "NUM"]}
    with pytest.raises(UserError, match=r"a.label:2: 'Who \?' does not match"):
        read(configure({"a.label": "LOC:city Where ?\nWho ?\n"}, REVIEWS, pattern=pattern))


def test_a_hash_is_a_token_and_a_column_file_is_written_back(configure):
    options = configure({"a.conll": "-DOCSTART- O\n\n# B-NP\n5  I-NP\n \t\n\nNew York\tB-NP"}, CHUNKS)
    assert read(options) == {"words": [["#", "5"], ["New York"]], "tags": [["B-NP", "I-NP"], ["B-NP"]]}
    inputs = Inputs(options, {"words": load_splits(options, 1).fields["words"]})
    first, second = inputs.read(options.root / "a.conll")
    assert with_tags(first, {1: ["X", "Y"]}) == "-DOCSTART- O O\n\n# B-NP X\n5  I-NP Y\n\n"
    assert with_tags(second, {1: ["Z"]}) == "\nNew York\tB-NP\tZ\n\n"


def test_a_missing_tag_names_its_line(configure):
    with pytest.raises(UserError, match=r"a.conll:4: 1 columns here and 2 on the lines before"):
        read(configure({"a.conll": "a O\n\nb O\nc\n"}, CHUNKS))


def test_conllu_ranges_are_not_tagged_and_are_written_back(configure):
    options = configure({"a.conllu": CONLLU}, {"form": "tokens", "upos": "tags"})
    assert read(options) == {"form": [["de", "le", "10 000"]], "upos": [["ADP", "DET", "NUM"]]}
    (example,) = Inputs(options, {"form": load_splits(options, 1).fields["form"]}).read(
        options.root / "a.conllu"
    )
    assert with_tags(example, {"upos": ["ADP", "X", "NUM"]}) == CONLLU.replace("DET", "X")


def test_aligned_files(configure):
    files = {"train/seq.in": "play  it\nstop\n\n", "train/seq.out": "O B-x \nO \n"}
    options = configure(files, SLOTS, train="train", format="aligned")
    assert read(options) == {"words": [["play", "it"], ["stop"]], "tags": [["O", "B-x"], ["O"]]}


@pytest.mark.parametrize(
    ("tags", "message"),
    [("O O\n", r"seq.in:2: .*seq.out has ended"), ("O O\nO O\n", r"seq.in:2: 2 tags in column 'seq.out'")],
)
def test_aligned_files_that_disagree(configure, tags, message):
    with pytest.raises(UserError, match=message):
        read(configure({"t/seq.in": "a b\nc\n", "t/seq.out": tags}, SLOTS, train="t", format="aligned"))


@pytest.mark.parametrize("train", ["a.zip", "a.zip/all/*/*.txt", ["a.zip/all/neg", "a.zip/all/pos/*"]])
def test_folders_in_a_zip_with_columns_from_the_path(configure, train):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("all/README", "notes")
        archive.writestr("all/pos/cv1.txt", "a b\n\nc\n")
        archive.writestr("all/neg/cv2.txt", "d")
    fields = {"text": {"type": "tokens", "split": ["lines", "words"]}, "label": "label", "fold": "label"}
    options = configure(
        {"a.zip": packed.getvalue()}, fields, train=train, format="folders", path_pattern=r"cv(?P<fold>\d)"
    )
    assert read(options) == {
        "text": [[["d"]], [["a", "b"], ["c"]]],
        "label": ["neg", "pos"],
        "fold": ["2", "1"],
    }


def test_a_file_for_each_series_with_its_class_in_the_name(configure):
    files = {"run_1.csv": "x\n1\n2\n", "walk_1.csv": "x\n3\n"}
    options = configure(
        files,
        {"x": RAW_SERIES, "kind": "label"},
        train="*.csv",
        path_pattern=r"(?P<file>(?P<kind>[a-z]+)_\d)",
        group_by="file",
    )
    assert read(options) == {"x": [[1, 2], [3]], "kind": ["run", "walk"]}


@pytest.mark.parametrize(
    "case",
    [
        "1,?,3:4,5,6:a",
        "(0,1),(2,3):(0,4),(1,5),(2,6):a",
        "(2020-01-01 00:00,1),(2020-01-01 01:00,?),(2020-01-01 02:00,3):"
        "(2020-01-01 00:00,4),(2020-01-01 01:00,5),(2020-01-01 02:00,6):a",
    ],
)
def test_ts_with_gaps_and_timestamps(configure, caplog, case):
    text = f"# note\n@problemname x\n@classlabel true a b\n@data\n{case}\n"
    found = read(configure({"a.ts": text}, {"series": RAW_SERIES, "target": "label"}))
    assert found == {"series": [[[1, 4], [1, 5], [3, 6]]], "target": ["a"]}
    assert "a.ts:5: 1 value(s) are missing" in caplog.text


def test_an_option_that_the_format_cannot_use_is_refused(configure):
    with pytest.raises(UserError, match="format conll has no use for this"):
        read(configure({"a.conll": "a O\n"}, CHUNKS, delimiter=";"))


def test_a_wrong_format_names_its_place_and_the_nearest(tmp_path):
    (tmp_path / "c.yaml").write_text("data:\n  train: a\n  format: conl\n  fields: {x: {type: tokens}}\n")
    with pytest.raises(
        UserError, match=r"c.yaml:3: data.format: unknown format 'conl'. Did you mean 'conll'"
    ):
        load_config(tmp_path / "c.yaml")


@pytest.fixture
def registry():
    """Forgets the readers that a test declares."""
    with patch.dict(Reader.by_name), patch.dict(FORMATS):
        yield


def test_a_reader_declared_later_serves_init_train_and_predict(configure, registry):
    class Arrows(Reader, format="arrows"):
        extensions = (".arrows",)

        def read(self, file, request):
            header = Header(["text", "topic"])
            for where, line in file.lines():
                yield Example(header, line.split(" -> "), where)

    options = configure({"a.arrows": "a b -> x\nc -> y\n", "new": "b -> ?\n"}, REVIEWS)
    assert read(options) == {"text": [["a", "b"], ["c"]], "topic": ["x", "y"]}
    assert read(configure({"b.txt": "d -> z\n"}, REVIEWS, format="arrows"))["topic"] == ["z"]
    reader, description = describe(find(options.root / "a.arrows"))
    assert (reader.name, description.columns) == ("arrows", ["text", "topic"])
    inputs = Inputs(options, {"text": load_splits(options, 1).fields["text"]})
    assert [example["text"] for example in inputs.read(options.root / "new")] == ["b"]


def test_a_binary_format_is_never_read_as_lines(configure, registry):
    class Npy(Reader, format="npy"):
        extensions = (".npy",)
        is_binary = True

        def read(self, file, request):
            for row in np.load(file.source.path):
                yield Example(Header(["x"]), [row], Where(str(file.source)))

    packed = io.BytesIO()
    np.save(packed, [[1.0, 2.0], [3.0, 4.0]])
    options = configure({"a.npy": packed.getvalue()}, {"x": RAW_SERIES})
    assert read(options) == {"x": [[1, 2], [3, 4]]}
    assert describe(find(options.root / "a.npy"))[1].columns == ["x"]


@pytest.mark.parametrize(
    ("statement", "types"),
    [
        ("@classLabel true 1 2", {"target": "label"}),
        ("@classLabel false\n@targetlabel true", {"target": "number"}),
        ("@classLabel false", {}),
    ],
)
def test_a_ts_header_states_its_target(tmp_path, statement, types):
    (tmp_path / "a.txt").write_text(f"{statement}\n@data\n1,2:1\n")
    reader, description = describe(find(tmp_path / "a.txt"))
    assert (reader.name, description.types) == ("ts", types)


def test_a_question_mark_inside_a_ts_value_is_no_gap(configure):
    with pytest.raises(UserError, match=r"a\.ts:2: .*'2\?3'"):
        read(configure({"a.ts": "@data\n1,2?3,4\n"}, {"series": RAW_SERIES}))
