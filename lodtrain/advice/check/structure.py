"""A network's layers, and how its graph is rewritten."""

from __future__ import annotations

import math
from typing import Any

from lodtrain.graph import Node
from lodtrain.graph.compile.stretches import obstacle
from lodtrain.graph.plan import PASSES, RUN_PASSES, Plan, prune
from lodtrain.model import Network


def describe_layers(network: Network) -> list[dict[str, Any]]:
    """A parameter that layers share is listed under each."""
    layers = []
    for name, options in network.config.model.items():
        output = network.block.built[name][""]
        read = {
            variable for node in network.program.nodes if _layer(node) == name for variable in node.inputs
        }
        parameters = [
            {
                "name": parameter.name,
                "shape": list(parameter.shape),
                "count": math.prod(parameter.shape),
                "trainable": not parameter.stop_gradient,
            }
            for parameter in network.parameters()
            if parameter in read
        ]
        layers.append(
            {
                "name": name,
                "type": options.type_name,
                "shape": list(output.shape),
                "lod_level": output.lod_level or 0,
                "parameters": parameters,
            }
        )
    return layers


def describe_fusions(network: Network) -> list[dict[str, Any]]:
    """Each pass that changes the training graph, and the layers whose ops it replaces."""
    losses = [head.training_loss for head in network.heads.values()]
    before, fusions = prune(network.program.nodes, losses), []
    for rewrite in PASSES + RUN_PASSES:
        after = prune(rewrite(before, losses), losses)
        kept = {id(node.op) for node in after}
        if replaced := [_layer(node) for node in before if id(node.op) not in kept]:
            layers = [name for name in network.config.model if name in replaced]
            fusions.append({"name": rewrite.__name__, "layers": layers})
        before = after
    return fusions


def describe_obstacles(network: Network) -> list[dict[str, Any]]:
    """The ops of training and scoring that are not compiled, and why."""
    results = [variable for head in network.heads.values() for variable in (head.loss, *head.outputs)]
    found = {
        (_layer(node), type(node.op).__name__, reason): None
        for node in Plan(network.program.nodes, results).nodes
        if (reason := obstacle(node))
    }
    return [{"layer": layer, "op": op, "reason": reason} for layer, op, reason in found]


def _layer(node: Node) -> str | None:
    """The outermost layer that made a node. The objective's own nodes have none."""
    return next(iter(node.layer.path), None)
