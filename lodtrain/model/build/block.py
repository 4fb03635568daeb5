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
from typing import ClassVar, TypeAlias, final

from lodtrain.data import Field
from lodtrain.errors import UserError, Where, raise_together, suggest
from lodtrain.graph import Origin, Variable, current_program, program_guard
from lodtrain.layers.basic import joined
from lodtrain.layers.control import keyed_by
from lodtrain.layers.probes import probe
from lodtrain.model.build.assembly import Assembly
from lodtrain.model.build.carry import Carry
from lodtrain.model.build.memory import TooLarge, check_fits
from lodtrain.model.build.names import name_errors, unknown_name
from lodtrain.options import Choice, option

# A layer's results by name, as in encoder.last. The layer's own is under "".
Outputs: TypeAlias = dict[str, Variable]


class LayerOptions(Choice):
    """A layer. A subclass joins the config's grammar by naming its type, and implements `build`."""

    is_head: ClassVar[bool] = False
    is_source: ClassVar[bool] = False  # it has no input, and is no other layer's default input
    early_outputs: ClassVar[tuple[str, ...]] = ()  # those that its own inputs may read: see `build_early`

    input: str | list[str] | None = option(
        "A field, a layer, layer.output, or a list of these. Default: the layer above.", default=None
    )

    @property
    def input_names(self) -> list[str]:
        return [self.input] if isinstance(self.input, str) else self.input or []

    def check(self) -> None:
        if self.input == []:
            raise self.error("the list is empty. Name an input, or leave this out", "input")
        if self.is_source and self.input:
            raise self.error(f"a {self.type_name} has no input. Remove this", "input")

    def build(self, context: LayerContext) -> Outputs:
        """Add the layer to the current Program. A TypeError or ValueError is reported as the user's."""
        raise NotImplementedError

    def build_early(self, context: LayerContext) -> Variable:
        """An output that does not depend on the layer's inputs."""
        raise NotImplementedError


