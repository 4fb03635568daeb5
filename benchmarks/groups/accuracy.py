"""What the lower precisions lose of the test score, as the mean of three seeds."""

import statistics

from benchmarks import workloads
from benchmarks.harness import Side
from benchmarks.table import Figure, Row

METRICS = {"sst2": "accuracy", "chunk": "span_f1"}
SEEDS = (1, 2, 3)
MOST_LOST = 0.3  # points


def rows(bench):
    for name in METRICS:
        yield from bench.measure(f"{name}, test score", _scores, name)


def _scores(bench, title, name):
    """bfloat16 is that of training. int8 scores the models that float32 trained."""
    scores = {"float32": [], "bfloat16": [], "int8": []}
    for seed in SEEDS:
        for trained, loaded in (("float32", "float32"), ("float32", "int8"), ("bfloat16", "float32")):
            job = workloads.job(bench, name, f"seed={seed}", f"train.precision={trained}")
            side = Side("ours.test_metrics", model=bench.trained(job, steps=None), precision=loaded)
            scores[trained if loaded == "float32" else loaded].append(100 * bench.call(side)[METRICS[name]])
    exact = statistics.mean(scores.pop("float32"))
    for precision, own in scores.items():
        lost = exact - statistics.mean(own)
        yield Row(
            f"{title} with {precision}: {statistics.mean(own):.2f}, beside {exact:.2f} in float32",
            "points lost",
            Figure(lost),
            target=f"≤ {MOST_LOST}",
            met=lost <= MOST_LOST,
        )
