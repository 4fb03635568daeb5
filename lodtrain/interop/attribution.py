"""Which of a config's layers an op belongs to, so that a refusal can name it."""

from __future__ import annotations

from lodtrain.errors import UserError
from lodtrain.graph import Node
from lodtrain.graph.plan import prune
from lodtrain.model.build.block import Block


def layer_error(block: Block, node: Node, message: str) -> UserError:
    """Layers finish after those that they read, so the first to need a node is the one that made it."""
    for name, outputs in block.built.items():
        needed = prune(block.assembly.program.nodes, outputs.values())
        if any(it.outputs == node.outputs for it in needed):
            return block.layers[name].error(message)
    return UserError(message, "model")
