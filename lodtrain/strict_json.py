"""JSON that every parser reads. Python's own would write NaN and Infinity, which are not JSON."""

from __future__ import annotations

import json

from lodtrain.errors import escape_controls

_STRICT = json.JSONEncoder(ensure_ascii=False, allow_nan=False)


def as_json(value: object) -> str:
    """One line, in which a number that is not finite is null, and every control character is escaped."""
    try:
        return escape_controls(_STRICT.encode(value))
    except ValueError:
        return as_json(json.loads(json.dumps(value), parse_constant=lambda _: None))
