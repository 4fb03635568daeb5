"""The one way to report a user's mistake: where, what, and what to try."""

from __future__ import annotations

import difflib
import logging
import re
from collections.abc import Iterable
from importlib.util import find_spec
from typing import NamedTuple

# Progress and notices. The command line prints them to stderr; Python callers configure logging.
log = logging.getLogger("lodtrain")

# What steers a terminal or reorders a line: C0 but for tabs and line ends, DEL, C1 and bidi controls.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")


def escape_controls(text: str) -> str:
    """Text that is safe to show. The escapes are those of JSON, so JSON keeps its meaning."""
    return _CONTROL.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def _escape_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = escape_controls(record.getMessage()), None
    return True


log.addFilter(_escape_record)


class Where(NamedTuple):
    """A place in the user's input: a file or an override, a line, and a dotted config key."""

    source: str = ""
    line: int | None = None
    key: str = ""

    def __str__(self) -> str:
        place = self.source if self.line is None else f"{self.source}:{self.line}"
        return ": ".join(part for part in (place, self.key) if part)


class UserError(Exception):
    """A config, data file, checkpoint or argument is wrong. Commands print it and exit with status 2."""

    def __init__(self, message: str, where: object = "") -> None:
        super().__init__(escape_controls(f"{where}: {message}" if str(where) else message))


def require_extra(extra: str, modules: Iterable[str], where: object = "") -> None:
    if missing := [name for name in modules if not find_spec(name)]:
        raise UserError(f"this needs {' and '.join(missing)}. Run: pip install 'lodtrain[{extra}]'", where)


def raise_together(errors: Iterable[UserError]) -> None:
    """Report every mistake at once, so that fixing a file takes one round."""
    messages = list(dict.fromkeys(map(str, errors)))
    if messages:
        raise UserError("\n".join(messages))


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else lists them."""
    names = list(known)
    by_folded = {candidate.casefold(): candidate for candidate in names}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    if not names:
        return "There are none to choose from."
    return f"Choose from: {', '.join(names[:40])}{', ...' if len(names) > 40 else '.'}"
