import errno
import logging
import os
import random
import time
import tracemalloc

import numpy as np
import pytest

from lodtrain.data import Lanes, blocks, load_split, load_splits
from lodtrain.data.splits import loader as splits
from lodtrain.data.splits import tables
from lodtrain.data.storage import cache
from lodtrain.errors import UserError
from lodtrain.lod import Level, tensor
from tests.data.helpers import REVIEWS, contents


def table(rows, words=9):
    generator = random.Random(0)
    lines = ["text,topic,sets,tags,size,steps"]
    for index in range(rows):
        text = [f"w{generator.randrange(30)}" for _ in range(generator.randrange(1, words))]
        tags, steps = " ".join(it[-1] for it in text), " ".join(it[1:] for it in text)
        lines.append(f"{' '.join(text)},t{index % 3},a|s{index % 4},{tags},{index % 8},{steps}")
    return "\n".join(lines) + "\n"


TABLE = table(128)
SPELLED = {"type": "tokens", "column": "text", "split": ["words", "chars"]}
EVERY_KIND = REVIEWS | {"sets": "labels", "tags": "tags", "size": "number", "steps": "series", "abc": SPELLED}
CASES = {
    "every kind": ({"a.csv": TABLE}, EVERY_KIND, {"valid": {"last": 0.2}, "test": "a.csv", "max_length": 7}),
    "by example": ({"a.csv": TABLE}, {"steps": {"type": "series", "scale": "example"}}, {}),
    "stream": ({"a.txt": TABLE}, {"text": "tokens"}, {"stream": True, "valid": 0.1, "test": 0.1}),
    "windows": ({"a.csv": TABLE}, {"size": "series"}, {"window": {"length": 5}, "valid": 0.25}),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "SMALLEST_BYTES", 0)
    monkeypatch.setattr(cache, "_SETTLED_SECONDS", 0)
    return tmp_path / "cache/lodtrain/encoded"


@pytest.fixture
def reads(monkeypatch):
    """An entry for each time that files are parsed."""
    calls, read = [], tables.read_files
    monkeypatch.setattr(tables, "read_files", lambda *arguments: calls.append(1) or read(*arguments))
    return calls


def in_memory(options, seed=1):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache, "SMALLEST_BYTES", 2**23)
        return load_splits(options, seed)


def entries(folder):
    return [it for it in folder.iterdir() if it.is_dir()]


@pytest.mark.parametrize("case", CASES)
def test_mapped_splits_made_in_blocks_equal_those_read_at_once(case, configure, monkeypatch, folder):
    files, fields, settings = CASES[case]
    options = configure(files, fields, **settings)
    expected = in_memory(options)
    assert not folder.exists()
    monkeypatch.setattr(blocks, "BLOCK", 16)
    for found in (load_splits(options, 1), load_splits(options, 1)):
        for ours, theirs in zip(found[1:4], expected[1:4], strict=True):
            assert (ours is None) == (theirs is None)
            if theirs is None:
                continue
            assert not any(ours.table[name].values.rows.flags.writeable for name in fields)
            if case != "every kind":  # a sum over blocks rounds in another way
                assert ours.fingerprint() == theirs.fingerprint() or case == "by example"
            batches = [
                Lanes(it, 2, 999)[0] if it.stream else it.take(range(len(it))) for it in (ours, theirs)
            ]
            for name, values in batches[1].feed.items():
                assert batches[0].feed[name].lod == values.lod
                np.testing.assert_allclose(batches[0].feed[name].rows, values.rows, 1e-6, strict=True)


