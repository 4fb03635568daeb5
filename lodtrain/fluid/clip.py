"""Gradient clipping."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import final

from lodtrain.fluid.framework import Parameter, Program, Variable, default_main_program, name_of
from lodtrain.fluid.refusal import refuse_others

__all__ = ["GradientClipByGlobalNorm", "set_gradient_clip"]
__getattr__ = refuse_others(__name__, __all__)


@final
@dataclass(frozen=True)
class GradientClipByGlobalNorm:
    """Scales gradients by clip_norm / max(clip_norm, their joint norm). `need_clip` picks the parameters."""

    clip_norm: float
    group_name: str = "default_group"
    need_clip: Callable[[Parameter], bool] | None = None


def set_gradient_clip(
    clip: GradientClipByGlobalNorm,
    param_list: Iterable[Variable | str] | None = None,
    program: Program | None = None,
) -> None:
    """Clip in a later `minimize`, unless its optimiser has a `grad_clip`."""
    if not isinstance(clip, GradientClipByGlobalNorm):
        raise TypeError(f"set_gradient_clip: expected a GradientClipByGlobalNorm, got {type(clip).__name__}")
    block = (program or default_main_program()).global_block()
    chosen = None if param_list is None else {block.var(name_of(entry)).name for entry in param_list}
    for parameter in block.all_parameters():
        if chosen is None or parameter.name in chosen:
            parameter.gradient_clip_attr = clip
