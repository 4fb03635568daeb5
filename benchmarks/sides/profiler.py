"""Times a compiled plan's instructions, by running each as a program of its own in the same arena."""

import time
from collections import Counter
from unittest import mock

from benchmarks.sides import ours
from lodtrain.backends import native
from lodtrain.inference import predictor

configure = ours.configure
_CALL = "binding the arguments"


class TimedBuild:
    """Stands in for a build of the kernels. `inside` also counts what the timing itself costs."""

    def __init__(self, build):
        self.spent, self.inside = Counter(), 0.0
        self._build, self._names = build, build.kernel_names()

    def __getattr__(self, name):
        return getattr(self._build, name)

    def keep(self, program):
        storages, instructions = program
        parts = [(self._names[own[0]], self._build.keep((storages, [own]))) for own in instructions]
        return self._build.keep((storages, [])), parts

    def call(self, context, instruction):
        self._timed(self._names[instruction[0]], self._build.call, context, instruction)

    def run(self, context, program, inputs):
        """Each part binds all the arguments again, so the time of an empty program is taken off."""
        (empty, parts), started, inside = program, time.perf_counter(), self.inside
        needed, _ = self._timed(_CALL, self._build.run, context, empty, inputs)
        _, binding = self._timed(None, self._build.run, context, empty, inputs)
        if needed <= len(inputs[0]):
            for name, part in parts:
                self._timed(name, self._build.run, context, part, inputs)
                self.spent[name] -= binding
        self.inside = inside + time.perf_counter() - started
        return needed

    def _timed(self, name, function, *arguments):
        started = time.perf_counter()
        result = function(*arguments)
        seconds = time.perf_counter() - started
        self.spent[name] += seconds
        self.inside += seconds
        return result, seconds


def shares(function, seconds, **arguments):
    """Each kernel's share of the time of a step of ours.py, largest first."""
    builds = {name: TimedBuild(build) for name, build in native.builds().items()}
    # In turn, or a kernel's time would include its wait for the GIL.
    predictor.overlapped = lambda jobs: (job() for job in jobs)
    with mock.patch.object(native, "builds", lambda: builds):
        step = getattr(ours, function)(**arguments)
    for _ in range(3):
        step()
    for build in builds.values():
        build.spent, build.inside = Counter(), 0.0
    started = time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        step()
    spent = sum((build.spent for build in builds.values()), Counter())
    del spent[None]
    spent["Python and NumPy"] = elapsed - sum(build.inside for build in builds.values())
    total = spent.total()
    return {name: part / total for name, part in spent.most_common() if part > total / 200}