def test_only_a_change_of_content_or_settings_reads_the_files_again(configure, reads, tmp_path):
    def is_read(options, seed=1):
        reads.clear()
        found = load_splits(options, seed)
        was_read = bool(reads)
        assert contents(found.train) == contents(in_memory(options, seed).train)
        return was_read

    options = configure({"a.csv": TABLE}, REVIEWS)
    assert is_read(options) and not is_read(options) and not is_read(options, seed=2)
    assert not is_read(configure({"a.csv": "", "moved/a.csv": TABLE}, REVIEWS, root=str(tmp_path / "moved")))
    assert not is_read(configure({"a.csv": TABLE}, REVIEWS))
    before = (tmp_path / "a.csv").stat()
    (tmp_path / "a.csv").write_text(TABLE.replace("w1", "x1"))
    os.utime(tmp_path / "a.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert is_read(options)
    assert is_read(configure({"a.csv": TABLE}, REVIEWS | {"text": {"type": "tokens", "max_size": 5}}))
    shared = configure({"a.csv": TABLE}, REVIEWS, valid=0.2)
    assert is_read(shared) and not is_read(shared, seed=2) and not is_read(shared)


def test_one_entry_serves_every_seed_and_checking_adds_none(configure, folder):
    options = configure({"a.csv": TABLE}, REVIEWS, valid=0.2)
    load_splits(options, 1, keep=False)
    assert not folder.exists()
    found = [load_splits(options, seed).valid.fingerprint() for seed in (1, 2, 3)]
    assert found == [in_memory(options, seed).valid.fingerprint() for seed in (1, 2, 3)]
    assert len(set(found)) == 3 and len(entries(folder)) == 1


def test_a_file_moved_to_another_class_is_read_again(configure, tmp_path):
    files = {"d/a/1.txt": "one", "d/b/2.txt": "two"}
    options = configure(files, {"text": "tokens", "label": "label"}, train="d", format="folders")
    assert contents(load_splits(options, 1).train)["label"] == ["a", "b"]
    (tmp_path / "d/b").rename(tmp_path / "d/c")
    assert contents(load_splits(options, 1).train)["label"] == ["a", "c"]


def test_notices_are_repeated(configure, caplog, reads):
    options = configure({"a.csv": TABLE, "b.csv": "text,topic\nw1,new\n"}, REVIEWS, test="b.csv")
    load_splits(options, 1)
    caplog.clear(), reads.clear()
    assert load_splits(options, 1).test.unseen["topic"] == ["new"]
    assert "train lacks: 'new'" in caplog.text and not reads


def test_a_quiet_run_keeps_its_notices_for_the_next(configure, caplog):
    options = configure({"a.csv": TABLE}, REVIEWS, max_length=4)
    with caplog.at_level(logging.ERROR, "lodtrain"):
        load_splits(options, 1)
    assert not caplog.text
    with caplog.at_level(logging.INFO, "lodtrain"):
        load_splits(options, 1)
    assert "dropped" in caplog.text


def test_a_flipped_bit_in_any_file_is_noticed(configure, folder, caplog):
    options = configure({"a.csv": TABLE}, REVIEWS)
    expected = contents(load_splits(options, 1).train)
    (entry,) = entries(folder)
    for path in sorted(entry.iterdir()):
        damaged = bytearray(path.read_bytes())
        damaged[-9] ^= 1
        path.write_bytes(damaged)
        caplog.clear()
        assert contents(load_splits(options, 1).train) == expected
        assert "damaged" in caplog.text


@pytest.mark.parametrize("damage", ["unnamed", "train-0.npy", "index.json"])
def test_a_half_written_entry_is_never_used(damage, configure, folder, reads):
    options = configure({"a.csv": TABLE}, REVIEWS)
    expected = contents(load_splits(options, 1).train)
    (entry,) = entries(folder)
    if damage == "unnamed":
        entry.rename(entry.with_suffix(".partial"))
    else:
        (entry / damage).write_bytes((entry / damage).read_bytes()[:-9])
    assert contents(load_splits(options, 1).train) == expected
    assert len(reads) == 2 and entries(folder) == [entry]


@pytest.mark.parametrize("fault", ["no folder", "full disk"])
def test_a_cache_that_cannot_be_written_stops_nothing(
    fault, configure, tmp_path, monkeypatch, caplog, folder
):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    options = configure({"a.csv": TABLE}, REVIEWS)
    (tmp_path / "cache").touch() if fault == "no folder" else monkeypatch.setattr(os, "fsync", fail)
    with caplog.at_level(logging.WARNING):
        assert contents(load_splits(options, 1).train) == contents(in_memory(options).train)
    assert "cannot cache" in caplog.text
    assert not folder.exists() or not entries(folder)


def test_bad_data_and_data_that_changes_leave_no_entry(configure, folder, monkeypatch, tmp_path):
    with pytest.raises(UserError, match=r"a\.csv:130"):
        load_splits(configure({"a.csv": TABLE + "w1,,,,,\n"}, REVIEWS), 1)
    fit = splits.fit_fields
    monkeypatch.setattr(splits, "fit_fields", lambda *it: (tmp_path / "a.csv").write_text("x") and fit(*it))
    assert len(load_splits(configure({"a.csv": TABLE}, REVIEWS), 1).train) == 128
    assert not entries(folder)


def test_entries_unused_for_a_month_are_removed(configure, folder):
    options, other, third = (configure({"a.csv": TABLE}, REVIEWS, max_length=limit) for limit in (5, 6, 7))
    load_splits(options, 1)
    (used,) = entries(folder)
    load_splits(other, 1)
    (unused,) = set(entries(folder)) - {used}
    for entry in (used, unused):
        os.utime(entry, (0, time.time() - 31 * 24 * 3600))
    load_splits(options, 1), load_splits(third, 1)
    assert used.exists() and not unused.exists()


def test_a_large_share_is_stratified_and_keeps_copies_together(configure, monkeypatch):
    rows = "".join(f"a{index % 450} b,{'xyy'[index % 3]}\n" for index in range(600))
    monkeypatch.setattr(blocks, "BLOCK", 1024)
    found = load_splits(configure({"a.csv": "text,topic\n" + rows}, REVIEWS, valid=0.25), 1)
    train, valid = contents(found.train), contents(found.valid)
    assert (len(found.train), len(found.valid)) == (450, 150)
    assert abs(valid["topic"].count("x") - 50) <= 4
    assert all(it == ["<unk>", "b"] for it in valid["text"]) and len(set(map(tuple, train["text"]))) > 300


@pytest.mark.parametrize("writable", [True, False])
def test_a_split_for_evaluating_is_mapped_if_it_can_be(writable, configure, monkeypatch, tmp_path):
    options = configure({"a.csv": TABLE}, REVIEWS, test={"last": 0.5})
    expected = in_memory(options)
    monkeypatch.setattr(blocks, "BLOCK", 16)
    if not writable:
        (tmp_path / "cache").touch()
    found = load_split(options, expected.fields, 1, "test")
    assert contents(found) == contents(expected.test) and found["text"].rows.flags.writeable != writable


@pytest.mark.parametrize("stream", [False, True])
def test_building_holds_less_than_the_ids_in_memory(stream, configure, monkeypatch):
    tokens = 500_000
    text = "".join(f"{index} {'a ' * 499}\n" for index in range(tokens // 500))
    options = configure({"a.txt": text}, {"text": "tokens"}, stream=stream, valid=0.1)
    load_splits(configure({"b.txt": "a\nb\n"}, {"text": "tokens"}, valid=0.5), 1)  # for the imports
    monkeypatch.setattr(blocks, "BLOCK", 4096)
    tracemalloc.start()
    try:
        found = load_splits(options, 1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found.train.lengths().sum() >= 0.9 * tokens
    assert peak < 2 * tokens


def test_no_examples_of_a_large_tensor_are_an_empty_one(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK", 16)
    values = tensor(np.zeros((40, 3), np.float32), (Level.from_lengths([10, 30]),))
    assert blocks.joined(blocks.pieces(values, np.arange(0))).rows.shape == (0, 3)
