"""One example that is too large for memory does not cost the others their answers."""

import csv
import json

import pytest

import lodtrain as lt
from lodtrain.cli import main
from lodtrain.graph import Runner
from tests.tasks import assert_close, trained, write_jsonl

FIELDS = {"title": {"type": "tokens"}, "text": {"type": "tokens"}, "tags": {"type": "tags"}}
MODEL = {
    "heading": {"type": "embedding", "input": "title", "size": 4},
    "pool": {"type": "sequence_pool", "pool_type": "sum"},
    "embed": {"type": "embedding", "input": "text", "size": 4},
    "out": {"type": "classifier", "input": ["embed", "pool"], "target": "tags"},
}


def example(length):
    return {"title": "t", "text": "a b " * length, "tags": "X Y " * length}


SMALL = [example(1 + n % 3) for n in range(9)]


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("oversized"), SMALL * 3, FIELDS, MODEL, held_out=9, epochs=1)


@pytest.fixture
def batches(monkeypatch):
    """The lengths in each batch that is run. There is memory for only 100 rows."""
    seen, run = [], Runner.__call__

    def limited(runner, feed, *arguments):
        seen.append(feed["text"].levels[0].lengths.tolist())
        if sum(seen[-1]) > 100:
            raise MemoryError
        return run(runner, feed, *arguments)

    monkeypatch.setattr(Runner, "__call__", limited)
    return seen


@pytest.mark.parametrize("length", [60, 2000])
def test_the_others_are_answered(task, batches, length, caplog):
    records = task.model.predict([*SMALL[:4], example(length), *SMALL[4:]], keep=["title"])
    failed = records.pop(4)
    assert_close(records, task.model.predict(SMALL, keep=["title"]))
    assert list(failed) == ["title", "error"]
    assert failed["error"].startswith("records:5: the device has too little memory")
    assert failed["error"] in caplog.text


@pytest.mark.parametrize("size", [None, 4])
def test_a_giant_example_runs_alone_whichever_field_is_long(task, batches, size, tmp_path):
    rows = [*SMALL[:5], example(2000), *SMALL[5:]]
    task.model.predict(rows)
    task.model.evaluate(write_jsonl(tmp_path / "data.jsonl", rows), batch_size=size)
    assert [lengths for lengths in batches if 4000 in lengths] == [[4000]] * 2


def test_scores_leave_it_out_and_say_so(task, batches, tmp_path, caplog):
    file = write_jsonl(tmp_path / "data.jsonl", [*SMALL[:4], example(60), *SMALL[4:]])
    assert_close(task.model.evaluate(file), task.scores | {"unscored": [f"{file}:5"]})
    assert f"{file}:5: the device has too little memory" in caplog.text
    with pytest.raises(lt.UserError, match=r"alone\.jsonl:1: .* too little memory"):
        task.model.evaluate(write_jsonl(tmp_path / "alone.jsonl", [example(60)]))


def test_one_in_valid_does_not_end_a_run(task, batches, tmp_path):
    valid = write_jsonl(tmp_path / "valid.jsonl", [example(60), *SMALL])
    result = lt.train(
        task.folder / "config.yaml", [f"data.valid={valid}", "train.epochs=2"], tmp_path / "run"
    )
    assert result["epochs"] == 2
    assert (tmp_path / "run" / "report.html").exists()


def test_the_commands_print_the_rest_and_then_fail(task, batches, tmp_path, capsys):
    file = write_jsonl(tmp_path / "data.jsonl", [example(60), SMALL[0], example(60), SMALL[0]])

    def printed(name, *options):
        with pytest.raises(SystemExit, match="2"):
            main([name, str(task.folder / "run"), *options])
        output = capsys.readouterr()
        assert f"{file}:3: " in output.err
        return output.out.splitlines()

    assert [list(json.loads(line)) for line in printed("predict", str(file))] == [["error"], ["out"]] * 2
    header, *rows = csv.reader(printed("predict", str(file), "--format", "csv"))
    assert (header, [len(row[0]) for row in rows]) == (["out.tags"], [0, 3, 0, 3])
    assert printed("evaluate", "--data", str(file))[0].startswith("2 example(s)")
