"""Training steps, apart from scoring, files and signals."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, final

import numpy as np

from lodtrain import backends
from lodtrain.backends import Backend, Rehearsal
from lodtrain.data import Lanes, Splits, plan_batches
from lodtrain.graph import Program, Scope, Variable, dense
from lodtrain.lod import Array, Indices
from lodtrain.model import Network, Objective, State
from lodtrain.model.objective import StepResult
from lodtrain.ops.embedding import Embedding
from lodtrain.training.distributed.accumulate import GradientAccumulator, micro_batch
from lodtrain.training.distributed.ranks import ALONE, Ranks
from lodtrain.training.optim.schedules import Moment
from lodtrain.training.optim.updater import NotFinite, Updater
from lodtrain.training.options import Config, InitFrom
from lodtrain.training.progress import Progress
from lodtrain.training.warm_start import freeze, start_from

_CARRIED = "@carried/"
_STEPS_AHEAD, _BYTES_AHEAD = 16, 2**20


@final
class Trainer:
    """Each call of `step` trains on the next batch, going on from one epoch into the next.

    A `scope` holds parameters to go on from, in place of `init_from`, and `statistics` are theirs.
    `tokens` counts the rows of the first field that steps have taken.
    Steps run on `step_backend`, at the config's precision. All else, such as scoring, is for `backend`.
    """

    def __init__(
        self,
        config: Config,
        splits: Splits,
        backend: Backend | None = None,
        scope: Scope | None = None,
        ranks: Ranks = ALONE,
        statistics: Mapping[str, Any] | None = None,
    ) -> None:
        self.config = config
        self.conventions = splits.conventions
        self.ranks = ranks
        self.backend = backend or backends.select(config.device, config.threads, tf32=config.train.tf32)
        self.scope = Scope() if scope is None else scope
        options = config.train
        for field in splits.fields.values():
            field.run_with(self.backend.threads, is_training=True)
        self.network = Network(config, splits.fields, options.initializer)
        freeze(self.network, options)
        self.dataset = self.network.prepare(splits.train, self.backend.proven, self.scope, statistics)
        self.progress = Progress()
        # By the clock, ranks could choose differently.
        self.backend.vet(self._trial, conclusive=True, timed=ranks.count == 1)
        self.backend = self.backend.chosen
        steps_on = self.step_backend = self.backend.at_precision(options.precision)
        self._objective = Objective(self.network, steps_on)
        for parameter in self.network.parameters():
            self.scope.weight(parameter, self.backend)
        if scope is None and isinstance(options.init_from, InitFrom):
            start_from(options.init_from, self.network, self.scope)
        tables = _only_looked_up(self.network.program)
        self.updater = Updater(
            options.optimizer,
            self._objective.parameters,
            tables,
            self.scope,
            steps_on,
            self._rate_at,
            options.clip_norm,
        )
        self._compute: Objective | GradientAccumulator = self._objective
        if ranks.count > 1 or options.accumulate > 1:
            self._compute = GradientAccumulator(
                self._objective, self.updater, steps_on, ranks, options.accumulate
            )
        self.tokens = 0
        self.rate = options.optimizer.lr  # of the latest step
        self._first_field = next(iter(splits.fields))
        self._state: State = {}
        self._unread: list[tuple[Array, list[int]]] = []  # each step's loss sums and counts, until `settle`
        self._most_unread = self.backend.queue_depth if ranks.count == 1 else 1  # ranks must stop together
        self._ready: deque[tuple[float, int, Callable[[], StepResult]]] = deque()  # with their rates and rows
        self._loss = math.nan
        self._begin_epoch(1)

    @property
    def steps_left_in_epoch(self) -> int:
        return len(self._plan) - self.progress.batch

    @property
    def epoch_loss(self) -> float:
        """The loss over the steps of this epoch so far."""
        return self._objective.loss(self.progress.loss_sums, self.progress.loss_counts)

    def open_epoch(self) -> None:
        """Begin the next epoch, if this one is over."""
        if not self.steps_left_in_epoch:
            self.settle()
            self._begin_epoch(self.progress.epoch + 1)

    @np.errstate(all="ignore")  # `settle` reports what is not finite, by name
    def step(self) -> float:
        """Make one update and return the batch's loss, or raise NotFinite and change no parameter.

        A backend may only queue the step. The loss is then that of the last `settle`, which is also what
        raises. After NotFinite, no step changes a parameter.
        """
        self.open_epoch()
        progress = self.progress
        if not self._ready:
            self._prepare_steps()
        self.rate, rows, run = self._ready.popleft()
        step = run()
        self.scope.changed()
        self._unread.append((step.sums, step.counts))
        self._state = step.state
        self.tokens += rows
        progress.step += 1
        progress.batch += 1
        if progress.step == 1 or len(self._unread) == self._most_unread:
            self.settle()
        return self._loss

    def settle(self) -> None:
        """Wait for the queued steps, and count their losses. If one was blocked, go back to it and raise."""
        if not self._unread:
            return
        progress, unread, self._unread = self.progress, self._unread, []
        fault = self.updater.fault()
        for number, (totals, counts) in enumerate(unread, progress.step - len(unread) + 1):
            sums = self.backend.to_host(totals).tolist()
            if fault and number >= fault.number:
                undone = progress.step - number + 1
                progress.step -= undone
                progress.batch -= undone
                self._ready.clear()
                self._check_losses(sums)
                raise NotFinite(f"{fault.culprit} is not finite")
            self._count(sums, counts, number)

    @np.errstate(all="ignore")
    def rehearse_largest_batch(self) -> None:
        """Take the memory that this epoch's largest batch will, and change no parameter."""
        if isinstance(self._plan, Lanes):  # its batches are all alike
            return
        sizes = sum(self.dataset.lengths(name) for name in self.dataset.fields)
        largest = max(self._plan, key=lambda examples: int(np.take(sizes, examples).sum()))
        self._compute.prepare(self.dataset.take(largest), self.scope, self.progress.step, {}, None)()

    def parameters(self) -> dict[str, Array]:
        """The parameters on the host. They may be views, which the next step changes."""
        return {parameter.name: self.scope[parameter.name] for parameter in self.network.parameters()}

    def resume_tensors(self) -> dict[str, Array]:
        """The optimiser's slots, and the state that a stream carries into the next batch."""
        tensors = self.updater.slots() | {_CARRIED + name: state for name, state in self._state.items()}
        return {name: self.backend.to_host(array) for name, array in tensors.items()}

    def restore(self, progress: Progress, tensors: Mapping[str, Array]) -> None:
        """Go on from where `resume_tensors` were taken, or raise ValueError if they do not fit."""
        self.progress = progress
        self._ready.clear()
        self._plan = self._plan_epoch()
        slots, carried = self.updater.slots(), self.network.assembly.carried
        shapes: dict[str, tuple[object, ...]] = {name: slot.shape for name, slot in slots.items()}
        shapes |= {_CARRIED + state.name: (self.config.train.batch_size, state.width) for state in carried}
        if wrong := [name for name in shapes if name not in tensors or tensors[name].shape != shapes[name]]:
            raise ValueError(f"{wrong[0]!r} is missing, or has another shape")
        if self.steps_left_in_epoch < 0 or len(progress.loss_sums) != len(self.network.heads):
            raise ValueError("its place in the epoch does not fit the data")
        self.rate = self._rate_at(progress.step - min(progress.batch, 1))
        for name, slot in slots.items():
            slot[...] = self.backend.to_device(tensors[name])
        self._state = {state.name: tensors[_CARRIED + state.name].astype(np.float32) for state in carried}

    def _prepare_steps(self) -> None:
        """Several at once: a step drives Python out of the caches, and it then runs five times slower."""
        progress, plan = self.progress, self._plan
        # A batch of lanes needs the state that the one before it leaves.
        count = 1 if isinstance(plan, Lanes) else min(_STEPS_AHEAD, self.steps_left_in_epoch)
        prepared = 0
        for place in range(progress.batch, progress.batch + count):
            batch = plan[place] if isinstance(plan, Lanes) else self.dataset.take(plan[place])
            step = progress.step + place - progress.batch
            run = self._compute.prepare(batch, self.scope, step, self._state, self.updater.apply)
            self._ready.append((self._rate_at(step), len(batch.feed[self._first_field].rows), run))
            prepared += sum(values.rows.nbytes for values in batch.feed.values())
            if prepared > _BYTES_AHEAD:
                break

    def _check_losses(self, sums: list[float]) -> None:
        for head, total in zip(self.network.heads, sums, strict=True):
            if not math.isfinite(total):
                raise NotFinite(f"the loss of {head!r} is {total}, and {self.updater.suspect()}")

    def _count(self, sums: list[float], counts: list[int], number: int) -> None:
        for head, (total, count) in enumerate(zip(sums, counts, strict=True)):
            self.progress.loss_sums[head] += total
            self.progress.loss_counts[head] += int(count)
        self._loss = self._objective.loss(sums, counts)
        if number == 1:
            self.progress.first_loss = self._loss

    def _trial(self, backend: Backend) -> Rehearsal:
        """The losses and gradients of as much of a batch as a step takes at a time."""
        plan, parts = self._plan_epoch(), self.ranks.count * self.config.train.accumulate
        batch = plan[0] if isinstance(plan, Lanes) else self.dataset.take(plan[0])
        batch = micro_batch(batch, np.arange(len(batch.examples))[::parts])
        objective, spare = Objective(self.network, backend), self.scope.spare()

        def results() -> dict[str, Array]:
            step = objective(batch, spare, 0)
            gradients = {
                f"the gradient of {parameter.name!r}": dense(backend, gradient)
                for parameter, gradient in step.gradients.items()
            }
            return {"the loss": step.sums, **gradients}

        return results

    def _begin_epoch(self, epoch: int) -> None:
        progress, heads = self.progress, len(self.network.heads)
        progress.epoch, progress.batch = epoch, 0
        progress.loss_sums, progress.loss_counts = [0.0] * heads, [0] * heads
        self._state = {}
        self._plan = self._plan_epoch()

    def _plan_epoch(self) -> Lanes | list[Indices]:
        options = self.config.train
        if self.dataset.stream:
            assert options.batch_size and options.bptt
            lanes = min(options.batch_size, int(self.dataset.lengths().sum()))  # any more would stay empty
            return Lanes(self.dataset, lanes, options.bptt)
        return plan_batches(
            self.dataset,
            batch_size=options.batch_size,
            batch_tokens=options.batch_tokens,
            shuffle=(self.config.seed, self.progress.epoch),
        )

    def _rate_at(self, step: int) -> float:
        """The learning rate of a step of this epoch."""
        progress, options, steps = self.progress, self.config.train, len(self._plan)
        start = progress.epoch - 1 + (progress.batch + step - progress.step) / steps
        by_steps = start + ((options.max_steps or math.inf) - step) / steps
        moment = Moment(start, start + 1 / steps, min(options.epochs or math.inf, by_steps), progress.cuts)
        return options.optimizer.lr * options.schedule.at(moment)


def _only_looked_up(program: Program) -> set[Variable]:
    """The tables that no op but `embedding` reads, so that a batch reaches few of their rows."""
    looked_up: set[Variable | None] = set()
    read: set[Variable | None] = set()
    for node in program.nodes:
        (looked_up if isinstance(node.op, Embedding) else read).update(node.inputs)
    return {table for table in program.parameters() if table in looked_up and table not in read}
