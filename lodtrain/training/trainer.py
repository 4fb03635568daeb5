"""Training steps, apart from scoring, files and signals."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import final

import numpy as np

from lodtrain import backends
from lodtrain.backends import Backend
from lodtrain.data import Lanes, Splits, plan_batches
from lodtrain.errors import log
from lodtrain.graph import Program, Scope, Variable, dense
from lodtrain.lod import Array, Indices
from lodtrain.model import Network, Objective, State
from lodtrain.model.agreement import trusted
from lodtrain.ops.embedding import Embedding
from lodtrain.training.distributed.accumulate import InParts
from lodtrain.training.distributed.ranks import ALONE, Ranks
from lodtrain.training.optim.schedules import Moment
from lodtrain.training.optim.updater import NotFinite, Updater
from lodtrain.training.options import Config, InitFrom
from lodtrain.training.progress import Progress
from lodtrain.training.warm_start import freeze, start_from

_CARRIED = "@carried/"
_MOST_UNREAD = 64  # steps that a GPU may make before the host looks at their losses
_TRIAL_EXAMPLES, _TRIAL_BPTT = 4, 8


@final
class Trainer:
    """Each call of `step` trains on the next batch, going on from one epoch into the next.

    A `scope` holds parameters to go on from, in place of `init_from`.
    `tokens` counts the rows of the first field that steps have taken.
    """

    def __init__(
        self,
        config: Config,
        splits: Splits,
        backend: Backend | None = None,
        scope: Scope | None = None,
        ranks: Ranks = ALONE,
    ) -> None:
        self.config = config
        self.ranks = ranks
        self.backend = backend or backends.select(config.device, config.threads, tf32=config.train.tf32)
        self.scope = Scope() if scope is None else scope
        options = config.train
        self.network = Network(config, splits.fields, options.initializer)
        freeze(self.network, options)
        self.dataset = self.network.prepare(splits.train, self.backend, self.scope)
        if self.backend.on_trial:
            # TF32 can change which row wins a maximum, and so a good part of a gradient.
            self.backend = trusted(self.backend, self._trial_step, 0.3 if options.tf32 else 0.01)
            self.backend.on_trial = False
        if options.tf32 and self.backend.device == "cpu":
            log.warning("train.tf32 has no effect on the CPU.")
        self._objective = Objective(self.network, self.backend)
        for parameter in self.network.parameters():
            self.scope.weight(parameter, self.backend)
        if scope is None and isinstance(options.init_from, InitFrom):
            start_from(options.init_from, self.network, self.scope)
        tables = _only_looked_up(self.network.program)
        self.updater = Updater(
            options.optimizer, self._objective.parameters, tables, self.scope, self.backend, options.clip_norm
        )
        self._compute: Objective | InParts = self._objective
        if ranks.count > 1 or options.accumulate > 1:
            self._compute = InParts(self._objective, self.updater, self.backend, ranks, options.accumulate)
        self.progress = Progress()
        self.tokens = 0
        self.rate = options.optimizer.lr  # of the latest step
        self._first_field = next(iter(splits.fields))
        self._state: State = {}
        self._unread: list[tuple[Array, list[int]]] = []  # the loss sums and counts of a GPU's latest steps
        self._loss = math.nan
        self._begin_epoch(1)

    @property
    def steps_left_in_epoch(self) -> int:
        return len(self._plan) - self.progress.batch

    @property
    def epoch_loss(self) -> float:
        """Over the steps of this epoch so far."""
        return self._objective.loss(self.progress.loss_sums, self.progress.loss_counts)

    def open_epoch(self) -> None:
        """Begin the next epoch, if this one is over."""
        if not self.steps_left_in_epoch:
            self.settle()
            self._begin_epoch(self.progress.epoch + 1)

    @np.errstate(all="ignore")  # what is not finite is reported below, by name
    def step(self) -> float:
        """Make one update and return the batch's loss, or raise NotFinite and change no parameter.

        A GPU's step is only queued. The loss is then that of the last `settle`, which is also what raises.
        """
        self.open_epoch()
        progress, plan, options = self.progress, self._plan, self.config.train
        batch = plan[progress.batch] if isinstance(plan, Lanes) else self.dataset.take(plan[progress.batch])
        step = self._compute(batch, self.scope, progress.step, self._state)
        self.rate = options.optimizer.lr * options.schedule.at(self._moment())
        if self.backend.fused:
            sums = self.backend.xp.asarray(step.sums, np.float32)
            self.updater.queue(step.gradients, self.rate, progress.step + 1, sums)
            self._unread.append((sums, step.counts))
        else:
            self._check_losses(step.sums)
            self.updater.step(step.gradients, self.rate, progress.step + 1)
            self._count(step.sums, step.counts, progress.step + 1)
        self._state = step.state
        self.tokens += len(batch.feed[self._first_field].rows)
        progress.step += 1
        progress.batch += 1
        if progress.step == 1 or len(self._unread) == _MOST_UNREAD or self.ranks.count > 1:
            self.settle()
        return self._loss

    def settle(self) -> None:
        """Wait for a GPU's steps, and count their losses. If one was blocked, go back to it and raise."""
        if not self._unread:
            return
        progress, unread, self._unread = self.progress, self._unread, []
        all_sums = self.backend.to_host(self.backend.xp.stack([sums for sums, _ in unread])).tolist()
        blocked, culprit = self.updater.blocked()
        for number, (sums, (_, counts)) in enumerate(
            zip(all_sums, unread, strict=True), progress.step - len(unread) + 1
        ):
            if number == blocked:
                progress.batch -= progress.step - (number - 1)
                progress.step = number - 1
                self._check_losses(sums)
                raise NotFinite(f"the gradient of {culprit!r} is not finite")
            self._count(sums, counts, number)

    def parameters(self) -> dict[str, Array]:
        """On the host. On a CPU these are views, not copies."""
        return {it.name: self.scope[it.name] for it in self.network.parameters()}

    def resume_tensors(self) -> dict[str, Array]:
        """The optimiser's slots, and the state that a stream carries into the next batch."""
        slots = {name: self.backend.to_host(it) for name, it in self.updater.slots().items()}
        return slots | {_CARRIED + name: self.backend.to_host(it) for name, it in self._state.items()}

    def restore(self, progress: Progress, tensors: Mapping[str, Array]) -> None:
        """Go on from where `resume_tensors` were taken, or raise ValueError if they do not fit."""
        self.progress = progress
        self._plan = self._plan_epoch()
        slots, carried = self.updater.slots(), self.network.assembly.carried
        shapes: dict[str, tuple[object, ...]] = {name: it.shape for name, it in slots.items()}
        shapes |= {_CARRIED + it.name: (self.config.train.batch_size, it.width) for it in carried}
        if wrong := [name for name in shapes if name not in tensors or tensors[name].shape != shapes[name]]:
            raise ValueError(f"{wrong[0]!r} is missing, or has another shape")
        if self.steps_left_in_epoch < 0 or len(progress.loss_sums) != len(self.network.heads):
            raise ValueError("its place in the epoch does not fit the data")
        for name, slot in slots.items():
            slot[...] = self.backend.to_device(tensors[name])
        self._state = {it.name: tensors[_CARRIED + it.name].astype(np.float32) for it in carried}

    def _check_losses(self, sums: list[float]) -> None:
        for head, total in zip(self.network.heads, sums, strict=True):
            if not math.isfinite(total):
                raise NotFinite(f"the loss of {head!r} is {total}, and {self.updater.suspect()}")

    def _count(self, sums: list[float], counts: list[int], number: int) -> None:
        for head_index, (total, count) in enumerate(zip(sums, counts, strict=True)):
            self.progress.loss_sums[head_index] += total
            self.progress.loss_counts[head_index] += int(count)
        self._loss = self._objective.loss(sums, counts)
        if number == 1:
            self.progress.first_loss = self._loss

    def _trial_step(self, backend: Backend) -> dict[str, Array]:
        """The losses and gradients of a small batch."""
        data, few = self.dataset, np.arange(min(len(self.dataset), _TRIAL_EXAMPLES))
        batch = Lanes(data, 1, _TRIAL_BPTT)[0] if data.stream else data.take(few)
        step = Objective(self.network, backend)(batch, self.scope, 0)
        gradients = {
            f"the gradient of {it.name!r}": dense(backend, found) for it, found in step.gradients.items()
        }
        return {"the loss": backend.xp.asarray(step.sums), **gradients}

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
            return Lanes(self.dataset, options.batch_size, options.bptt)
        return plan_batches(
            self.dataset,
            batch_size=options.batch_size,
            batch_tokens=options.batch_tokens,
            shuffle=(self.config.seed, self.progress.epoch),
        )

    def _moment(self) -> Moment:
        progress, options, steps = self.progress, self.config.train, len(self._plan)
        start = progress.epoch - 1 + progress.batch / steps
        by_steps = start + ((options.max_steps or math.inf) - progress.step) / steps
        return Moment(start, start + 1 / steps, min(options.epochs or math.inf, by_steps), progress.cuts)


def _only_looked_up(program: Program) -> set[Variable]:
    """The tables that no op but `embedding` reads, so that a batch reaches few of their rows."""
    looked_up: set[Variable | None] = set()
    read: set[Variable | None] = set()
    for node in program.nodes:
        (looked_up if isinstance(node.op, Embedding) else read).update(node.inputs)
    return {it for it in program.parameters() if it in looked_up and it not in read}
