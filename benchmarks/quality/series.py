"""Classes of series, from the UCR archive's .ts files."""

import re

import numpy as np

from benchmarks.harness import require


def cases(path):
    """(values, class) for each series of one channel."""
    rows = (
        line.strip().rsplit(":", 1) for line in path.read_text().splitlines() if re.match(r"[-\d.]", line)
    )
    return [(np.array(values.split(","), float), label) for values, label in rows]


class Series:
    """`stem` is the path of the two files, up to _TRAIN.ts and _TEST.ts."""

    metric, peer_name = "accuracy", "MiniRocket"

    def __init__(self, stem):
        self.files = [stem.with_name(f"{stem.name}_{split}.ts") for split in ("TRAIN", "TEST")]
        self.train, self.test = map(cases, self.files)

    def write(self, folder):
        """A copy, so that init does not find the test file beside it."""
        (folder / "series.ts").write_bytes(self.files[0].read_bytes())
        return folder / "series.ts"

    def answers(self, model):
        return [record["out"]["label"] for record in model.predict(self.files[1])]

    def score(self, answers):
        return float(
            np.mean([answer == label for answer, (_, label) in zip(answers, self.test, strict=True)])
        )

    def peer(self):
        require("numba", "sklearn", "sktime")
        from sklearn.linear_model import RidgeClassifierCV
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
        from sktime.transformations.panel.rocket import MiniRocket

        longest = max(len(values) for values, _ in self.train + self.test)
        train, test = (
            np.array([[np.pad(values, (0, longest - len(values)))] for values, _ in split], "float32")
            for split in (self.train, self.test)
        )
        rocket = MiniRocket(random_state=0).fit(train)
        ridge = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(-3, 3, 10)))
        ridge.fit(rocket.transform(train), [label for _, label in self.train])
        return ridge.predict(rocket.transform(test)).tolist()
