"""A network's layers, and how its graph is rewritten."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from lodtrain.graph import Node, Variable
from lodtrain.graph.plan import PASSES, prune
from lodtrain.model import Network


def describe_layers(network: Network) -> list[dict[str, Any]]:
    """A parameter that layers share is listed under each."""
    nodes, layers = _nodes_by_layer(network), []
    for name, options in network.config.model.items():
        output = network.block.built[name][""]
        read = {variable for node in nodes[name] for variable in node.inputs}
        parameters = [
            {
                "name": it.name,
                "shape": list(it.shape),
                "count": math.prod(it.shape),
                "trainable": not it.stop_gradient,
            }
            for it in network.parameters()
            if it in read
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
    owners = {node.outputs: name for name, nodes in _nodes_by_layer(network).items() for node in nodes}
    losses = [head.loss for head in network.heads.values()]
    before, fusions = prune(network.program.nodes, losses), []
    for rewrite in PASSES:
        after = prune(rewrite(before, losses), losses)
        kept = {id(node.op) for node in after}
        if replaced := [owners.get(node.outputs) for node in before if id(node.op) not in kept]:
            layers = [name for name in network.config.model if name in replaced]
            fusions.append({"name": rewrite.__name__, "layers": layers})
        before = after
    return fusions


def _nodes_by_layer(network: Network) -> dict[str, list[Node]]:
    """Layers are built after those that they read, so each has the nodes that no earlier one needs."""
    claimed: set[tuple[Variable, ...]] = set()
    found = {}
    for name, outputs in network.block.built.items():
        ends: Iterable[Variable] = outputs.values()
        if name in network.heads:
            ends = [*ends, network.heads[name].loss]
        found[name] = [it for it in prune(network.program.nodes, ends) if it.outputs not in claimed]
        claimed.update(it.outputs for it in found[name])
    return found
