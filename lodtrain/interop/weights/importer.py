"""Matching a source's tensors to a config's parameters, with every mismatch reported at once."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, final

import numpy as np

from lodtrain import checkpoint
from lodtrain.checkpoint.patterns import match, renamed
from lodtrain.config import dump
from lodtrain.data import store_fields
from lodtrain.errors import UserError, log, raise_together, suggest
from lodtrain.graph import Variable
from lodtrain.interop.weights import combined, fluid
from lodtrain.interop.weights.formats import read_weights
from lodtrain.interop.weights.recipes import Recipe, Shape, with_steps
from lodtrain.interop.weights.tool import Tool
from lodtrain.interop.weights.vocabularies import fields_from, renumberings
from lodtrain.lod import Array
from lodtrain.model import ModelConfig, Network
from lodtrain.ops.embedding import Embedding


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
    matcher = _Matcher(tool(Network(config, fields)), places, source)
    if isinstance(tensors, list) and names:
        tensors = combined.named_by_file(tensors, names, source)
    elif isinstance(tensors, list):
        tensors = combined.named_by_shape(tensors, matcher.namings(), source)
    elif names:
        raise UserError("this source has names of its own. To change them, use --rename.", "--names")
    parameters, origins = matcher.match(tensors, renames or {}, ignore)
    stored = dump(config)
    matcher.move_padding(stored, parameters)
    checkpoint.save(output, checkpoint.Checkpoint(stored, store_fields(fields), parameters))
    return origins


@final
class _Matcher:
    def __init__(self, tool: Tool, places: Mapping[str, Array], source: Path) -> None:
        self._tool = tool
        self._network = tool.network
        self._source = source
        self._renumberings = renumberings(tool.network, places)
        self._errors: list[UserError] = []

    def namings(self) -> list[list[dict[str, Shape]]]:
        """For each kind of layer, its parameters' shapes under Fluid's default names, and under their own."""
        raise_together(self._objections(()))
        default_names = fluid.default_names(self._tool.roles)
        by_type: dict[str, list[dict[str, Shape]]] = {}
        for parameter in self._network.parameters():
            role, shape = self._tool.roles.get(parameter), self._shape(parameter)
            default, listed, own = by_type.setdefault(role.layer_type if role else "", [{}, {}, {}])
            name = default_names.get(parameter.name, parameter.name)
            default[name] = shape
            listed |= fluid.listed_weights(name, role, shape) if role and role.widths else {name: shape}
            own[parameter.name] = shape
        return [[way for at, way in enumerate(ways) if way not in ways[:at]] for ways in by_type.values()]

    def match(
        self, tensors: Mapping[str, Array], renames: Mapping[str, str], ignore: Sequence[str]
    ) -> tuple[dict[str, Array], dict[str, list[str]]]:
        """Each parameter's values, and the source's names of the tensors that made it."""
        source_names = self._renamed(list(tensors), renames, ignore)
        self._errors += self._objections(source_names)
        for table, field in self._network.assembly.tables.items():
            # Lodtrain's own table already ends with the row for the classes that train lacks.
            is_whole = table.name in source_names and tensors[source_names[table.name]].shape == table.shape
            if is_whole and not field.has_unknown_token:
                self._renumberings.pop(table.name)
        parameters, origins = {}, {}
        for parameter in self._network.parameters():
            recipe = self._choose_recipe(parameter, source_names)
            names = [source_names[part] for part in recipe.parts if part in source_names]
            origins[parameter.name] = names
            if len(names) < len(recipe.parts):
                self._report_missing(parameter)
            elif self._check_parts(parameter, recipe, names, tensors):
                parameters[parameter.name] = self._make(parameter, recipe, [tensors[name] for name in names])
        used = {name for names in origins.values() for name in names}
        self._report_unused({name: tensors[name].shape for name in source_names.values() if name not in used})
        factors = self._row_factors()
        raise_together(self._errors)
        for name, rows in factors.items():
            parameters[name] = (parameters[name] * rows[:, None]).astype(np.float32)
        if factors:
            log.info(f"Folded the GRU's factor of 1 - dropout_prob into {', '.join(factors)}.")
        for note in self._tool.notes():
            log.info(note)
        return parameters, origins

    def move_padding(self, config: dict[str, Any], parameters: Mapping[str, Array]) -> None:
        """A config's padding_idx is an id of the source. The stored one is the id that its token has now."""
        nodes = [node for node in with_steps(self._network.program.nodes) if isinstance(node.op, Embedding)]
        for where, table in {node.layer.where: node.inputs[0] for node in nodes}.items():
            layer = reduce(getitem, where.key.split("."), config)
            padding = layer.get("padding_idx")
            if padding is not None and table and table.name in self._renumberings:
                places, rows = self._renumberings[table.name][0].places, self._shape(table)[0]
                if not -rows <= padding < rows:
                    raise UserError(f"padding_idx is outside the source, which has {rows} rows.", where)
                # One token may serve as both <unk> and </s>.
                *copies, layer["padding_idx"] = np.flatnonzero(places == padding % rows).tolist()
                parameters[table.name][copies] = 0
                log.info(f"{where.key}: in the new vocabulary, padding_idx is {layer['padding_idx']}.")

    def _choose_recipe(self, parameter: Variable, available: Container[str]) -> Recipe:
        """The first recipe of which the source has all parts, or else some, or else the first of all."""

        def progress(recipe: Recipe) -> tuple[bool, bool]:
            found = [part in available for part in recipe.parts]
            return all(found), any(found)

        return max(self._recipes(parameter), key=progress)

    def _make(self, parameter: Variable, recipe: Recipe, parts: list[Array]) -> Array:
        array = recipe.make(*parts)
        for renumbering in self._renumberings.get(parameter.name, ()):
            array = renumbering.apply(array)
        return array.astype(np.float32)

    def _report_missing(self, parameter: Variable) -> None:
        wanted = " or ".join(" and ".join(map(repr, recipe.parts)) for recipe in self._recipes(parameter))
        self._complain(f"{parameter.name} {list(self._shape(parameter))} is missing: it needs {wanted}.")

    def _complain(self, message: str) -> None:
        self._errors.append(UserError(message, self._source))

    def _objections(self, names: Container[str]) -> Iterator[UserError]:
        for parameter, role in self._tool.roles.items():
            for message in self._tool.objections(parameter, names):
                yield UserError(message, role.node.layer.where)
            changes = self._renumberings.get(parameter.name, ())
            needs_bias = any(renumbering.unpredictable().any() for renumbering in changes)
            if needs_bias and role.layer_type == "fc" and role.node.inputs[1] is None:
                message = "without a bias, this cannot rule out a token that the vocabulary file lacks."
                yield UserError(
                    f"{message} Give --unknown and --boundary a token each.", role.node.layer.where
                )

    def _row_factors(self) -> dict[str, Array]:
        try:
            return self._tool.row_factors()
        except UserError as error:
            self._errors.append(error)
            return {}

    def _shape(self, parameter: Variable) -> Shape:
        """The parameter's shape under the source's vocabularies."""
        shape = parameter.shape
        for renumbering in self._renumberings.get(parameter.name, ()):
            shape = renumbering.source_shape(shape)
        return shape

    def _recipes(self, parameter: Variable) -> list[Recipe]:
        shape = self._shape(parameter)
        if parameter not in self._tool.roles:
            return [Recipe({parameter.name: shape})]
        return self._tool.recipes(parameter, shape)

    def _check_parts(
        self, parameter: Variable, recipe: Recipe, names: list[str], tensors: Mapping[str, Array]
    ) -> bool:
        """Report each of the named tensors that is unusable, and return whether there is none."""
        known = len(self._errors)
        for name, shape in zip(names, recipe.parts.values(), strict=True):
            array = tensors[name]
            if array.shape != shape:
                problem = f"{name!r} is {list(array.shape)}, and {parameter.name} needs {list(shape)}."
                self._complain(f"{problem} {self._tool.advice_on_shape(parameter, array.shape)}".rstrip())
            elif array.dtype.kind != "f" or not (np.abs(array) <= np.finfo(np.float32).max).all():
                self._complain(f"{name!r} holds values that are not finite floats.")
        return len(self._errors) == known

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
            target = renamed(name, renames)
            if (other := written.setdefault(target, name)) != name:
                self._complain(f"{other!r} and {name!r} would both be called {target!r}.")
        return written

    def _report_unused(self, shapes: Mapping[str, Shape]) -> None:
        state = set(filter(self._tool.is_optimizer_state, shapes))
        if state:
            log.info(f"Left out {len(state)} tensors of the optimiser's state.")
        for name, shape in shapes.items():
            if name not in state:
                advice = self._tool.advice_on_unused(name)
                self._complain(f"{name!r} {list(shape)} matches no parameter. {advice}")
