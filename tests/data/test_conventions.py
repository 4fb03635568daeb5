"""What reading train settles, every later file follows."""

import logging
from dataclasses import replace

import pytest

from lodtrain.data import Inputs, load_file, load_split, load_splits
from lodtrain.data.splits.loader import describe
from lodtrain.errors import UserError
from tests.data.helpers import RAW_NUMBER, RAW_SERIES, REVIEWS, contents, nested, read


@pytest.fixture
def ask(tmp_path):
    """A field's values for a new file's text or for records, as a model of these options reads them."""

    def ask(options, name, new):
        splits = load_splits(options, 1)
        inputs = Inputs(replace(options, conventions=splits.conventions), {name: splits.fields[name]})
        if isinstance(new, str):
            (tmp_path / "new.csv").write_text(new)
        examples = inputs.read(tmp_path / "new.csv") if isinstance(new, str) else inputs.from_records(new)
        batches = [inputs.encode([example]) for example in examples]
        field = splits.fields[name]
        return [value for batch in batches for value in nested(field, batch.feed[name], batch.unseen[name])]

    return ask


GERMAN = "x;y\n1.234,5;a\n2.500;b\n"
ENGLISH = 'x,y\n"1,234.5",a\n2.500,b\n'


@pytest.mark.parametrize(
    ("train", "new", "values"),
    [
        (GERMAN, "x\n2.500\n", [2500]),
        (GERMAN, "x;y\n2.500;a\n2,500;a\n", [2500, 2.5]),
        (GERMAN, [{"x": "2.500"}, {"x": 2.5}, {"x": "2.5"}, {"x": "2.500"}], [2500, 2.5, 2.5, 2500]),
        (GERMAN, "x\n2.5\n", [2.5]),
        (ENGLISH, 'x,y\n2.500,a\n"2,500",a\n', [2.5, 2500]),
        ("x,y\n50%,a\n7.5 %,b\n0,c\n", "x\n12%\n12\n", [12, 12]),
        ('x,y\n"$1,200.50",a\n-$3,b\n', 'x,y\n"$2,500",a\n', [2500]),
    ],
)
def test_numbers_are_read_as_train_wrote_them(configure, ask, train, new, values):
    assert ask(configure({"a.csv": train}, {"x": RAW_NUMBER}), "x", new) == values


def test_a_test_file_follows_train_too(configure):
    options = configure({"a.csv": GERMAN, "b.csv": "x\n3.000\n"}, {"x": RAW_NUMBER}, test="b.csv")
    assert load_splits(options, 1).test["x"].rows.tolist() == [[3000]]


def test_a_file_of_another_locale_is_read_so_with_a_warning(configure, ask, caplog):
    assert ask(configure({"a.csv": GERMAN}, {"x": RAW_NUMBER}), "x", "x,y\n2.500,a\n") == [2.5]
    assert "new.csv:2" in caplog.text and "train has ','" in caplog.text


@pytest.mark.parametrize(
    ("train", "new", "message"),
    [
        (GERMAN, "x\n2.5\n2.500\n", r"new.csv:3.*ambiguous"),
        ("x\n5 kg\n", "x\n5 lb\n", r"new.csv:2.*not in 'kg'"),
        ("x\n5 kg\n7 g\n", "x\n5\n", r"a.csv:3.*not in 'kg'"),
        ("x\n5\n", "x\n5 kg\n", r"new.csv:2.*without a unit"),
        ("x\nu17\n", "x\n5\n", r"'u17' is not a number"),
    ],
)
def test_a_number_that_could_be_misread_is_refused(configure, ask, train, new, message):
    with pytest.raises(UserError, match=message):
        ask(configure({"a.csv": train}, {"x": RAW_NUMBER}), "x", new)


