"""lodtrain import"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from lodtrain.cli.output import table
from lodtrain.errors import UserError


def _pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given:
        key, _, value = text.partition("=")
        if not (key and value) or key in pairs:
            problem = "is given twice" if key in pairs else f"is not of the form {option.metavar}"
            raise click.BadParameter(f"{text!r} {problem}.")
        pairs[key] = value
    return pairs


@click.command("import")
@click.argument("source", type=Path)
@click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--config", metavar="CONFIG", required=True, type=Path, help="Describes the source's network.")
@click.option("--output", metavar="FILE", required=True, type=Path, help="The checkpoint to write.")
@click.option(
    "--rename",
    "renames",
    metavar="OLD=NEW",
    multiple=True,
    callback=_pairs,
    help="Rename tensors before matching. A * carries over, as in 'lstm.*=encoder.*'.",
)
@click.option("--ignore", metavar="PATTERN", multiple=True, help="Leave these tensors out.")
@click.option("--names", metavar="FILE", type=Path, help="The names in a combined Fluid file, one a line.")
@click.option(
    "--vocabulary",
    "vocabularies",
    metavar="FIELD=FILE",
    multiple=True,
    callback=_pairs,
    help="The tokens or classes of a field, in the source's order.",
)
@click.option("--unknown", metavar="TOKEN", help="What the vocabulary files call <unk>.")
@click.option("--boundary", metavar="TOKEN", help="What the vocabulary files call </s>.")
def import_(source: Path, overrides: tuple[str, ...], config: Path, output: Path, **matching: Any) -> None:
    """Make a checkpoint from Fluid or PyTorch weights.

    SOURCE is a Fluid folder, combined file or .pdparams, or a PyTorch state dict as safetensors.
    """
    from lodtrain.interop.weights import import_model
    from lodtrain.training.options import load_config

    if output.resolve() == config.resolve():
        raise UserError("this is the config. Choose another --output.", output)
    origins = import_model(source, load_config(config, overrides), output, **matching)
    print(table(["parameter", "from"], [[name, " + ".join(parts)] for name, parts in origins.items()]))
    print(f"{output}: {len(origins)} parameters")
