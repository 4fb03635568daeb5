"""lodtrain generate"""

from __future__ import annotations

from typing import Any

import click

from lodtrain.cli import options


@click.command()
@click.argument("model")
@click.option("--prompt", metavar="TEXT", default="", show_default=False, help="The start of the text.")
@click.option("--max-tokens", metavar="N", default=200, help="The most tokens to add.")
@click.option("--temperature", metavar="T", default=1.0, help="Divides the scores. 0 takes the likeliest.")
@click.option("--top-k", metavar="N", type=int, help="Draw from only the N likeliest tokens.")
@click.option("--top-p", metavar="P", default=1.0, help="Draw from the likeliest that hold this probability.")
@click.option("--seed", metavar="N", type=int, help="Makes the draws repeatable.")
@options.backend
@options.plugin
def generate(
    model: str, prompt: str, device: str, threads: int | None, precision: str, **sampling: Any
) -> None:
    """Sample text from a language model."""
    from lodtrain import inference

    # Under a C locale, the bytes of an argument beyond ASCII arrive escaped.
    prompt = prompt.encode(errors="surrogateescape").decode(errors="replace")
    print(inference.load(model, device, threads, precision).generate(prompt, **sampling))
