from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from lodtrain.data import NEXT, Lanes, load_file, load_split, load_splits, plan_batches
from lodtrain.errors import UserError
from tests.data.helpers import RAW_SERIES, REVIEWS, contents, nested, read

NUMBERED = "text,topic\n" + "".join(f"{n}{' x' * (n % 7)},{'ab'[n % 5 == 0]}\n" for n in range(100))
FORECAST = {"x": RAW_SERIES, "y": RAW_SERIES | {"column": "x", "future": True}}


def test_shares_are_stratified_disjoint_and_repeatable(configure):
    options = configure({"a.csv": NUMBERED}, REVIEWS, valid=0.2, test=0.1)
    splits = load_splits(options, 1)
    counts = [Counter(contents(it)["topic"]) for it in splits[1:4]]
    assert counts == [{"a": 56, "b": 14}, {"a": 16, "b": 4}, {"a": 8, "b": 2}]
    assert {text[0] for it in splits[2:4] for text in contents(it)["text"]} == {"<unk>"}
    assert load_split(options, splits.fields, 1, "valid").fingerprint() == splits.valid.fingerprint()
    assert load_splits(options, 2).train.fingerprint() != splits.train.fingerprint()


@pytest.mark.parametrize("seed", range(4))
def test_copies_stay_together_and_train_keeps_every_class(configure, seed):
    table = "text,topic\nlone,rare\n" + "".join(f"w{n % 30},a\n" for n in range(49))
    splits = load_splits(configure({"a.csv": table}, REVIEWS, valid=0.6), seed)
    assert contents(splits.valid) == {"text": [["<unk>"]] * 30, "topic": ["a"] * 30}


@pytest.mark.parametrize("grouping", [{}, {"group_by": "user"}])
def test_common_short_examples_do_not_fill_a_share(configure, grouping):
    # Two in five examples are copies of 20 short ones, so the mean length is 5.2.
    events = [[f"e{n % 100}"] if n % 5 < 1 else [f"e{n % 100 - 1}"] for n in range(1000) if n % 5 < 2]
    events += [[f"u{n}"] * 8 for n in range(600)]
    rows = [
        f"{user},{it}" for user, seen in enumerate(events) for it in (seen if grouping else [" ".join(seen)])
    ]
    options = configure(
        {"a.csv": "\n".join(["user,event", *rows])}, {"event": "tokens"}, test=0.2, **grouping
    )
    means = [load_splits(options, seed).test.lengths().mean() for seed in range(12)]
    assert np.mean(means) == pytest.approx(5.2, abs=0.6)


def test_groups_that_did_the_same_may_be_divided(configure):
    table = "user,event\n" + "".join(f"{n},{'same' if n < 40 else n}\n" for n in range(100))
    splits = load_splits(configure({"a.csv": table}, {"event": "tokens"}, group_by="user", test=0.5), 1)
    assert 10 < contents(splits.test)["event"].count(["same"]) < 30


@pytest.mark.parametrize("seed", range(3))
def test_every_label_is_in_proportion_whatever_its_place(configure, seed):
    rows = "".join(f"u{n},{'xyz'[n % 3]},{'yes' if n % 10 == 0 else 'no'}\n" for n in range(300))
    fields = {"id": "label", "plan": "label", "churn": "label"}
    test = contents(load_splits(configure({"a.csv": "id,plan,churn\n" + rows}, fields, test=0.2), seed).test)
    assert Counter(test["churn"]) == {"yes": 6, "no": 54}
    assert Counter(test["plan"]) == {"x": 20, "y": 20, "z": 20}


def test_tails_are_in_order(configure):
    table = {"a.csv": "x\n" + "\n".join(map(str, range(10)))}
    options = configure(
        table, {"x": {"type": "number", "scale": "none"}}, valid={"last": 0.2}, test={"last": 0.1}
    )
    assert [contents(it)["x"] for it in load_splits(options, 1)[1:4]] == [list(range(7)), [7, 8], [9]]