@pytest.mark.parametrize(
    ("settling", "values"), [("13/01/2024", [1, 2]), ("01/13/2024", [2, 1]), ("13.01.24", [1, 2])]
)
def test_dates_keep_the_order_of_train(configure, ask, settling, values):
    options = configure(
        {"a.csv": f"id,day,x\na,{settling},0\n"}, {"x": RAW_SERIES}, group_by="id", order_by="day"
    )
    assert ask(options, "x", "id,day,x\na,02/01/2024,1\na,01/02/2024,2\n") == [values]


def test_dates_that_train_leaves_open_get_advice_that_predict_can_take(configure, ask):
    options = configure(
        {"a.csv": "id,day,x\na,2024-01-13,0\n"}, {"x": RAW_SERIES}, group_by="id", order_by="day"
    )
    with pytest.raises(UserError, match="write the year first"):
        ask(options, "x", "id,day,x\na,02/01/2024,1\na,01/02/2024,2\n")


@pytest.mark.parametrize(
    ("classes", "new", "names"),
    [
        ("1.0\n2.0", [1, "2", "01", 2.0], ["1.0", "2.0", "1.0", "2.0"]),
        ("True\nFalse", [True, "TRUE", "false", 0], ["True", "True", "False", "False"]),
        ("1\n1.0\n2", ["1", "1.0", "1.00", 2.0], ["1", "1.0", "1.00", "2"]),
        ("yes\nno", ["Yes"], ["Yes"]),
    ],
)
def test_a_spelling_wins_and_then_the_one_class_of_equal_value(configure, ask, classes, new, names):
    assert ask(configure({"a.csv": f"x\n{classes}\n"}, {"x": "label"}), "x", [{"x": x} for x in new]) == names


def test_a_new_class_is_named_once_with_its_line(configure, ask, caplog):
    ask(configure({"a.csv": "x\na\nb\n"}, {"x": "label"}), "x", "x\na\nc\nc\n")
    assert caplog.text.count("train lacks: 'c'") == 1 and "new.csv:3" in caplog.text


@pytest.mark.parametrize("names", [["1", "1.0"], ["POS", "pos"], ["pos", "pos."], ["a", "\uff41"]])
def test_two_spellings_in_train_stay_apart_with_a_warning(configure, caplog, names):
    assert read(configure({"a.csv": "\n".join(["x", *names])}, {"x": "label"})) == {"x": names}
    assert " and ".join(map(repr, names)) in caplog.text


def test_a_word_that_only_curly_quotes_make_unknown_is_named(configure, ask, caplog):
    options = configure({"a.csv": "x\nit's good\n"}, {"x": "tokens"})
    assert ask(options, "x", [{"x": "it\u2019s good"}] * 2) == [["<unk>", "good"]] * 2
    assert caplog.text.count('as train writes "it\'s"') == 1


@pytest.mark.parametrize(
    ("train", "new", "values", "warning"),
    [
        ("a,b\n1.5,1200\n", "a;b\n2,5;1.300\n", [2.5, 1300], "as the file's delimiter suggests"),
        ("a,b\n1.5,1.25\n", "a;b\n2.5;1.250\n", [2.5, 1.25], "this file suggests another"),
        ("a,b\n1.5,1.25\n", "a\tb\n2,5\t1.250\n", [2.5, 1.25], "this file suggests another"),
    ],
)
def test_a_point_in_a_file_of_another_locale_gets_a_warning(
    configure, ask, caplog, train, new, values, warning
):
    assert ask(configure({"a.csv": train}, {"x": RAW_NUMBER | {"column": ["a", "b"]}}), "x", new) == [values]
    assert warning in caplog.text


@pytest.mark.parametrize(
    "cell",
    [
        "['New York', \"it's\"]",
        '["New York","it\'s"]',
        "['New York' \"it's\"]",
        'c("New York", "it\'s")',
        "[np.str_('New York'), np.str_(\"it's\")]",
    ],
)
def test_a_written_list_is_that_list(configure, cell):
    quoted = cell.replace('"', '""')
    options = configure({"a.csv": f'text,tags\n"{quoted}","[1, 0]"\n'}, {"text": "tokens", "tags": "tags"})
    assert read(options) == {"text": [["New York", "it's"]], "tags": [["1", "0"]]}


