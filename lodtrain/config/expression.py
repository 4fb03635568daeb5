"""One text that holds `${...}`, evaluated by OmegaConf, which is given only the keys that it asks for.

Given the whole config, it would expand references without limit, and forget where each value was written.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from lodtrain.config.nodes import MAX_CHARACTERS, Keys, escape

MAX_EXPRESSION = 4096  # characters in a value that holds ${...}
NOT_TEXT = "<not text>"  # stands for a null, a list or a mapping

ENV = r"\$\{\s*oc\.env\s*:"
_ESCAPED = r"(?<!\\)(?:\\\\)*\\\$\{"
# OmegaConf would read a default such as 1.10 as a number, and so change its text.
_BARE_DEFAULT = rf"({ENV}[^,${{}}]*,\s*)(?!(?i:null)\s*\}})([\w.+-]+|\[[\w., -]*\])(?=\s*\}})"
# A resolver's name may be put together from references, as in ${oc.${name}:1}.
_OTHER_RESOLVER = rf"(?s)(?!{ENV})\$\{{(?:[\w.\s-]|\$\{{[\w.]*\}})*+(?:\$\{{.*\}}[\w.\s-]*)?:"


class ExpressionError(Exception):
    """One value is wrong, and the rest of the config is still checked."""


def calls_other_resolver(text: str) -> bool:
    """Whether a text calls a resolver other than `oc.env`, in whose arguments nothing escapes a `${`."""
    unescaped = re.sub(_ESCAPED, "", text)
    return bool(re.search(_OTHER_RESOLVER, text if re.search(ENV, unescaped) else unescaped))


def evaluate(text: str, keys: Keys, look_up: Callable[[Keys], str]) -> str | None:
    """What `text`, written at `keys`, stands for. `look_up` gives the text of each key that it names."""
    # OmegaConf is imported late, since that takes longer than all the rest of loading a config.
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    if len(text) > MAX_EXPRESSION:
        raise ExpressionError(f"longer than the limit of {MAX_EXPRESSION:,} characters.")
    if calls_other_resolver(text):
        raise ExpressionError("expected ${some.key}, ${oc.env:NAME} or ${oc.env:NAME,default}.")
    here = ("<here>",) * len(keys)  # as deep as `keys`, so that leading dots climb as far
    known: dict[str, Any] = {}
    _put(known, here, re.sub(rf"({_ESCAPED})|{_BARE_DEFAULT}", lambda m: m[1] or f"{m[2]}'{m[3]}'", text))
    while True:
        try:
            result = OmegaConf.select(OmegaConf.create(known), ".".join(here))
            return NOT_TEXT if OmegaConf.is_config(result) else result and str(result)
        except (OmegaConfBaseException, RecursionError) as error:
            dots, names = _absent_key(str(error))
        if dots > len(keys):
            raise ExpressionError("the dots lead above the top of the config.")
        start = len(keys) - dots if dots else 0
        value = look_up((*keys[:start], *names))
        if len(value) * text.count("${") > 64 * MAX_CHARACTERS:  # before repeats of it fill the memory
            raise ExpressionError(f"it expands past the limit of {MAX_CHARACTERS:,} characters.")
        _put(known, (*here[:start], *names), re.sub(r"^(\\*\?\?\?)\Z", r"\\\1", escape(value)))


def _absent_key(message: str) -> tuple[int, list[str]]:
    """The number of leading dots, and the names, of the key that OmegaConf's error says it lacks."""
    if unset := re.search("variable '(.*)' not found", message):
        raise ExpressionError(f"the environment variable {unset[1]} is not set.")
    if not (absent := re.search(r"(?:Interpolation|resolving) key '(\.*)(.+?)'", message)):
        raise ExpressionError(r"not a valid ${...}. To mean these characters, write \${.")
    names = re.findall(r"(?:\\.|[^.\[\]])+", absent[2])
    return len(absent[1]), [re.sub(r"\\([^\w\s])", r"\1", name) for name in names]


def _put(mapping: dict[str, Any], path: Keys, text: str) -> None:
    for name in path[:-1]:
        mapping = mapping.setdefault(name, {NOT_TEXT: ""})  # the key shows if the mapping is put in a text
    if not path or path[-1] in mapping:  # OmegaConf spells this key in another way, and would ask for ever
        raise ExpressionError("a key in it cannot be looked up.")
    mapping[path[-1]] = {NOT_TEXT: ""} if text == NOT_TEXT else text
