"""What both the release and today's lodtrain can run. In this module's own process, it is the release."""

import sys
from pathlib import Path

from benchmarks import workloads
from benchmarks.harness import Unavailable


def open_tree(tree):
    sys.path.insert(0, str(tree / "installed"))
    from lodtrain import backends

    assert Path(backends.__file__).is_relative_to(tree)
    if "native" not in str(backends.select("cpu")):
        raise Unavailable(f"the release's kernels did not compile. Mend the compiler, and delete {tree}")


def train(job, output):
    import lodtrain as lt

    lt.train(job[0], job[1:], output)


def job(job):
    from lodtrain.training import Trainer

    trainer = Trainer(*workloads.load(job))

    def step():
        before = trainer.tokens
        trainer.step()
        return trainer.tokens - before

    return step


def scoring(model, data, threads):
    import lodtrain as lt

    loaded = lt.load(model, "cpu", threads)
    return lambda: loaded.evaluate(data)["examples"]
