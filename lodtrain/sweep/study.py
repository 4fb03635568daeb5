"""The trials so far, in Optuna's journal. Several processes, on several machines, may share one.

Whoever runs a trial holds that trial's lock, which the system frees if the process dies. So a running trial
whose lock is free has lost its owner, and the next to ask takes it over.
"""

from __future__ import annotations

import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, final

import optuna
from filelock import FileLock, Timeout
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from lodtrain.config import differences
from lodtrain.errors import UserError
from lodtrain.model.network import Monitor
from lodtrain.sweep.search import Point, Search

JOURNAL = "journal.log"
_NAME = "sweep"
_UNPRUNED_TRIALS, _RANDOM_TRIALS = 3, 5  # the first ones
_STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


class Claim(NamedTuple):
    """A trial that this process is to run."""

    trial: optuna.Trial
    point: Point
    folder: Path
    lock: FileLock


class Outcome(NamedTuple):
    """A trial that has ended. It has a score for each fold that it finished."""

    number: int
    state: str
    point: Point
    scores: list[float]
    error: str

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.scores) if self.scores else None

    @property
    def std(self) -> float | None:
        return statistics.pstdev(self.scores) if self.state == "complete" else None


@final
class _JournalLock:
    """Optuna's own lock is a file, which a killed process would leave behind for half a minute."""

    def __init__(self, lock: FileLock) -> None:
        self._lock = lock

    def acquire(self) -> bool:
        return bool(self._lock.acquire())

    def release(self) -> None:
        self._lock.release()


@final
class Study:
    """It has ended once `wanted` trials have. `identity` is all that another process must agree on."""

    def __init__(
        self, folder: Path, search: Search, monitor: Monitor, wanted: int, identity: Mapping[str, Any]
    ) -> None:
        self._folder, self._search, self._monitor, self.wanted = folder, search, monitor, wanted
        self._lock = FileLock(folder / f".{JOURNAL}.lock")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        lock: Any = _JournalLock(self._lock)
        with self._lock:
            _drop_torn_line(folder / JOURNAL)
            try:
                self._storage = JournalStorage(JournalFileBackend(str(folder / JOURNAL), lock))
            except (ValueError, LookupError, TypeError) as error:
                advice = "Restore it, or choose another --output"
                raise UserError(f"this journal is damaged ({error}). {advice}", folder / JOURNAL) from None
            self._study = optuna.create_study(
                storage=self._storage,
                study_name=_NAME,
                direction="maximize" if monitor.higher_is_better else "minimize",
                pruner=optuna.pruners.MedianPruner(_UNPRUNED_TRIALS),
                load_if_exists=True,
            )
            if self.recall("identity") is None:
                self.remember("identity", identity)
        if changed := [key for key, *_ in differences(self.recall("identity"), identity)]:
            problem = f"this sweep cannot be resumed, since these have changed: {', '.join(changed)}"
            raise UserError(f"{problem}. Undo that, or choose another --output", folder)

    def recall(self, key: str) -> Any:
        return self._study.user_attrs.get(key)

    def remember(self, key: str, value: object) -> None:
        self._study.set_user_attr(key, value)

    def folder_of(self, number: int) -> Path:
        return self._folder / "trials" / str(number)

    def claim(self) -> Claim | None:
        """A trial that has lost its owner, or else a new one if more are wanted."""
        with self._lock:
            trials = self._study.get_trials(deepcopy=False)
            for frozen in trials:
                if frozen.state is TrialState.RUNNING and (lock := self._locked(frozen.number)):
                    study = self._storage.get_study_id_from_name(_NAME)
                    own = self._storage.get_trial_id_from_study_id_trial_number(study, frozen.number)
                    return self._claimed(optuna.Trial(self._study, own), lock)
            begun = [frozen for frozen in trials if frozen.state is not TrialState.WAITING]
            if len(begun) >= self.wanted:
                return None
            if (size := self._search.grid_size) and len(begun) == len(trials):
                tried = [frozen.params for frozen in begun]
                points = self._search.grid(is_shuffled=self.wanted < size)
                self._study.enqueue_trial(dict(next(point for point in points if point not in tried)))
            # With one seed for all, every process would begin with the same draws.
            seed = hash((self._search.base.seed, len(begun))) % 2**32
            self._study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
            trial = self._study.ask()
            lock = self._locked(trial.number)
            assert lock
            return self._claimed(trial, lock)

    def _locked(self, number: int) -> FileLock | None:
        (folder := self.folder_of(number)).mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".trial.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        return lock

    def _claimed(self, trial: optuna.Trial, lock: FileLock) -> Claim:
        """A trial that is taken over suggests what it did before."""
        point: dict[str, Any] = {}
        for key, choices, span in self._search.axes:
            if span is None:
                point[key] = trial.suggest_categorical(key, choices)
            elif span.is_whole:
                point[key] = trial.suggest_int(key, int(span.low), int(span.high), log=span.is_log)
            else:
                point[key] = trial.suggest_float(key, span.low, span.high, log=span.is_log)
        return Claim(trial, point, self.folder_of(trial.number), lock)

    def is_hopeless(self, claim: Claim, step: int, score: float) -> bool:
        """Whether it is worse than the median of the complete trials at this step. A grid is run in full."""
        if self._search.grid_size:
            return False
        if step not in self._study.get_trials(deepcopy=False)[claim.trial.number].intermediate_values:
            claim.trial.report(score, step)
        return claim.trial.should_prune()

    def end(self, claim: Claim, scores: list[float], is_pruned: bool = False, error: str = "") -> Outcome:
        with self._lock:
            claim.trial.set_user_attr("outcome", {"scores": scores, "error": error})
            if error or is_pruned:
                frozen = self._study.tell(claim.trial, state=TrialState.FAIL if error else TrialState.PRUNED)
            else:
                frozen = self._study.tell(claim.trial, statistics.fmean(scores))
            claim.lock.release()
        return _outcome(frozen)

    def outcomes(self) -> list[Outcome]:
        """The complete ones first, and the best of those first."""
        sign = -1 if self._monitor.higher_is_better else 1
        ended = map(_outcome, self._study.get_trials(deepcopy=False, states=list(_STATES)))
        order = list(_STATES.values())
        return sorted(ended, key=lambda trial: (order.index(trial.state), sign * (trial.mean or 0)))

    def has_ended(self) -> bool:
        trials = self._study.get_trials(deepcopy=False)
        is_running = any(frozen.state is TrialState.RUNNING for frozen in trials)
        return not is_running and sum(frozen.state.is_finished() for frozen in trials) >= self.wanted


def _drop_torn_line(journal: Path) -> None:
    """A full disk or a power cut can leave half a line, to which the next would be joined."""
    with journal.open("a+b") as file:
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)


def _outcome(frozen: FrozenTrial) -> Outcome:
    return Outcome(frozen.number, _STATES[frozen.state], frozen.params, **frozen.user_attrs["outcome"])
