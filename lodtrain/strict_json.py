"""JSON that every parser reads. Python's own would write NaN and Infinity, which are not JSON."""

from __future__ import annotations

import json


def as_json(value: object) -> str:
    """One line, in which a number that is not finite is null."""
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    except ValueError:
        return as_json(json.loads(json.dumps(value), parse_constant=lambda _: None))
