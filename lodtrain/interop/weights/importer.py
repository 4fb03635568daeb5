"""Matching a source's tensors to a config's parameters, with every mismatch reported at once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import final

import numpy as np

from lodtrain import checkpoint
from lodtrain.checkpoint.patterns import match, renamed
from lodtrain.config import dump
from lodtrain.data import store_fields
from lodtrain.errors import UserError, log, raise_together, suggest
from lodtrain.graph import Variable
from lodtrain.interop.attribution import layer_error
from lodtrain.interop.weights import combined, dropout_scale, fluid, pytorch
from lodtrain.interop.weights.formats import read_weights
from lodtrain.interop.weights.recipes import Recipe, Shape, roles
from lodtrain.interop.weights.vocabularies import fields_from, renumberings
from lodtrain.lod import Array
from lodtrain.model import ModelConfig, Network


def import_model(
    source: Path,
    config: ModelConfig,
    output: Path,
    *,
    renames: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
    names: Path | None = None,
    vocabularies: Mapping[str, str] | None = None,
    unknown: str | None = None,
    boundary: str | None = None,
) -> dict[str, list[str]]:
    """Write a checkpoint, and return the source's names for each parameter. The options are the command's."""
    if output.resolve().is_relative_to(source.resolve()):
        raise UserError("this would be written over the source. Choose another --output.", output)
    tool, tensors = read_weights(source)
    fields, places = fields_from(config, vocabularies or {}, unknown, boundary)
    matcher = _Matcher(Network(config, fields), places, tool, source)
    if isinstance(tensors, list) and names:
        tensors = combined.named_by_file(tensors, names, source)
    elif isinstance(tensors, list):
        tensors = combined.named_by_shape(tensors, matcher.namings(), source)
    elif names:
        raise UserError("this source has names of its own. To change them, use --rename.", "--names")
    parameters, origins = matcher.match(tensors, renames or {}, ignore)
    checkpoint.save(output, checkpoint.Checkpoint(dump(config), store_fields(fields), parameters))
    return origins


@final
class _Matcher:
    def __init__(self, network: Network, places: Mapping[str, Array], tool: str, source: Path) -> None:
        self._network, self._source, self._is_fluid = network, source, tool == "Fluid"
        self._roles = roles(network.program)
        self._defaults = fluid.default_names(self._roles)
        self._renumberings = renumberings(network, places)
        self._errors: list[UserError] = []

    def namings(self) -> list[list[dict[str, Shape]]]:
        """For each kind of layer, its parameters' shapes under Fluid's default names, and under their own."""
        raise_together(self._objections())
        kinds: dict[str, list[dict[str, Shape]]] = {}
        for it in self._network.parameters():
            default, own = kinds.setdefault(self._roles[it].kind if it in self._roles else "", [{}, {}])
            default[self._defaults.get(it.name, it.name)] = own[it.name] = self._shape(it)
        return list(kinds.values())

    def match(
        self, tensors: Mapping[str, Array], renames: Mapping[str, str], ignore: Sequence[str]
    ) -> tuple[dict[str, Array], dict[str, list[str]]]:
        self._errors += self._objections()
        written = self._renamed(list(tensors), renames, ignore)
        parameters, origins = {}, {}
        for parameter in self._network.parameters():
            recipes = self._recipes(parameter)
            recipe = next((it for it in recipes if not written.keys().isdisjoint(it.parts)), None)
            found = {name: written[name] for name in recipe.parts if name in written} if recipe else {}
            origins[parameter.name] = list(found.values())
            if recipe is None or len(found) < len(recipe.parts):
                wanted = " or ".join(" and ".join(map(repr, it.parts)) for it in recipes)
                self._complain(
                    f"{parameter.name} {list(self._shape(parameter))} is missing: it needs {wanted}."
                )
            elif all([self._fits(parameter, it, tensors[it], recipe.parts[k]) for k, it in found.items()]):  # noqa: C419
                array = recipe.make(*(tensors[it] for it in found.values()))
                for renumbering in self._renumberings.get(parameter.name, ()):
                    array = renumbering.apply(array)
                parameters[parameter.name] = array.astype(np.float32)
        used = {name for found in origins.values() for name in found}
        self._report_unused({name: tensors[name].shape for name in written.values() if name not in used})
        factors = self._row_factors()
        raise_together(self._errors)
        for name, rows in factors.items():
            parameters[name] = (parameters[name] * rows[:, None]).astype(np.float32)
        if factors:
            log.info(f"Folded the GRU's factor of 1 - dropout_prob into {', '.join(factors)}.")
        return parameters, origins

    def _complain(self, message: str) -> None:
        self._errors.append(UserError(message, self._source))

    def _objections(self) -> Iterator[UserError]:
        for role in self._roles.values():
            for message in (fluid if self._is_fluid else pytorch).objections(role):
                yield layer_error(self._network.block, role.node, message)
        for parameter, role in self._roles.items():
            adds = any((it.places < 0).any() for it in self._renumberings.get(parameter.name, ()))
            if adds and role.kind == "fc" and role.node.inputs[1] is None:
                message = "without a bias, this cannot rule out a token that the vocabulary file lacks."
                yield layer_error(self._network.block, role.node, f"{message} Give --unknown and --boundary.")

    def _row_factors(self) -> dict[str, Array]:
        try:
            return dropout_scale.row_factors(self._network.block) if self._is_fluid else {}
        except UserError as error:
            self._errors.append(error)
            return {}

    def _shape(self, parameter: Variable) -> Shape:
        """With the source's vocabularies."""
        changes = self._renumberings.get(parameter.name, ())
        return reduce(lambda shape, it: it.source_shape(shape), changes, parameter.shape)

    def _recipes(self, parameter: Variable) -> list[Recipe]:
        """Under its own name, a parameter is taken in lodtrain's layout, which is also Fluid's."""
        name, shape, role = parameter.name, self._shape(parameter), self._roles.get(parameter)
        own = Recipe({name: shape})
        if role is None:
            return [own]
        if not self._is_fluid:
            return [pytorch.recipe(name, shape, role), own]
        others = [self._defaults.get(name), *fluid.shared_bias(name, role)]
        return [own, *(Recipe({it: shape}) for it in others if it and it != name)]

    def _fits(self, parameter: Variable, name: str, array: Array, shape: Shape) -> bool:
        if array.shape != shape:
            self._complain(f"{name!r} is {list(array.shape)}, and {parameter.name} needs {list(shape)}.")
        elif array.dtype.kind != "f" or not (np.abs(array) <= np.finfo(np.float32).max).all():
            self._complain(f"{name!r} holds values that are not finite floats.")
        else:
            return True
        return False

    def _renamed(self, names: list[str], renames: Mapping[str, str], ignore: Sequence[str]) -> dict[str, str]:
        """The source's names, by the name to match. The first rename that fits a name applies."""
        for option, patterns in (("--rename", renames), ("--ignore", ignore)):
            for pattern in patterns:
                if not any(match(pattern, name) for name in names):
                    self._complain(f"{option} {pattern!r} fits no tensor. {suggest(pattern, names)}")
        raise_together(
            UserError(f"{old}={new} needs as many * on each side.", "--rename")
            for old, new in renames.items()
            if old.count("*") != new.count("*")
        )
        written: dict[str, str] = {}
        for name in names:
            if any(match(pattern, name) for pattern in ignore):
                continue
            if (other := written.setdefault(target := renamed(name, renames), name)) != name:
                self._complain(f"{other!r} and {name!r} would both be called {target!r}.")
        return written

    def _report_unused(self, shapes: Mapping[str, Shape]) -> None:
        state = {name for name in shapes if self._is_fluid and fluid.OPTIMIZER_STATE.fullmatch(name)}
        if state:
            log.info(f"Left out {len(state)} tensors of the optimiser's state.")
        for name, shape in shapes.items():
            if name not in state:
                self._complain(f"{name!r} {list(shape)} matches no parameter. Use --rename or --ignore.")
