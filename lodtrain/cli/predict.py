"""lodtrain predict"""

from __future__ import annotations

import os
import stat
import sys
from typing import Any

import click

from lodtrain.cli import options
from lodtrain.errors import UserError, log

_MOST_WAITING = 512  # examples read ahead from a pipe


@click.command()
@click.argument("model")
@click.argument("file", default="-")
@click.option("--keep", metavar="COLUMN", multiple=True, help="Copy a column into each answer. Repeatable.")
@click.option("--top-k", metavar="N", type=click.IntRange(min=1), help="Add the N likeliest answers.")
@click.option("--layer", metavar="NAME", help="Print a layer's vectors, or those of a gate in it.")
@click.option("--spans", is_flag=True, help="A tagger reads raw text, and answers in spans of characters.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "csv", "conll"]),
    default="jsonl",
    help="conll writes a tagger's input back with its tags.",
)
@options.input_format
@options.encoding
@options.sheet
@options.backend
@options.plugin
def predict(
    model: str,
    file: str,
    keep: tuple[str, ...],
    top_k: int | None,
    layer: str | None,
    spans: bool,
    form: str,
    input_format: str | None,
    encoding: str | None,
    sheet: str | None,
    **backend: Any,
) -> None:
    """Print an answer for each example of FILE, or of standard input, in order."""
    from lodtrain import inference
    from lodtrain.data.readers import FileForm

    if file == "-" and not sys.stdin:
        raise UserError("standard input is closed. Name a file.")
    predictor = inference.load(model, **backend).predictor(keep, top_k, layer, spans)
    writer = inference.WRITERS[form](predictor)
    if file == "-" and sys.stdin.isatty():
        log.info("Reading examples from the keyboard. Ctrl-D ends.")
    examples = predictor.inputs.read(file, FileForm(input_format, encoding, sheet))
    answered = None
    if _is_live(file):
        from lodtrain.cli.arrivals import as_they_arrive

        answered = ((batch, predictor(batch)) for batch in as_they_arrive(examples, _MOST_WAITING))
    unanswered = 0
    for batch, records in answered or predictor.in_batches(examples):
        unanswered += sum(isinstance(record, inference.Unanswered) for record in records)
        print(writer(batch, records), end="", flush=True)
    if unanswered:
        raise UserError(f"{unanswered:,} example(s), named above, have no answer.")


def _is_live(file: str) -> bool:
    """Whether reading may wait for a writer, as on a pipe or a terminal."""
    try:
        mode = os.stat(sys.stdin.fileno() if file == "-" else file).st_mode  # noqa: PTH116
    except (OSError, ValueError):  # a glob, a member of an archive, or a mistake that reading will name
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))
