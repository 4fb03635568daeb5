"""From a mapping of layers to ops: names, dependency order, and what a layer may ask for while it builds.

A layer that holds layers of its own builds them as a nested Block:

    x = context.input()
    with program.name_scope("then"):                    # a Block keeps the Program and scope it was made in
        block = context.nested(self.then, bound={"h": memory}, first_input=x, imported=split_by_mask)
    block.build()
    out = block.last()                                  # or block.resolve("cell.hidden", where)
    block.refuse_unused()
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Literal, final

from lodtrain import layers
from lodtrain.data import Field
from lodtrain.errors import UserError, Where, raise_together, suggest
from lodtrain.graph import Variable, current_program, program_guard
from lodtrain.layers.basic import joined
from lodtrain.layers.control import keyed_by
from lodtrain.model.build.assembly import Assembly
from lodtrain.model.build.layer import LayerOptions, Like, Outputs
from lodtrain.model.build.lineage import Lineage, Reach
from lodtrain.model.build.memory import check_fits
from lodtrain.model.build.names import name_errors, unknown_name


@final
class Block:
    """Layers that see one another, the `bound` names, and through `owner` the names outside.

    An outer layer is built when first named, in its own Program and scope. `imported` then turns its
    variable into the one to use inside, once for each variable.
    """

    def __init__(
        self,
        assembly: Assembly,
        layers: Mapping[str, LayerOptions],
        bound: Mapping[str, Variable],
        first_input: Variable | None = None,
        owner: LayerContext | None = None,
        imported: Callable[[Variable], Variable] | None = None,
    ) -> None:
        self.assembly = assembly
        self.layers = layers
        self.owner = owner
        self.first_input = first_input
        self.built: dict[str, Outputs] = {}
        self._bound = bound
        self._import = imported
        self._imported: dict[Variable, Variable] = {}
        self._program = current_program()
        self._scope_name = self._program.scope_name
        self._example_keys = self._program.example_keys
        self._building: list[str] = []
        self._used: set[str] = set()

    def names(self) -> list[str]:
        return [*self.layers, *self._bound, *(self.owner.block.names() if self.owner else ())]

    def build(self) -> None:
        """Build every layer, each after those that it names."""
        raise_together(name_errors(self.layers, self.names()))
        for name in self.layers:
            self._outputs(name)

    def last(self) -> Variable:
        """The result of the last layer."""
        return self.layer(list(self.layers)[-1])[""]

    def layer(self, name: str) -> Outputs:
        self._used.add(name)
        return self._outputs(name)

    def resolve(self, written: str, where: Where) -> Variable:
        """The variable that `name` or `name.output` means here."""
        name, _, output = written.partition(".")
        if name in self.layers and name in self._bound:
            other = "a memory or an input" if self.owner else "a field"
            raise UserError(f"{name!r} is both a layer and {other}. Rename the layer", where)
        if written in self._bound:
            return self._bound[written]
        if name in self.layers:
            outputs = self.layer(name)
            if output not in outputs or written.endswith("."):
                choices = [f"{name}.{it}".rstrip(".") for it in outputs]
                raise UserError(f"{name!r} has no output {output!r}. {suggest(written, choices)}", where)
            return outputs[output]
        if self.owner and name in self.owner.block.names():
            return self._from_outside(self.owner.outside(written, where))
        raise UserError(unknown_name(written, self.names()), where)

    def refuse_unused(self) -> None:
        raise_together(
            layer.error("nothing uses this layer. Name it in another layer's `input`, or remove it")
            for name, layer in self.layers.items()
            if name not in self._used and not layer.is_head
        )

    def above(self, name: str) -> str | None:
        """The nearest layer above that is not a head."""
        earlier = list(self.layers)[: list(self.layers).index(name)]
        return next((it for it in reversed(earlier) if not self.layers[it].is_head), None)

    def lineage(self, variable: Variable) -> Lineage:
        """What an owner made for this block, such as a memory, stems from all that the owner has read."""
        known = self.assembly.lineage.get(variable)
        return self.owner.lineage if known is None and self.owner else known or Lineage()

    def from_top(self, variable: Variable) -> Variable:
        """A variable of the outermost block, as this block sees it."""
        return self._from_outside(self.owner.block.from_top(variable)) if self.owner else variable

    def _from_outside(self, outer: Variable) -> Variable:
        if outer not in self._imported:
            with self._entered(self._scope_name):
                inner = self._imported[outer] = self._import(outer) if self._import else outer
            self.assembly.lineage[inner] = self.lineage(outer)
            if self.owner:  # a step may hand it on as its output or as a memory, with no layer in between
                self.owner._read(self.lineage(outer))
        return self._imported[outer]

    @contextmanager
    def _entered(self, scope_name: str) -> Iterator[None]:
        outer, self._program.scope_name = self._program.scope_name, scope_name
        try:
            with program_guard(self._program), keyed_by(self._example_keys):
                yield
        finally:
            self._program.scope_name = outer

    def _outputs(self, name: str) -> Outputs:
        if name in self.built:
            return self.built[name]
        written = self.layers[name]
        if name in self._building:
            circle = " -> ".join([*self._building[self._building.index(name) :], name])
            raise written.error(f"these layers need one another: {circle}. Change one `input`", "input")
        self._building.append(name)
        home, original = self._original(name)
        context = LayerContext(self, name, home, original)
        try:
            with self._entered(home._scope_name), self._program.name_scope(original):
                self.built[name] = context.finish(context.original.build(context))
            check_fits(self.assembly.parameter_count())
        except (TypeError, ValueError) as error:
            raise written.error(str(error)) from None
        self._building.pop()
        return self.built[name]

    def _original(self, name: str) -> tuple[Block, str]:
        """The layer that `name` is like, which may be itself, and its block."""
        block, seen = self, []
        while isinstance(layer := block.layers[name], Like):
            seen.append(layer)
            known = [it for it in block.names() if it != name and it not in self.assembly.fields]
            name = layer.like
            while name not in block.layers:
                if block.owner is None:
                    raise layer.error(f"there is no layer {name!r}. {suggest(name, known)}", "like")
                block = block.owner.block
            if block.layers[name] in seen:
                raise layer.error("this leads back to itself. Name a layer that has a `type`", "like")
            if self._is_inside(block.layers[name]):
                raise layer.error(f"this layer is a part of {name!r}, and so cannot apply it again", "like")
            if block.layers[name].is_head:
                raise layer.error("a head cannot be applied again. Share its param_attr.name instead", "like")
        return block, name

    def _is_inside(self, layer: LayerOptions) -> bool:
        return self.owner is not None and (self.owner.original is layer or self.owner.block._is_inside(layer))


@final
class Carry:
    """A state with one row a sequence. Start from `initial` (None means zeros), and `keep` the last value."""

    def __init__(self, assembly: Assembly, fed: Variable | None, start: Variable | None) -> None:
        self._assembly, self._fed = assembly, fed
        self.initial = fed or start
        if fed and start:
            self.initial = layers.elementwise_add(fed, layers.elementwise_mul(start, assembly.fresh))

    def keep(self, last: Variable) -> None:
        if self._fed:
            self._assembly.carried[self._fed] = last


@final
class LayerContext:
    """One layer being built. Under `like`, `inputs` are the copy's and `input_names` the original's."""

    def __init__(self, block: Block, name: str, home: Block, original: str) -> None:
        self.block = block
        self.name = name
        self.assembly = block.assembly
        self.lineage = Lineage()  # of all that the layer has read so far
        self._written = block.layers[name]
        self.original = home.layers[original]
        self.is_copy = self.original is not self._written
        above = home.above(original)
        self.input_names = self.original.input_names or ([above] if above else [])
        self._inputs: list[Variable] | None = None
        self._carries = False

    def inputs(self) -> list[Variable]:
        """The variables that `input` names, as they are."""
        if self._inputs is None:
            block, where = self.block, self._written.where("input")
            if names := self._written.input_names:
                self._inputs = [block.resolve(name, where) for name in names]
            elif above := block.above(self.name):
                self._inputs = [block.layer(above)[""]]
            elif block.first_input:
                self._inputs = [block.first_input]
            else:
                raise UserError(
                    f"the first layer needs an `input`. {suggest('', self.assembly.fields)}", where
                )
            for variable in self._inputs:
                self.lineage = self.lineage.merged(block.lineage(variable))
        return self._inputs

    def input(self) -> Variable:
        """The inputs joined by columns, the coarser repeated along the finest."""
        inputs = self.inputs()
        for name, variable in zip(self._written.input_names, inputs, strict=False):
            if len(inputs) > 1 and variable.dtype == "int64":
                raise UserError(
                    f"{name!r} holds ids, which cannot be joined. Give it an embedding layer of its own",
                    self._written.where("input"),
                )
        return joined(inputs)

    def resolve(self, name: str, where: Where) -> Variable:
        """The variable that another option names."""
        variable = self.block.resolve(name, where)
        self._read(self.block.lineage(variable))
        return variable

    def outside(self, name: str, where: Where) -> Variable:
        """What an outer name means to the layers inside. Under `like`, an input's name means the copy's."""
        if not self.is_copy or name not in self.input_names:
            return self.block.resolve(name, where)
        if len(self.inputs()) != len(self.input_names):
            raise self._written.error(
                f"the original has the inputs {', '.join(self.input_names)}. Name one for each", "input"
            )
        return self.inputs()[self.input_names.index(name)]

    def field(self, name: str, where: Where) -> Field:
        """A field, whatever the layers are called. Its variable is `assembly.inputs[name]`."""
        if name not in self.assembly.fields:
            raise UserError(f"there is no field {name!r}. {suggest(name, self.assembly.fields)}", where)
        return self.assembly.fields[name]

    def read_field(self, name: str, where: Where) -> Variable:
        """A field's variable in the outermost Program, as something that this layer's result depends on."""
        variable = self.assembly.inputs[self.field(name, where).name]
        self._read(self.assembly.lineage[variable])
        return variable

    def nested(
        self,
        layers: Mapping[str, LayerOptions],
        bound: Mapping[str, Variable] | None = None,
        first_input: Variable | None = None,
        imported: Callable[[Variable], Variable] | None = None,
    ) -> Block:
        """A block inside this layer, for the current Program and name scope."""
        raise_together(
            layer.error("a head belongs directly under `model`") for layer in layers.values() if layer.is_head
        )
        return Block(self.assembly, layers, bound or {}, first_input, self, imported)

    def looks_ahead(self, x: Variable, reason: str) -> None:
        """Declare that a row depends on later rows of x's sequences. `reason` completes "this layer ...".

        A result with fewer LoD levels than the input is known to be a summary, and needs no declaring.
        """
        self._reach("ahead", x, reason)

    def cannot_carry(self, x: Variable, reason: str) -> None:
        """Declare that the layer gives another result when x's sequences arrive in chunks."""
        self._reach("uncarried", x, reason)

    def carry(self, x: Variable, width: int, start: Variable | None = None) -> Carry:
        """Declare a state that runs along x's sequences from `start`, and continues from chunk to chunk."""
        fed = None
        if self.block.owner:
            self.cannot_carry(x, "keeps its state inside another layer")
        elif x.lod_level == 1:
            self._carries = True
            if self.assembly.carrying:
                fed = self.assembly.fed(self.assembly.program.unique_name(f"@state/{self.name}"), width)
        return Carry(self.assembly, fed, start)

    def finish(self, outputs: Outputs) -> Outputs:
        """Record where the results come from."""
        finest = max(self.inputs(), key=lambda it: it.lod_level or 0)
        whole, reason = self.lineage, "sums up the whole sequence"
        for variable in outputs.values():
            self.lineage = whole
            if (variable.lod_level or 0) < (finest.lod_level or 0):
                self._reach("summary", finest, reason)
                if not self._carries:
                    self.cannot_carry(finest, reason)
            self.assembly.lineage[variable] = self.lineage.at_level(variable.lod_level or 0)
        if self.block.owner:
            self.block.owner._read(self.assembly.lineage[outputs[""]])
        return outputs

    def _read(self, lineage: Lineage) -> None:
        self.lineage = self.lineage.merged(lineage._replace(along=frozenset()))

    def _reach(self, kind: Literal["ahead", "summary", "uncarried"], x: Variable, reason: str) -> None:
        fields = (self.assembly.lineage.get(x) or self.lineage).fields
        self._read(Lineage(reaches=(Reach(kind, x.lod_level or 0, fields, reason, self._written.where()),)))
