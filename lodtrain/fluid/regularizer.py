"""Weight decay."""

from __future__ import annotations

from dataclasses import dataclass
from typing import final

from lodtrain.fluid.refusal import refuse_others

__all__ = ["L2Decay", "L2DecayRegularizer"]
__getattr__ = refuse_others(__name__, __all__)


@final
@dataclass(frozen=True)
class L2Decay:
    """Adds the coefficient times the parameter to its gradient, after clipping."""

    regularization_coeff: float = 0.0


L2DecayRegularizer = L2Decay
