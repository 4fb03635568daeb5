from collections import Counter

import pytest

from lodtrain.data import load_splits
from lodtrain.errors import UserError
from tests.data.helpers import RAW_SERIES, REVIEWS, contents


def folds(configure, files, fields, count, **options):
    configs = (
        configure(files, fields, valid={"fold": fold, "of": count}, **options) for fold in range(count)
    )
    return [load_splits(config, 1) for config in configs]


def test_each_example_is_in_one_fold_with_its_copies_and_classes_are_in_proportion(configure):
    rows = [f"w{n},{'rare' if n % 10 == 0 else 'usual'}\n" for n in range(50)]
    files = {"a.csv": "text,topic\n" + "".join(rows + rows[1:6])}
    splits = folds(configure, files, REVIEWS, 5)
    lines = [[split.valid.where(example).line for example in range(len(split.valid))] for split in splits]
    assert sorted(line for fold in lines for line in fold) == list(range(2, 57))
    assert all((3 in fold) == (52 in fold) for fold in lines)
    assert [Counter(contents(split.valid)["topic"]) for split in splits] == [{"usual": 10, "rare": 1}] * 5


def test_folds_leave_test_alone(configure):
    files = {"a.csv": "text,topic\n" + "".join(f"w{n},a\n" for n in range(20))}
    splits = folds(configure, files, REVIEWS, 3, test=0.25)
    tests, valids = (
        [{own.where(n) for n in range(len(own))} for own in parts]
        for parts in zip(*((s.test, s.valid) for s in splits), strict=True)
    )
    assert tests[0] == tests[1] == tests[2] and len(set.union(tests[0], *valids)) == 20 == 5 + sum(
        map(len, valids)
    )


def test_a_forecasts_folds_roll_forward(configure):
    fields = {"x": RAW_SERIES, "y": RAW_SERIES | {"column": "x", "future": True}}
    files = {"a.csv": "x\n" + "".join(f"{n}\n" for n in range(14))}
    splits = folds(configure, files, fields, 3, window={"length": 2, "horizon": 1}, test={"last": 2})
    assert [contents(split.valid)["y"] for split in splits] == [[[6], [7]], [[8], [9]], [[10], [11]]]
    assert [contents(split.train)["y"][-1] for split in splits] == [[5], [7], [9]]


def test_the_windows_of_a_group_stay_together(configure):
    files = {"a.csv": "u,x,c\n" + "".join(f"{n // 4},{n},a\n" for n in range(16))}
    splits = folds(configure, files, {"x": "series", "c": "label"}, 2, group_by="u", window={"length": 2})
    first, second = (set(split.valid.backtest.ids()) for split in splits)
    assert len(first) == len(second) == 2 and first == set(splits[1].train.backtest.ids())


@pytest.mark.parametrize(
    ("valid", "message"), [({"fold": 3, "of": 3}, "the last is 2"), ({"fold": 0, "of": 3}, "too few for 3")]
)
def test_impossible_folds_are_refused(configure, valid, message):
    with pytest.raises(UserError, match=message):
        load_splits(configure({"a.csv": "text,topic\na,x\nb,y\n"}, REVIEWS, valid=valid), 1)