@final
class Like(LayerOptions, type="like"):
    """Another layer again, with its parameters, on this input."""

    keyed = True

    like: str = option("The layer to apply again.")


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
        for name, layer in self.layers.items():
            try:
                self._outputs(name)
            except RecursionError:
                message = (
                    "this layer needs too long a chain of later ones. Write each above those that name it"
                )
                raise layer.error(message) from None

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
        if self._is_early(written):
            return self.layers[name].build_early(LayerContext(self, name, self, name))
        if name in self.layers:
            outputs = self.layer(name)
            if output not in outputs or written.endswith("."):
                choices = [f"{name}.{known}".rstrip(".") for known in outputs]
                raise UserError(f"{name!r} has no output {output!r}. {suggest(written, choices)}", where)
            return outputs[output]
        if self.owner and name in self.owner.block.names():
            return self._from_outside(self.owner.outside(written, where))
        raise UserError(unknown_name(written, self.names()), where)

    def _is_early(self, written: str) -> bool:
        name, _, output = written.partition(".")
        return name in self.layers and name not in self.built and output in self.layers[name].early_outputs

    def refuse_unused(self) -> None:
        raise_together(
            layer.error("nothing uses this layer. Name it in another layer's `input`, or remove it")
            for name, layer in self.layers.items()
            if name not in self._used and not layer.is_head
        )

    def above(self, name: str) -> str | None:
        """The nearest layer above that is neither a head nor a source. A source has none."""
        earlier = [] if self.layers[name].is_source else list(self.layers)[: list(self.layers).index(name)]
        for other in reversed(earlier):
            if not (self.layers[other].is_head or self.layers[other].is_source):
                return other
        return None

    def from_top(self, variable: Variable) -> Variable:
        """A variable of the outermost block, as this block sees it."""
        return self._from_outside(self.owner.block.from_top(variable)) if self.owner else variable

    def _from_outside(self, outer: Variable) -> Variable:
        if outer.is_constant:
            return outer
        if outer not in self._imported:
            with self._entered(self._scope_name, self._program.layer):
                self._imported[outer] = self._import(outer) if self._import else outer
        return self._imported[outer]

    @contextmanager
    def _entered(self, scope_name: str, layer: Origin) -> Iterator[None]:
        program = self._program
        outer = program.scope_name, program.layer
        program.scope_name, program.layer = scope_name, layer
        try:
            with program_guard(program), keyed_by(self._example_keys):
                yield
        finally:
            program.scope_name, program.layer = outer

    def _outputs(self, name: str) -> Outputs:
        """Inputs are built depth first on `_building`, since a long chain would overflow Python's stack."""
        if name not in self.built:
            self._begin(name)
        while name not in self.built:
            if missing := self._unbuilt_inputs(self._building[-1]):
                self._begin(missing[0])
            else:
                self._build_layer(self._building[-1])
                self._building.pop()
        return self.built[name]

    def _begin(self, name: str) -> None:
        if name in self._building:
            circle = " -> ".join([*self._building[self._building.index(name) :], name])
            message = f"these layers need one another: {circle}. Change one `input`"
            raise self.layers[name].error(message, "input")
        self._building.append(name)

    def _unbuilt_inputs(self, name: str) -> list[str]:
        """A name that is also bound is left for `resolve` to refuse."""
        written = self.layers[name].input_names or filter(None, [self.above(name)])
        sources = (source.partition(".")[0] for source in written if not self._is_early(source))
        return [
            source
            for source in sources
            if source in self.layers and source not in self.built and source not in self._bound
        ]

    def _build_layer(self, name: str) -> None:
        home, original = self._original(name)
        context = LayerContext(self, name, home, original)
        try:
            with self._entered(home._scope_name, context.origin), self._program.name_scope(original):
                self.built[name] = context.original.build(context)
                for output, variable in self.built[name].items():
                    probe(output, variable)
            check_fits(self.assembly.parameter_count())
        except TooLarge as error:
            sizes = context.outermost.written_numbers(int)
            raise self.layers[name].error(f"{error}: {sizes[0]}" if sizes else str(error)) from None
        except (TypeError, ValueError) as error:
            raise self.layers[name].error(str(error)) from None

    def _original(self, name: str) -> tuple[Block, str]:
        """The layer that `name` is like, which may be itself, and its block."""
        block, seen = self, []
        while isinstance(layer := block.layers[name], Like):
            seen.append(layer)
            known = [other for other in block.names() if other != name and other not in self.assembly.fields]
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
class LayerContext:
    """One layer being built. Under `like`, `inputs` are the copy's and `input_names` the original's."""

    def __init__(self, block: Block, name: str, home: Block, original: str) -> None:
        self.block = block
        self.name = name
        self.assembly = block.assembly
        self._written = block.layers[name]
        outer = block.owner.origin.path if block.owner else ()
        self.origin: Origin = Origin((*outer, name), self._written.where())
        self.original = home.layers[original]
        self.is_copy = self.original is not self._written
        above = home.above(original)
        self.input_names = self.original.input_names or ([above] if above else [])
        self._inputs: list[Variable] | None = None

    @property
    def outermost(self) -> LayerOptions:
        """The layer directly under `model` that this one is, or is a part of."""
        return self.block.owner.outermost if self.block.owner else self.original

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
        return self.block.resolve(name, where)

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

    def carry(self, x: Variable, width: int, start: Variable | None = None) -> Carry:
        """A state that runs along x's sequences from `start`. With one, a layer can read them in chunks."""
        fed, assembly = None, self.assembly
        if x.lod_level == 1 and not self.block.owner:
            assembly.stateful.add(self.origin)
            if assembly.carrying:
                fed = assembly.fed(assembly.program.unique_name(f"@state/{self.name}"), width)
        return Carry(assembly, fed, start)