def test_max_length_filters_train_only(configure, caplog):
    caplog.set_level("INFO")
    splits = load_splits(
        configure({"a.txt": "a\nb c d\n"}, {"text": "tokens"}, max_length=2, test="a.txt"), 1
    )
    assert (len(splits.train), len(splits.test)) == (1, 2)
    assert "dropped 1 of 2" in caplog.text


def test_the_fingerprint_follows_the_content(configure):
    def fingerprint(text):
        return load_splits(configure({"a.txt": text}, {"text": "tokens"}), 1).train.fingerprint()

    assert fingerprint("a b\nc") == fingerprint("a  b\r\nc\r\n")
    assert len({fingerprint(it) for it in ("a b\nc", "a\nb c", "a b\nd", "b a\nc")}) == 4


@pytest.mark.parametrize(
    "times",
    [
        ("9", "10", "100"),
        ("0,5", "1,25", "10"),
        ("1700000000000000001", "1700000000000000002", "1700000000000000003"),
        ("2024-01-02T10:00+05:00", "2024-01-02T06:00Z", "2024-01-03"),
        ("31.01.2024", "01.02.2024", "01.01.2025"),
        ("1/13/2024 12:30 AM", "1/13/2024 9:00 AM", "1/13/2024 1:00 PM"),
        ("9 Jan 2024", "1 Feb 2024", "1 Apr 2024"),
    ],
)
def test_groups_are_sorted_by_numbers_or_dates(configure, times):
    a, b, c = times
    table = f"user;t;event;churn\nu;{c};log out;yes\nv;{a};x;no\nu;{a};first;\nu;{b};second;yes\n"
    options = configure(
        {"a.csv": table}, {"event": "tokens", "churn": "label"}, group_by="user", order_by="t"
    )
    assert read(options) == {"event": [["first", "second", "log out"], ["x"]], "churn": ["yes", "no"]}


def test_ambiguous_dates_need_a_format(configure):
    files, grouping = {"a.csv": "u,t,x\na,01/02/2024,1\na,02/01/2024,2\n"}, {"group_by": "u", "order_by": "t"}
    with pytest.raises(UserError, match=r"a.csv:3: .* Set data.date_format"):
        read(configure(files, {"x": RAW_SERIES}, **grouping))
    assert read(configure(files, {"x": RAW_SERIES}, **grouping, date_format="%d/%m/%Y")) == {"x": [[2, 1]]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,2,1,no", "'no' here and 'yes' earlier"),
        ("a,soon,1,yes", "'soon' is no number or date"),
        ("a,0,,yes", "missing"),
    ],
)
def test_a_wrong_row_in_a_group_names_its_line(configure, row, message):
    table = {"a.csv": f"u,t,x,churn\na,1,1,yes\nb,1,1,no\n{row}\n"}
    with pytest.raises(UserError, match=f"a.csv:4: .*{message}"):
        read(configure(table, {"x": "series", "churn": "label"}, group_by="u", order_by="t"))


def test_windows_cross_no_split_and_no_series(configure):
    table = "shop,x\n" + "".join(f"a,{n}\nb,{100 + n}\n" for n in range(10))
    window = {"length": 2, "horizon": 1, "stride": 2}
    options = configure(
        {"a.csv": table}, FORECAST | {"shop": "label"}, group_by="shop", window=window, valid=0.4
    )
    splits = load_splits(options, 1)
    assert contents(splits.train) == {
        "x": [[0, 1], [2, 3], [100, 101], [102, 103]],
        "y": [[2], [4], [102], [104]],
        "shop": ["a", "a", "b", "b"],
    }
    assert contents(splits.valid) == {"x": [[6, 7], [106, 107]], "y": [[8], [108]], "shop": ["a", "b"]}
    assert splits.fields["y"].fitted.mean.tolist() == [52.5]
    assert contents(splits.train.select(np.array([3])))["y"] == [[104]]
    assert len(load_file(options, splits.fields, options.root / "a.csv")) == 8


