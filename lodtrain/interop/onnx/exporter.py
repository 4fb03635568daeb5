"""From a checkpoint to a checked ONNX file."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx

from lodtrain import backends, checkpoint
from lodtrain.checkpoint.network import rebuild
from lodtrain.errors import UserError, log, raise_together
from lodtrain.files import write_bytes
from lodtrain.interop.onnx.translation import Translation
from lodtrain.interop.onnx.verification import check


def export(source: str | Path, output: str | Path, state: bool = False) -> float:
    """Write a model as ONNX, if it agrees with the engine. Returns the largest difference found.

    With `state`, the model reads sequences in chunks: it takes and gives its layers' states.
    """
    if Path(output).suffix == ".safetensors" or Path(output).resolve() == Path(source).resolve():
        raise UserError("this is the name of a checkpoint. Choose one such as model.onnx.", output)
    stored = checkpoint.load(source)
    network, scope = rebuild(stored), stored.move_to_scope()
    raise_together(
        UserError(f"parameter {name!r} is not finite. Export an earlier checkpoint.", source)
        for name, array in scope.items()
        if not np.isfinite(array).all()
    )
    translation = Translation(network.stepping if state else network, scope, state)
    for warning in translation.warnings():
        log.warning(warning)
    data = translation.model().SerializeToString()
    onnx.checker.check_model(data, full_check=True)
    difference = check(data, translation, scope, backends.select("cpu"))
    write_bytes(output, data)
    return difference
