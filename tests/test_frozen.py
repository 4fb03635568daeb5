from dataclasses import FrozenInstanceError, field, replace

import pytest

from lodtrain.frozen import Frozen


class Pair(Frozen):
    first: int
    second: list = field(default_factory=list)


def test_it_behaves_as_a_frozen_dataclass():
    pair = Pair(1)
    assert repr(replace(pair, second=[2])) == "Pair(first=1, second=[2])"
    assert pair.second == [] and pair.second is not Pair(1).second
    with pytest.raises(FrozenInstanceError):
        pair.first = 2


@pytest.mark.parametrize(
    ("values", "named"), [((), {}), ((1, [], 3), {}), ((1,), {"first": 1}), ((1,), {"third": 1})]
)
def test_wrong_arguments_are_refused(values, named):
    with pytest.raises(TypeError, match="Pair"):
        Pair(*values, **named)
