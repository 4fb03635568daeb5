"""From a config to Programs, with the heads that give them a loss, metrics and predictions.

network = Network(config, splits.fields, initializer)   # config is a ModelConfig
train = network.prepare(splits.train)                   # keep network.statistics in training["statistics"]
objective, scorer = Objective(network, backend), Scorer(network, backend)

step = objective(batch, scope, number, state)           # .sums, .counts, .gradients, .state
objective.loss(step.sums, step.counts)
scorer(splits.valid, scope)                             # {"examples", "loss", "metrics"}
network.monitor().beats(score, record)                  # by the first head's main metric
"""

from lodtrain.model.build.assembly import State
from lodtrain.model.build.block import LayerOptions
from lodtrain.model.config import ModelConfig
from lodtrain.model.network import Monitor, Network
from lodtrain.model.objective import Objective, StepResult
from lodtrain.model.scorer import Scorer, flat_scores, shortcut_scores

__all__ = [
    "LayerOptions",
    "ModelConfig",
    "Monitor",
    "Network",
    "Objective",
    "Scorer",
    "State",
    "StepResult",
    "flat_scores",
    "shortcut_scores",
]