@pytest.mark.parametrize(
    "text", ["[laughs] no [sic]", "[citation needed]", "(a, b)", "[...]", "[{}]", "[[1]]"]
)
def test_brackets_in_a_text_make_no_list(configure, text):
    assert read(configure({"a.txt": text}, {"text": "tokens"})) == {"text": [text.split()]}


def test_texts_without_spaces_suggest_chars(configure, caplog):
    load_splits(
        configure({"a.txt": "".join(f"好{n}吃\n" for n in range(40))}, {"text": "tokens"}, valid=0.2), 1
    )
    assert "split: chars" in caplog.text


def test_a_share_of_changed_data_is_not_scored(configure, caplog):
    rows = [f"w{n},{'ab'[n % 2]}\n" for n in range(40)]

    def test_split(lines, share):
        splits = load_splits(configure({"a.csv": "text,topic\n" + "".join(rows)}, REVIEWS, test=share), 1)
        options = configure({"a.csv": "text,topic\r\n" + "".join(lines)}, REVIEWS, test=share)
        return load_split(options, splits.fields, 1, "test", describe(splits.train))

    with caplog.at_level(logging.WARNING):
        assert len(test_split(rows, 0.25)) == 10
        for lines, share in ((sorted(rows), 0.25), (rows + rows[:4], 0.25), (rows[::-1], {"last": 0.25})):
            with pytest.raises(UserError, match="has changed since training"):
                test_split(lines, share)
        assert "has changed" not in caplog.text
        assert len(test_split(rows + rows[:4], {"last": 0.25})) == 11
    assert "unless rows were only added" in caplog.text


def test_sorted_data_is_not_taken_for_grown_data(configure):
    rows = [f"{'w ' * n},{'ab'[n % 2]}\n" for n in range(1, 41)]

    def options(lines):
        return configure({"a.csv": "text,topic\n" + "".join(lines)}, REVIEWS, valid=0.2, test={"last": 0.25})

    splits = load_splits(options(rows), 1)
    with pytest.raises(UserError, match="has changed since training"):
        load_split(options(rows[::-1]), splits.fields, 1, "test", describe(splits.train))


@pytest.mark.parametrize(
    ("table", "values"), [("a\tb\n3,5\t2.500\n", [3.5, 2500]), ("a\tb\n3.5\t1,250\n", [3.5, 1250])]
)
def test_the_columns_of_a_field_share_what_they_show_of_the_mark(configure, table, values):
    assert read(configure({"a.tsv": table}, {"x": RAW_NUMBER | {"column": ["a", "b"]}})) == {"x": [values]}


def test_columns_with_different_marks_get_a_warning(configure, caplog):
    read(configure({"a.tsv": "a\tb\n2.500\t3,5\n"}, {"a": RAW_NUMBER, "b": RAW_NUMBER}))
    assert "'a' is read with a decimal point, and 'b' with a decimal comma" in caplog.text


@pytest.mark.parametrize(
    ("train", "new", "values", "warning"),
    [
        ("x\n5\n", "x;y\n2,5;a\n2.500;a\n", [2.5, 2500], "new.csv:3: '2.500' is read as thousands"),
        ("x\n50%\n", "x\n0.5\n", [0.5], "new.csv:2: '0.5' has no unit, and is taken to be in '%'"),
    ],
)
def test_a_number_that_train_does_not_settle_gets_a_warning(
    configure, ask, caplog, train, new, values, warning
):
    assert ask(configure({"a.csv": train}, {"x": RAW_NUMBER}), "x", new) == values
    assert warning in caplog.text


