"""Forecasts of one dated series, and of many at different scales."""

from datetime import datetime, timedelta

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.harness import require
from benchmarks.quality.tables import read_rows, write_rows

_WEEK, _GIVEN = 168, 1000  # hours


def bike(folder):
    rows = read_rows(folder / "hour.csv")
    times = (datetime.strptime(row[1], "%m/%d/%y") + timedelta(hours=int(row[5])) for row in rows)
    return Hourly({time: float(row[-1]) for time, row in zip(times, rows, strict=True)})


def ett(folder):
    return Hourly({datetime.fromisoformat(row[0]): float(row[-1]) for row in read_rows(folder / "ETTh2.csv")})


class Hourly:
    """The last fifth is forecast a day ahead, from every 25th hour. An hour without a reading counts 0."""

    metric, horizon = "MAE", 24

    def __init__(self, readings):
        first = min(readings)
        hours = int((max(readings) - first) / timedelta(hours=1)) + 1
        self.times = [first + timedelta(hours=hour) for hour in range(hours)]
        self.values = np.array([readings.get(time, 0.0) for time in self.times])
        self.cut = hours * 4 // 5
        self.origins = np.arange(self.cut, hours - self.horizon, 25)
        self.coverages = []  # of each model that has answered

    def _rows(self, start, end):
        return [(str(self.times[at]), float(self.values[at])) for at in range(start, end)]

    def write(self, folder):
        return write_rows(folder / "hourly.csv", ["time", "y"], self._rows(0, self.cut))

    def answers(self, model):
        pasts = (self._rows(origin - _GIVEN, origin) for origin in self.origins)
        forecasts = [model.predict([{"time": time, "y": y} for time, y in past])[0]["out"] for past in pasts]
        low, high = (np.array([own["quantiles"][level] for own in forecasts]) for level in ("0.1", "0.9"))
        self.coverages.append(float(np.mean((low <= self._truth) & (self._truth <= high))))
        return [forecast["values"] for forecast in forecasts]

    @property
    def _truth(self):
        return self.values[self.origins[:, None] + np.arange(self.horizon)]

    def score(self, answers):
        return float(np.abs(np.reshape(answers, self._truth.shape) - self._truth).mean())

    def peer(self):
        """The better of two on test, which flatters it."""
        require("sklearn")
        train = np.arange(_WEEK, self.cut - self.horizon)
        tried = {"ridge on lags": self._ridge(train), "boosting": self._boosting(train[::5])}
        self.peer_name = min(tried, key=lambda name: self.score(tried[name]))
        return tried[self.peer_name]

    def _ridge(self, train):
        from sklearn.linear_model import Ridge

        y = self.values

        def changes(origins, steps):
            return y[origins[:, None] + steps] - y[origins - 1, None]

        lags = np.arange(-_WEEK, 0)
        ridge = Ridge(10).fit(changes(train, lags), changes(train, np.arange(self.horizon)))
        return ridge.predict(changes(self.origins, lags)) + y[self.origins - 1, None]

    def _boosting(self, train):
        from sklearn.ensemble import HistGradientBoostingRegressor

        y, ahead = self.values, np.arange(self.horizon)
        calendar = np.array([(time.hour, time.weekday()) for time in self.times])

        def steps(origins):
            at, last = (origins[:, None] + ahead).ravel(), np.repeat(origins - 1, self.horizon)
            seasons = [y[at - lag] for lag in (24, 48, _WEEK)]
            return np.column_stack([at - last, calendar[at], *seasons, y[last], y[last] - y[last - _WEEK]])

        trees = HistGradientBoostingRegressor(loss="absolute_error", max_iter=150, early_stopping=False)
        return trees.fit(steps(train), y[train[:, None] + ahead].ravel()).predict(steps(self.origins))


class Related:
    """The hourly series of the M4 competition, in long form."""

    metric, peer_name = "sMAPE", "ridge on lags"

    def __init__(self, folder):
        train, test = (read_rows(folder / f"Hourly-{split}.csv") for split in ("train", "test"))
        self.train = {name: np.array([float(cell) for cell in cells if cell]) for name, *cells in train}
        self.test = np.array([cells for _, *cells in test], float)

    def write(self, folder):
        rows = [(name, step, y) for name, values in self.train.items() for step, y in enumerate(values)]
        self.path = write_rows(folder / "related.csv", ["id", "t", "y"], rows)
        return self.path

    def answers(self, model):
        forecasts = {record["id"]: record["out"]["values"] for record in model.predict(self.path)}
        return [forecasts[name] for name in self.train]

    def score(self, answers):
        guess = np.reshape(answers, self.test.shape)
        return float((200 * np.abs(guess - self.test) / (np.abs(guess) + np.abs(self.test))).mean())

    def peer(self):
        require("sklearn")
        from sklearn.linear_model import Ridge

        logs, steps = [np.log(values) for values in self.train.values()], _WEEK + self.test.shape[1]
        windows = np.concatenate([sliding_window_view(values, steps)[::5] for values in logs])
        windows, ends = windows - windows[:, _WEEK - 1, None], np.array([values[-_WEEK:] for values in logs])
        ridge = Ridge(1).fit(windows[:, :_WEEK], windows[:, _WEEK:])
        return np.exp(ridge.predict(ends - ends[:, -1:]) + ends[:, -1:])
