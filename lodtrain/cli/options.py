"""Options that several commands share."""

from collections.abc import Callable

import click

input_format = click.option(
    "--input-format",
    metavar="FORMAT",
    help="The file's format, such as csv. Default: by its name and content.",
)
encoding = click.option(
    "--encoding", metavar="NAME", help="The file's encoding. Default: UTF-8 or UTF-16, else that of train."
)
sheet = click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")

_device = click.option("--device", metavar="NAME", default="auto", help="auto, cpu, cuda or cuda:N.")
_threads = click.option(
    "--threads", metavar="N", type=click.IntRange(min=1), help="Default: the usable cores."
)
_precision = click.option(
    "--precision",
    type=click.Choice(["float32", "bfloat16", "int8"]),
    default="float32",
    help="That of the matrix products. The lower ones are faster, and need the CPU.",
)


def backend(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the arguments `device`, `threads` and `precision` of `inference.load`."""
    return _device(_threads(_precision(command)))


def _run_plugins(context: click.Context, option: click.Parameter, plugins: tuple[str, ...]) -> None:
    if plugins and not context.resilient_parsing:  # completing a command line must run nothing
        from lodtrain.config.plugins import run_plugin

        for name in plugins:
            run_plugin(name, "--plugin")


plugin = click.option(
    "--plugin",
    metavar="FILE",
    multiple=True,
    expose_value=False,
    callback=_run_plugins,
    help="Run this Python file or module, which the model needs. Repeatable.",
)
further_plugins = click.option(
    "--plugin", "plugins", metavar="FILE", multiple=True, help="Add to the config's plugins. Repeatable."
)
