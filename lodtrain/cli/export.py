"""lodtrain export"""

from __future__ import annotations

from importlib.util import find_spec

import click

from lodtrain.cli import options
from lodtrain.errors import UserError


@click.command()
@click.argument("model")
@click.option("--output", metavar="FILE", required=True, help="The ONNX file to write.")
@click.option("--state", is_flag=True, help="Take and give the recurrent states, to read chunk by chunk.")
@options.plugin
def export(model: str, output: str, state: bool) -> None:
    """Write a model as ONNX, once ONNX Runtime agrees with the engine."""
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise UserError("export needs onnx and onnxruntime. Run: pip install 'lodtrain[onnx]'")
    from lodtrain.interop import onnx

    try:
        difference = onnx.export(model, output, state)
    except onnx.Disagreement as error:
        raise click.ClickException(str(error)) from None
    print(f"{output}: agrees with the engine within {difference:.1e}")
