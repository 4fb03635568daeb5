"""What init writes for series with one class or number each."""

import math

import pytest

import lodtrain as lt


def wave(n, steps):
    return [f"{math.sin(step / (2 + n % 2) + n):.2f}" for step in range(steps)]


def in_cells(count, steps):
    return "x,label\n" + "".join(f'"{",".join(wave(n, steps))}",{"ab"[n % 2]}\n' for n in range(count))


def in_rows(count, steps):
    rows = (f"s{n},{t},{x},{'ab'[n % 2]}\n" for n in range(count) for t, x in enumerate(wave(n, steps)))
    return "id,t,x,label\n" + "".join(rows)


def as_ts(count, steps):
    rows = (f"{','.join(wave(n, steps))}:{','.join(wave(n + 1, steps))}:{n / 7}\n" for n in range(count))
    return "@targetLabel true\n@data\n" + "".join(rows)


def as_ucr(count, steps):
    return "".join("\t".join([str(1 + n % 2), *wave(n, steps)]) + "\n" for n in range(count))


def strides(config):
    return [layer.filter_stride for layer in config.model.values() if layer.type_name == "sequence_conv"]


FILES = {"cells.csv": in_cells, "rows.csv": in_rows, "a.ts": as_ts, "ucr.tsv": as_ucr}


@pytest.mark.parametrize("name", FILES)
def test_a_few_long_series_get_the_shortcut_all_examples_and_fewer_steps(start, name):
    config = start({name: FILES[name](12, 200)})
    assert config.data.fields[config.model["out"].shortcut.input].type_name == "series"
    assert config.data.valid is None and strides(config) == [4, 2]


def test_many_short_series_keep_valid_and_their_steps(start):
    config = start({"a.csv": in_cells(1000, 6)})
    assert config.model["out"].shortcut and config.data.valid and not strides(config)


def test_valid_stays_where_the_network_sees_more_than_the_shortcut(start):
    rows = (f'"{" ".join(wave(n, 5))}","{" ".join(wave(n, 12))}",{"ab"[n % 2]}\n' for n in range(40))
    config = start({"a.csv": "brief,long,label\n" + "".join(rows)})
    assert config.model["out"].shortcut.input == "long" and config.data.valid


@pytest.mark.slow
def test_the_network_alone_learns_long_series(start, tmp_path):
    start({"a.csv": in_cells(60, 1000)})
    overrides = ["model.out.shortcut=null", "data.valid=0.3", "device=cpu"]
    lt.train("c.yaml", overrides, tmp_path / "run")
    assert lt.load(tmp_path / "run").evaluate("a.csv")["metrics"]["out"]["accuracy"] > 0.95
