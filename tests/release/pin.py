"""Pin a release: python tests/release/pin.py tests/release/<version>

Run it once, in a clone of that release. It trains a small copy of every starter, and keeps the run folders
with their data, predictions and scores. test_releases.py holds every later version to them.
"""

import contextlib
import json
import re
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import lodtrain as lt

CONFIGS = Path(lt.__file__).parent.parent / "configs"
SIZE = re.compile(r"\b(size|hidden_size|embedding_size|num_filters): (\d\d+)")
SHORT = ["train.epochs=2", "train.batch_size=16", "threads=1"]
LINES = {"hourly.csv": 1001, "events.csv": 400, "requests.conll": 400, "motions.ts": 28}


def write_data(folder):
    folder.mkdir()
    for name, text in runpy.run_path(str(CONFIGS / "make_data.py"))["files"]().items():
        if name == "reviews.csv":  # its cells hold line breaks
            text = text[: text.index("\n60,") + 1]
        elif name == "python-help.txt":  # Python's own text is not ours to keep
            text = "".join(f"line {number} holds {number * number} and ends here.\n" for number in range(40))
        else:
            text = "".join(text.splitlines(True)[: LINES.get(name, 41)])
        (folder / name).write_text(text, encoding="utf-8")


def pin(starter):
    """The starter with an eighth of its widths."""
    config, run = Path("configs", starter.name), Path("runs", starter.stem)
    config.write_text(SIZE.sub(lambda it: f"{it[1]}: {max(int(it[2]) // 8, 1)}", starter.read_text()))
    result = lt.train(config, SHORT, run)
    model = lt.load(run, threads=1)
    data = Path("build", re.search(r"train: (\S+\.\w+)", config.read_text())[1])
    shutil.copytree(run, "resumed", dirs_exist_ok=True)
    resumed = lt.train(config, [*SHORT, "train.epochs=3"], "resumed", resume=True)
    last_epoch = json.loads(Path("resumed/metrics.jsonl").read_text().splitlines()[-1])
    shutil.rmtree("resumed")
    return {
        "data": data.name,
        "predictions": model.predict(data)[:4],
        "scores": model.evaluate(data),
        "test": result["test"],
        "resumed": {"steps": resumed["steps"]} | {key: last_epoch[key] for key in ("train_loss", "valid")},
    }


def main():
    target = Path(sys.argv[1]).absolute()
    workplace = Path(tempfile.gettempdir(), "lodtrain-release")  # a run records where its data was
    workplace.mkdir()
    with contextlib.chdir(workplace):
        write_data(Path("build"))
        Path("configs").mkdir()
        lines = (json.dumps({"starter": it.stem} | pin(it)) + "\n" for it in sorted(CONFIGS.glob("*.yaml")))
        Path("expected.jsonl").write_text("".join(lines))
        Path("build").rename("data")
        Path("runs").rename("folders")
    shutil.move(workplace, target)


if __name__ == "__main__":
    main()
