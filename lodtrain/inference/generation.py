"""Sampling text from a language model."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import cast, final

import numpy as np

from lodtrain.backends import Backend
from lodtrain.data import BOUNDARY_ID, NEXT, Batch, Inputs
from lodtrain.errors import UserError
from lodtrain.graph import Scope
from lodtrain.lod import Array, Level, tensor
from lodtrain.model import Network
from lodtrain.model.forward import Forward
from lodtrain.model.heads.language_model import LanguageModel
from lodtrain.model.metrics.ranking import ranked


@final
class Sampler:
    """Draws a token: temperature first, then top-k, then top-p among what is left."""

    def __init__(self, temperature: float, top_k: int | None, top_p: float, seed: int | None) -> None:
        if not 0 <= temperature < math.inf:
            raise UserError(f"the temperature must be 0 or more, got {temperature}")
        if top_k is not None and top_k < 1:
            raise UserError(f"top_k must be at least 1, got {top_k}")
        if not 0 < top_p <= 1:
            raise UserError(f"top_p must be above 0 and at most 1, got {top_p}")
        self._temperature, self._top_k, self._top_p = temperature, top_k, top_p
        self._generator = np.random.default_rng(None if seed is None else seed % 2**64)

    def __call__(self, scores: Array) -> int:
        if not self._temperature:
            return int(scores.argmax())
        cut = self._top_k is not None or self._top_p < 1
        tokens = ranked(scores, self._top_k or len(scores)) if cut else np.arange(len(scores))
        below_best = scores[tokens].astype(np.float64) - scores.max()
        mass = np.exp(below_best / max(self._temperature, 1e-30)).cumsum()
        kept = mass[mass.searchsorted(self._top_p * mass[-1])]
        return int(tokens[mass.searchsorted(self._generator.random() * kept, side="right")])


def generate(
    network: Network,
    scope: Scope,
    backend: Backend,
    prompt: str | Mapping[str, object],
    max_tokens: int,
    sampler: Sampler,
) -> str:
    head = next((head for head in network.heads.values() if isinstance(head, LanguageModel)), None)
    if head is None:
        raise UserError("this model has no language_model head, so it cannot generate. Use predict")
    if max_tokens < 0:
        raise UserError(f"max_tokens must be 0 or more, got {max_tokens}")
    field, stream = head.field, network.config.data.stream
    others = [network.fields[name] for name in sorted(head.lineage.fields - {field.name})]
    # Without a state to carry, each step reads all the text again.
    carries = not head.lineage.find("uncarried") and not any(other.lod_level for other in others)
    reader = network.stepping if carries else network
    writer = cast(LanguageModel, reader.heads[head.name])
    forward = Forward(reader.assembly, backend, writer.projected)

    text, given = _read_prompt(network, head, forward, prompt)
    lines = given.feed[field.name]
    pending = np.insert(lines.rows[:, 0], lines.levels[0].offsets[:-1], BOUNDARY_ID).tolist()
    drawn: list[int] = []
    state = None
    while len(drawn) < max_tokens:
        ids = tensor(np.array(pending)[:, None], (Level.from_lengths([len(pending)]),))
        feed = given.feed | {field.name: ids, field.name + NEXT: ids}  # with NEXT, the head shifts nothing
        run = forward(given._replace(feed=feed, examples=np.arange(1)), scope, state)
        token = sampler(head.drawable(writer.scores_at(run, np.array([len(pending) - 1]))[0]))
        if token == BOUNDARY_ID and not stream:
            break
        drawn.append(token)
        pending, state = ([token], run.state) if carries else ([*pending, token], None)
    continuation = field.text(drawn)
    touching = text and continuation and not text[-1].isspace() and not continuation[0].isspace()
    return text + (field.joint if touching else "") + continuation


def _read_prompt(
    network: Network, head: LanguageModel, forward: Forward, prompt: str | Mapping[str, object]
) -> tuple[str, Batch]:
    """The prompt's text, and a batch that has a sequence for each of its lines, if it starts a stream."""
    name, data = head.field.name, network.config.data
    column = str(head.field.options.columns(name)[0])
    if isinstance(prompt, str) and (others := [other for other in forward.fields if other != name]):
        raise UserError(
            f"this model also reads {others[0]!r}. In Python, give the prompt as a dict of all its columns"
        )
    record = {column: prompt} if isinstance(prompt, str) else {column: prompt.get(name, ""), **prompt}
    text = str(record[column])
    records = [{column: line} for line in text.split("\n")] if data.stream else [record]
    inputs = Inputs(data, {read: network.fields[read] for read in forward.fields})
    return text, inputs.encode(list(inputs.from_records(records)))