def test_each_window_is_scaled_by_its_own_past(configure):
    fields = FORECAST | {"x": {"type": "series", "scale": "example"}}
    found = read(configure({"a.csv": "x\n1\n5\n2\n90\n"}, fields, window={"length": 2, "horizon": 1}))
    assert found == {"x": [[-1, 1], [1, -1]], "y": [[2], [90]]}


@pytest.mark.parametrize(("last", "message"), [(2, "a.csv:5: 't' repeats"), (9, "a.csv:5: 't' leaves a gap")])
def test_uneven_steps_under_a_window_are_reported(configure, caplog, last, message):
    table = {"a.csv": f"t,x\n1,0\n2,0\n3,0\n{last},0\n"}
    read(configure(table, FORECAST, order_by="t", window={"length": 2, "horizon": 1}))
    assert message in caplog.text


def test_a_split_too_short_for_a_window(configure):
    options = configure(
        {"a.csv": "x\n" + "1\n" * 10}, FORECAST, window={"length": 2, "horizon": 1}, valid=0.2
    )
    with pytest.raises(UserError, match="takes 3 steps, but the longest series in valid has 2"):
        load_splits(options, 1)


def test_a_batch_holds_its_examples_and_shares_levels(configure):
    fields = {
        "words": {"type": "tokens", "column": 0},
        "letters": {"type": "tokens", "column": 0, "split": ["words", "chars"]},
        "tags": {"type": "tags", "column": 1},
    }
    splits = load_splits(configure({"a.conll": "ab X\nc Y\n\nd X\n\nef Z\n"}, fields), 1)
    feed = splits.train.take([2, 0]).feed
    assert nested(splits.fields["letters"], feed["letters"]) == [[["e", "f"]], [["a", "b"], ["c"]]]
    assert nested(splits.fields["tags"], feed["tags"]) == [["Z"], ["X", "Y"]]
    assert feed["words"].levels[0] is feed["tags"].levels[0] is feed["letters"].levels[0]


@pytest.mark.parametrize(
    "limits", [{"batch_size": 32}, {"batch_tokens": 6}, {"batch_size": 3, "batch_tokens": 12}]
)
def test_an_epoch_holds_each_example_once(configure, limits):
    train = load_splits(configure({"a.csv": NUMBERED}, REVIEWS), 1).train

    def plan(shuffle):
        return [batch.tolist() for batch in plan_batches(train, shuffle=shuffle, **limits)]

    assert np.concatenate(plan(None)).tolist() == list(range(100)) == sorted(np.concatenate(plan((1, 0))))
    assert plan((1, 0)) == plan((1, 0)) != plan((1, 1)) != plan((2, 1))
    size, tokens = limits.get("batch_size", 100), limits.get("batch_tokens", 1000)
    batches = plan((1, 0))
    for batch, following in pairwise(batches):
        assert len(batch) == 1 or (len(batch) <= size and train.lengths()[batch].sum() <= tokens)
        assert len(batch) == size or train.lengths()[[*batch, following[0]]].sum() > tokens


@pytest.mark.parametrize(("lanes", "bptt"), [(1, 3), (3, 2), (4, 100), (20, 1)])
def test_every_token_of_a_stream_is_a_target_once(configure, lanes, bptt):
    splits = load_splits(
        configure({"a.txt": "a b c\n\nd e f g\nb a\n"}, {"text": "tokens"}, stream=True, valid=0.25), 1
    )
    field = splits.fields["text"]
    assert field.text(splits.valid["text"].rows) == "b a\n"

    def joined(name):
        pieces = [nested(field, batch.feed[name]) for batch in Lanes(splits.train, lanes, bptt)]
        assert all(len(piece) == lanes and 0 < max(map(len, piece)) <= bptt for piece in pieces)
        return " ".join(token for lane in zip(*pieces, strict=True) for piece in lane for token in piece)

    assert joined("text") == "</s> a b c </s> </s> d e f g"
    assert joined("text" + NEXT) == "a b c </s> </s> d e f g </s>"
