"""The one place that chooses a task and its target, from the evidence that each task gives."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from lodtrain.advice.init.columns import Kind, Profile
from lodtrain.advice.init.sample import Sample, listing
from lodtrain.advice.init.tasks import TASKS, Evidence, Strength, Task
from lodtrain.advice.init.tasks.base import unfit
from lodtrain.errors import UserError


class Candidate(NamedTuple):
    task: Task
    evidence: Evidence

    @property
    def fits(self) -> bool:
        flags = self.task.sample.flags
        return self.evidence.strength >= (
            Strength.ON_REQUEST if flags.task or flags.horizon else Strength.WEAK
        )

    @property
    def flags(self) -> str:
        return f"--task {self.task.name} --target {shlex.quote(str(self.task.target.column))}"


def choose_task(sample: Sample) -> tuple[Task, list[str]]:
    """The best candidate that the flags allow, and remarks on why, and on what else is plausible."""
    flags = sample.flags
    tasks = [task(sample, target) for target in _targets(sample) for task in TASKS]
    candidates = sorted((Candidate(task, _evidence(task)) for task in tasks), key=_rank, reverse=True)
    allowed = [candidate for candidate in candidates if flags.task in (None, candidate.task.name)]
    fitting = [candidate for candidate in allowed if candidate.fits]
    if not fitting:
        raise UserError(_refusal(sample, allowed, candidates), sample.files.train)
    best, *others = fitting
    return best.task, [f"Evidence: {best.evidence.reason}.", *_alternatives(sample, best, others)]


def _targets(sample: Sample) -> list[Profile]:
    """The columns that might be the target."""
    if sample.target or len(sample.columns) == 1:
        return [sample.target or sample.columns[0]]
    possible = [column for column in sample.free_columns if _could_be_target(column, sample)]
    return possible or sample.columns[-1:]  # so that the refusal has a column to speak of


def _could_be_target(column: Profile, sample: Sample) -> bool:
    if column.kind is Kind.ID:  # such as the items of a session
        return bool(sample.layout.ids) and column.repeats
    is_calendar = column.is_named_calendar and column.kind is Kind.NUMBER and column is not sample.columns[-1]
    return not is_calendar and column.kind not in (Kind.TIME, Kind.CONSTANT, Kind.NESTED)


def _evidence(task: Task) -> Evidence:
    """A task that would ignore a flag does not fit."""
    flags = task.sample.flags
    if flags.horizon and not task.takes_horizon:
        return unfit("--horizon is only for a forecast")
    if flags.time and not task.layout.ids and not task.takes_time_alone:
        return unfit("--time orders the rows of a sequence, and no --id groups them")
    return task.evidence()


def _rank(candidate: Candidate) -> tuple[bool, bool, bool, Strength, int]:
    """A target's name counts before the evidence. Of equals, the last column wins."""
    target, strength = candidate.task.target, candidate.evidence.strength
    is_filled = not target.is_mostly_empty or target in candidate.task.sample.constants
    position = candidate.task.sample.columns.index(target)
    return candidate.fits, _is_named(target, candidate.task.sample), is_filled, strength, position


def _is_named(target: Profile, sample: Sample) -> bool:
    """After an x, and with more columns to come, y is a coordinate."""
    is_inside = target.name == "y" and target is not sample.columns[-1]
    return target.is_named_target and not (is_inside and any(column.name == "x" for column in sample.columns))


def _alternatives(sample: Sample, best: Candidate, others: Sequence[Candidate]) -> list[str]:
    target = best.task.target
    remarks = [
        f"Also plausible: --task {other.task.name}, as {other.evidence.reason}."
        for other in others
        if other.task.target is target
    ]
    if sample.target or len(sample.columns) == 1:
        return remarks
    # Of each other column, only its best candidate.
    rivals = {other.task.target: other for other in reversed(others) if other.task.target is not target}
    named = [
        f"{other.task.target} ({other.task.name})"
        for other in others
        if other is rivals.get(other.task.target)
    ]
    if _is_named(target, sample) and not named:
        return remarks
    guess = "by its name" if _is_named(target, sample) else "a guess"
    advice = f"--target could name {listing(named)}" if named else "--target names another"
    return [*remarks, f"The target is {target}, {guess}; {advice}."]


def _refusal(sample: Sample, allowed: Sequence[Candidate], candidates: Sequence[Candidate]) -> str:
    """What was seen, why the likeliest target suits no task, and the flags that would give a config."""
    flags = sample.flags
    asked = f"--task {flags.task} does not fit" if flags.task else "no task fits"
    lines = [f"{asked}. {sample.summary()}"]
    tasks_by_reason: dict[str, list[str]] = {}
    for task, evidence in allowed:
        if task.target is allowed[0].task.target:
            tasks_by_reason.setdefault(evidence.reason, []).append(task.name)
    lines += [f"  {', '.join(names)}: {reason}" for reason, names in tasks_by_reason.items()]
    possible = [candidate.flags for candidate in candidates if candidate.evidence.strength]
    advice = f"These would fit: {'; '.join(possible[:3])}. Or say" if possible else "Say"
    return "\n".join([*lines, f"{advice} what the columns are, with --target, --id and --time."])
