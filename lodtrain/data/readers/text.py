"""Plain text, a line an example."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import final

from lodtrain.data.example import Example, Header
from lodtrain.data.readers.base import Description, Evidence, File, Reader, Request, by_extension, is_blank
from lodtrain.errors import UserError

FASTTEXT_PREFIX = "__label__"

_LABELS = r"__label__(?P<label>\S+(?:\s+__label__\S+)*)"
_FASTTEXT = (rf"{_LABELS}\s+(?P<text>.*)", rf"(?P<text>.*?)\s+{_LABELS}\s*")
_LABELLED = (
    r"(?P<label>[-+]?\d+)\s+(?P<text>.*)",
    r"(?P<label>[A-Z]+):\w+\s+(?P<text>.*)",
    r"(?P<label>[\w-]+)(?:\t| *\|+ *|[,;](?! ))(?P<text>.*)",
    r"(?P<text>.*?)(?:\t| *\|+ *|[,;@])(?P<label>[\w-]+) *",
    r"(?P<text>.*)\s(?P<label>-?\d) *",
)
# Any text has a first and a last word, so these are labels only on request.
_ON_REQUEST = (r"(?P<label>[^\s:]+):?\s+(?P<text>.*)", r"(?P<text>.*)\s(?P<label>[\w-]+) *")


@final
class Text(Reader, format="text"):
    """A line is an example, which `pattern` may split into columns."""

    extensions = (".txt",)
    options = (*Reader.options, "pattern", "stream")

    def read(self, file: File, request: Request) -> Iterator[Example]:
        options = request.options
        pattern = re.compile(options.pattern) if options.pattern else None
        names = list(pattern.groupindex) if pattern else ["text"]
        header = Header(names, len(names))
        whole = header if request.only_input is None else Header([str(request.only_input)])
        plain = header if header.matches(request.only_input or 0) else whole
        for where, line in file.lines():
            if is_blank(line) and not options.stream and request.only_input is None:
                continue
            if pattern is None:
                yield Example(plain, [line], where)
            elif match := _match(pattern, line):
                yield Example(header, list(match.groupdict("").values()), where)
            elif request.only_input is not None:
                yield Example(whole, [line], where)
            else:
                raise UserError(f"{line[:60]!r} does not match data.pattern, {options.pattern}", where)

    def recognise(self, file: File, request: Request) -> Evidence:
        is_fasttext = re.match(r"__label__[^\s,;]+ ", file.first_line())
        return (
            Evidence.CONTENT
            if is_fasttext and by_extension(file.source.name) in (None, self)
            else Evidence.WEAK
        )

    def describe(self, file: File, request: Request) -> Description:
        lines = [line.strip() + " " for line in file.sample() if line.strip()]
        classes = {}
        for pattern in (*_FASTTEXT, *_LABELLED, *(_ON_REQUEST if "label" in request.columns else ())):
            labels = [match["label"] for line in lines if (match := re.fullmatch(pattern, line))]
            # A few lines may lack their label. Reading then names them.
            if len(labels) >= 0.98 * len(lines):
                if pattern in _FASTTEXT:
                    classes[pattern] = 0
                elif 1 < len(set(labels)) <= len(lines) / 2:
                    classes[pattern] = len(set(labels))
        if not classes:
            return Description(["text"])
        pattern = min(classes, key=classes.__getitem__)
        return Description(["label", "text"], {"pattern": pattern}, {"label": "label", "text": "text"})


def _match(pattern: re.Pattern[str], line: str) -> re.Match[str] | None:
    # Editors add spaces at a line's ends, and remove the one before an empty text.
    return pattern.fullmatch(line.strip(" \t")) or pattern.fullmatch(line) or pattern.fullmatch(line + " ")
