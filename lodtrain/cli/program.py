"""The group of commands, and the exit status that each ending gets."""

from __future__ import annotations

import io
import logging
import os
import sys

import click

from lodtrain.cli import completion
from lodtrain.cli.average import average
from lodtrain.cli.check import check
from lodtrain.cli.diff import diff
from lodtrain.cli.evaluate import evaluate
from lodtrain.cli.export import export
from lodtrain.cli.generate import generate
from lodtrain.cli.import_ import import_
from lodtrain.cli.init import init
from lodtrain.cli.inspect import inspect
from lodtrain.cli.predict import predict
from lodtrain.cli.report import report
from lodtrain.cli.serve import serve
from lodtrain.cli.streams import standard_streams
from lodtrain.cli.sweep import sweep
from lodtrain.cli.train import train
from lodtrain.cli.version import show_version
from lodtrain.errors import UserError, log


@click.group(
    commands=[
        init,
        check,
        train,
        sweep,
        evaluate,
        predict,
        serve,
        generate,
        inspect,
        diff,
        average,
        report,
        import_,
        export,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=show_version,
    help="Show the version and the kernels in use, and exit.",
)
def lodtrain() -> None:
    """Train recurrent networks on sequences of unequal length.

    MODEL is a checkpoint file, or a run folder for its best checkpoint.
    """


def run(arguments: list[str]) -> int:
    with standard_streams():
        handler, level = logging.StreamHandler(), log.level
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            return _status(arguments)
        finally:
            log.removeHandler(handler)
            log.setLevel(level)


def _status(arguments: list[str]) -> int:
    try:
        if instruction := os.environ.get(completion.VARIABLE):
            return completion.complete(lodtrain, instruction)
        # Click's own main is not used, since it gives status 1 for Ctrl-C and for a closed pipe.
        with lodtrain.make_context("lodtrain", arguments) as context:
            lodtrain.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as error:
        return error.exit_code
    except click.ClickException as error:
        error.show(message := io.StringIO())
        log.error(message.getvalue().rstrip())
        return error.exit_code
    except UserError as error:
        log.error(str(error))
        return 2
    except BrokenPipeError:
        return 0  # the reader has all it wants
    except OSError as error:
        log.error(f"{error.filename or 'lodtrain'}: {error.strerror or error}.")
        return 1
    except MemoryError:
        log.error("lodtrain: out of memory. Try smaller batches, shorter sequences or a smaller model.")
        return 1
    return 0
