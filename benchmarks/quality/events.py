"""Logs of engines and of tickets: the life that is left, and the event that comes next."""

from datetime import datetime
from itertools import groupby

import numpy as np

from benchmarks.harness import require
from benchmarks.quality.tables import read_rows, write_rows

_LONGEST_LIFE = 125  # cycles; the custom of the field


class RemainingLife:
    """C-MAPSS FD001: the cycles left at each row, scored at each test engine's last."""

    metric, peer_name = "RMSE", "boosting"
    columns = ("unit", "cycle", *(f"sensor{number}" for number in range(24)))

    def __init__(self, folder):
        self.train, self.test = (np.loadtxt(folder / f"{split}_FD001.txt") for split in ("train", "test"))
        ends = dict(self.train[:, :2].tolist())
        self.life = np.minimum([ends[unit] - cycle for unit, cycle in self.train[:, :2]], _LONGEST_LIFE)
        self.true = np.minimum(np.loadtxt(folder / "RUL_FD001.txt"), _LONGEST_LIFE)

    def write(self, folder):
        rows = [(*_cells(row), life) for row, life in zip(self.train, self.life, strict=True)]
        return write_rows(folder / "engines.csv", [*self.columns, "rul"], rows)

    def answers(self, model):
        rows = [dict(zip(self.columns, _cells(row), strict=True)) for row in self.test.tolist()]
        return [record["out"]["values"][-1] for record in model.predict(rows)]

    def score(self, answers):
        return float(np.sqrt(np.mean((np.ravel(answers) - self.true) ** 2)))

    def peer(self):
        require("sklearn")
        from sklearn.ensemble import HistGradientBoostingRegressor

        trees = HistGradientBoostingRegressor(max_iter=150, learning_rate=0.05, early_stopping=False)
        trees.fit(np.concatenate(list(_trends(self.train))), self.life)
        return trees.predict([engine[-1] for engine in _trends(self.test)])


def _cells(row):
    return int(row[0]), int(row[1]), *row[2:]


def _trends(rows):
    """For each engine: its recent mean, and how far that is from an earlier mean and from its first."""
    for unit in np.unique(rows[:, 0]):
        engine = rows[rows[:, 0] == unit, 1:]
        recent, earlier = (
            np.array([engine[max(0, end - width) : end].mean(0) for end in range(1, len(engine) + 1)])
            for width in (10, 30)
        )
        yield np.hstack([recent, recent - earlier, recent - engine[:20].mean(0)])


class NextEvent:
    """The last third of the cases is for testing. The answer after a case's last event is </s>."""

    metric, peer_name = "accuracy", "boosting"
    columns = ("CaseID", "ActivityID", "CompleteTimestamp")

    def __init__(self, folder):
        cases = [list(rows) for _, rows in groupby(read_rows(folder / "helpdesk.csv"), lambda row: row[0])]
        self.cases = cases[: len(cases) * 2 // 3]
        self.train, self.test = _prefixes(self.cases), _prefixes(cases[len(self.cases) :])

    def write(self, folder):
        return write_rows(folder / "events.csv", self.columns, [row for case in self.cases for row in case])

    def answers(self, model):
        rows = [(number, *row[1:]) for number, (past, _) in enumerate(self.test) for row in past]
        records = model.predict([dict(zip(self.columns, row, strict=True)) for row in rows])
        return [record["out"]["label"] for record in records]

    def score(self, answers):
        return float(
            np.mean([answer == event for answer, (_, event) in zip(answers, self.test, strict=True)])
        )

    def peer(self):
        require("sklearn")
        from sklearn.ensemble import HistGradientBoostingClassifier

        trees = HistGradientBoostingClassifier(
            max_iter=60, learning_rate=0.05, max_depth=4, l2_regularization=1, early_stopping=False
        )
        trees.fit([_summary(past) for past, _ in self.train], [event for _, event in self.train])
        return trees.predict([_summary(past) for past, _ in self.test])


def _prefixes(cases):
    return [
        (case[:end], case[end][1] if end < len(case) else "</s>")
        for case in cases
        for end in range(1, len(case) + 1)
    ]


def _summary(past):
    first, before, last = (datetime.fromisoformat(row[2]) for row in (past[0], past[-2:][0], past[-1]))
    recent = [0, 0, *(int(row[1]) for row in past)][-3:]
    spans = [(last - earlier).total_seconds() for earlier in (before, first)]
    return [*recent, len(past), *spans, last.hour, last.weekday()]