def test_dates_in_another_order_than_trains_get_a_warning(configure, ask, caplog):
    options = configure(
        {"a.csv": "id,day,x\na,13/01/2024,0\n"}, {"x": RAW_SERIES}, group_by="id", order_by="day"
    )
    assert ask(options, "x", "id,day,x\na,02/01/2024,1\na,01/13/2024,2\n") == [[2, 1]]
    assert "all are read as '%m %d %Y'" in caplog.text


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("01.2025", "12.2024"),
        ("2025Q1", "2024Q4"),
        ("2024年10月1日 8:00", "2024年9月30日 9:00"),
        ("10 days 01:00:00", "9 days 23:00:00"),
    ],
)
def test_months_quarters_and_spans_sort_by_time(configure, later, earlier):
    table = f"id;at;x\na;{later};2\na;{earlier};1\n"
    assert read(configure({"a.csv": table}, {"x": RAW_SERIES}, group_by="id", order_by="at")) == {
        "x": [[1, 2]]
    }


def test_lists_that_are_out_of_order_get_a_warning(configure, caplog):
    lines = '{"id": 1, "at": [1, 2], "x": [1, 2]}\n{"id": 2, "at": [2, 1], "x": [3, 4]}\n'
    read(configure({"a.jsonl": lines}, {"x": RAW_SERIES}, group_by="id", order_by="at"))
    assert "a.jsonl:2: 'at' is not in order" in caplog.text and "a.jsonl:1" not in caplog.text


def test_the_na_of_r_is_no_group(configure):
    table = "id,x\n" + "".join(f"{n},1\nNA,2\nNA,3\n" for n in range(3))
    with pytest.raises(UserError, match=r"a.csv:3: most rows have the id NA"):
        read(configure({"a.csv": table}, {"x": RAW_SERIES}, group_by="id"))


@pytest.mark.parametrize(
    ("name", "text"), [("b.txt", "text\ttopic\nhi\ta\n"), ("b.out", '[{"text": "hi", "topic": "a"}]')]
)
def test_a_file_to_score_is_recognised_as_one_to_predict_is(configure, name, text):
    options = configure({"a.csv": "text,topic\nhi,a\n", name: text}, REVIEWS)
    dataset = load_file(options, load_splits(options, 1).fields, options.root / name)
    assert contents(dataset) == {"text": [["hi"]], "topic": ["a"]}


@pytest.mark.parametrize("option", ["group_by", "order_by"])
@pytest.mark.parametrize(
    "files", [{"a.csv": "id,day,x\na,1,0\n"}, {"a.jsonl": '{"id": 1, "day": 1, "x": 0}'}]
)
def test_a_missing_column_names_its_option(configure, files, option):
    options = configure(files, {"x": RAW_SERIES}, **{"group_by": "id", "order_by": "day", option: "other"})
    with pytest.raises(UserError, match=f"no column 'other' for data.{option}.* set data.{option}"):
        read(options)


def test_new_classes_of_one_field_do_not_silence_those_of_another(configure, caplog):
    options = configure(
        {"a.csv": "id,user,event\n1,a,open\n"}, {"user": "label", "event": "tokens"}, group_by="id"
    )
    inputs = Inputs(options, load_splits(options, 1).fields)
    inputs.encode(list(inputs.from_records({"id": n, "user": f"u{n}", "event": "Open"} for n in range(30))))
    assert "'event' has 1 class(es) that train lacks: 'Open'" in caplog.text


@pytest.mark.parametrize(
    ("cell", "values"),
    [
        ("c(1.5, NA, 2)", [1.5, 1.5, 2]),
        ("[np.float64(1.5), np.float64(nan), np.int64(2)]", [1.5, 1.5, 2]),
        ("numeric(0)", []),
        ("(1.5, nan, 2)", [1.5, 1.5, 2]),
        ("[[ 1.5]\n [-2. ]]", [1.5, -2]),
    ],
)
def test_series_as_r_and_numpy_write_them(configure, cell, values):
    options = configure({"a.csv": f'x,y\n"{cell}",a\n1,b\n'}, {"x": RAW_SERIES | {"missing": "previous"}})
    assert read(options) == {"x": [values, [1]]}
