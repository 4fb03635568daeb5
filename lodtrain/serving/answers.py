"""From the bodies of requests to those of their responses."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from lodtrain.data import Example
from lodtrain.errors import UserError, log, suggest
from lodtrain.inference import Model, Unanswered
from lodtrain.inference.predictor import Predictor
from lodtrain.model.heads import Record
from lodtrain.strict_json import as_json

# Those of `Model.predict`, but for the ones that describe a file.
_OPTIONS: dict[str, tuple[type, str]] = {
    "keep": (list, "a list of columns"),
    "top_k": (int, "a whole number"),
    "layer": (str, "a layer's name"),
    "spans": (bool, "true or false"),
}
_MOST_AT_ONCE = 256  # examples


class Reply(NamedTuple):
    status: int
    body: bytes

    @classmethod
    def of(cls, content: object, status: int = 200) -> Reply:
        return cls(status, as_json(content).encode(errors="backslashreplace"))  # which is JSON's own escape

    @classmethod
    def error(cls, status: int, message: object) -> Reply:
        return cls.of({"error": str(message)}, status)


def answer(model: Model, bodies: Sequence[bytes]) -> list[Reply]:
    """Requests with the same options share a batch. Each is read apart, so that no group spans two."""
    replies: dict[int, Reply] = {}
    batches: dict[Predictor, dict[int, list[Example]]] = {}
    for place, body in enumerate(bodies):
        try:
            records, options = _parsed(body)
        except UserError as error:
            replies[place] = Reply.error(400, error)
            continue
        try:
            predictor = model.predictor(**options)
            examples = list(predictor.inputs.from_records(records))
            batches.setdefault(predictor, {})[place] = examples
        except Exception as error:
            replies[place] = _failure(error)
    for predictor, requests in batches.items():
        replies.update(zip(requests, _together(predictor, list(requests.values())), strict=True))
    return [replies[place] for place in range(len(bodies))]


def _parsed(body: bytes) -> tuple[list[object], dict[str, Any]]:
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UserError(f"the body is not JSON ({error})") from None
    if not isinstance(request, dict) or not isinstance(records := request.pop("examples", None), list):
        raise UserError('expected an object with a list of examples, as in {"examples": [{"text": "..."}]}')
    options = {name: value for name, value in request.items() if value is not None}
    for name, value in options.items():
        if name not in _OPTIONS:
            raise UserError(f"unknown option {name[:60]!r}. {suggest(name[:60], _OPTIONS)}")
        kind, wanted = _OPTIONS[name]
        if type(value) is not kind or (isinstance(value, list) and not {*map(type, value)} <= {str, int}):
            raise UserError(f"{name} must be {wanted}")
    return records, options


def _together(predictor: Predictor, requests: Sequence[list[Example]]) -> list[Reply]:
    """A batch that fails is halved, until the request at fault stands alone."""
    examples = [example for request in requests for example in request]
    try:
        parts = (examples[start : start + _MOST_AT_ONCE] for start in range(0, len(examples), _MOST_AT_ONCE))
        records = iter([record for part in parts for record in predictor(part)])
    except Exception as error:
        if not (half := len(requests) // 2):
            return [_failure(error)]
    else:
        return [_success([next(records) for _ in request]) for request in requests]
    return _together(predictor, requests[:half]) + _together(predictor, requests[half:])


def _success(records: list[Record]) -> Reply:
    for record in records:
        if isinstance(record, Unanswered):
            return Reply.error(422, record["error"])
    return Reply.of({"predictions": records})


def _failure(error: Exception) -> Reply:
    if isinstance(error, UserError):
        return Reply.error(422, error)
    log.error("A request failed.", exc_info=error)
    return Reply.error(500, "the server failed on this request. Its log says why")
