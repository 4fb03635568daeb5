import pytest

from lodtrain.errors import UserError
from tests.data.helpers import read


def test_an_id_written_once_holds_for_the_rows_below(configure, caplog):
    caplog.set_level("INFO")
    table = "doc,part,word\nd,1,a\n,,b\n,2,c\ne,1,d\n,,e\n"
    found = read(configure({"a.csv": table}, {"word": "tokens"}, group_by=["doc", "part"]))
    assert found == {"word": [["a", "b"], ["c"], ["d", "e"]]}
    assert len(caplog.messages) == 1
    assert "a.csv:3: 'doc' is empty, so such a row continues the group above" in caplog.text


@pytest.mark.parametrize(
    ("rows", "line"), [(",a\n1,b\n", 2), ("1,a\n1,b\n,c\n", 4), ("1,a\n,b\n2,c\n1,d\n", 3)]
)
def test_an_id_that_is_simply_missing_is_refused(configure, rows, line):
    with pytest.raises(UserError, match=f"a.csv:{line}: .* no place in a series"):
        read(configure({"a.csv": "id,word\n" + rows}, {"word": "tokens"}, group_by="id"))


def order(configure, times):
    """The positions of the rows, once they are sorted by these times."""
    table = "id,time,n\n" + "".join(f"u,{time},{n}\n" for n, time in enumerate(times))
    (found,) = read(configure({"a.csv": table}, {"n": "tokens"}, group_by="id", order_by="time"))["n"]
    return "".join(found)


CLOCKS = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]


@pytest.mark.parametrize("day", ["2023-10-29 ", "2023-10-29T", "29.10.2023 ", "7 Apr 2024 "])
def test_rows_keep_their_order_where_the_clock_steps_back(configure, caplog, day):
    times = [day + clock for clock in CLOCKS]
    assert order(configure, times) == "012345"
    assert "a.csv:5: 'time' steps back here" in caplog.text
    assert order(configure, times[::-1]) == "543210"


def test_on_another_day_such_rows_are_sorted(configure, caplog):
    assert order(configure, [f"2023-07-05 {clock}" for clock in CLOCKS]) == "013245"
    assert not caplog.messages


@pytest.mark.parametrize(
    ("summer", "winter"), [(" CEST", " CET"), (" EDT", " EST"), (" +0200", " +0100"), (" GMT-4", " GMT-5")]
)
def test_a_zone_tells_the_repeated_hour_apart(configure, caplog, summer, winter):
    clocks = ["02:00" + winter, "02:30" + summer, "02:30" + winter, "02:00" + summer]
    assert order(configure, [f"29.10.2023 {clock}" for clock in clocks]) == "3102"
    assert not caplog.messages


def test_an_unknown_zone_is_named(configure):
    with pytest.raises(UserError, match=r"a.csv:2: column 'time': the time zone 'XYZ' is unknown"):
        order(configure, ["2023-10-29 02:00 XYZ"])
