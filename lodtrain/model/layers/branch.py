"""A config's `branch`: each example goes through one of two sub-networks."""

from __future__ import annotations

from collections.abc import Callable
from typing import final

from lodtrain import layers
from lodtrain.data.fields import Label, Number, Raw
from lodtrain.errors import suggest
from lodtrain.graph import Variable, current_program
from lodtrain.layers.declare import apply
from lodtrain.lod import LoDTensor
from lodtrain.model.build.block import LayerContext, LayerOptions, Outputs
from lodtrain.ops.routing import Condition
from lodtrain.options import Options, option


@final
class When(Options):
    """A test of an example. It passes if every comparison given holds."""

    length: str | None = option("A field whose length is compared, in its outermost units.", default=None)
    field: str | None = option("A label or number field whose value is compared.", default=None)
    above: float | None = option("Holds for what is greater than this.", default=None)
    below: float | None = option("Holds for what is less than this.", default=None)
    in_: list[str] | None = option("Holds for these classes of a label.", default=None)

    def check(self) -> None:
        if (self.length is None) == (self.field is None):
            raise self.error("name either a `length` or a `field`, as in {length: text, above: 40}")
        if (self.in_ is None) == (self.above is None and self.below is None) or (self.length and self.in_):
            raise self.error("compare a length or a number with `above` or `below`, and a label with `in`")

    def mask(self, context: LayerContext) -> Variable:
        key = "field" if self.length is None else "length"
        name = getattr(self, key)
        field = context.field(name, self.where(key))
        inputs = context.block.from_top(context.assembly.inputs[name]), current_program().example_keys
        if key == "length":
            if not field.lod_level:
                message = f"{name!r} is a {field.options.type_name}, which has no length. Use `field`"
                raise self.error(message, key)
            return apply(Condition(True, self.above, self.below), *inputs)
        if not isinstance(field.options, Number if self.in_ is None else Label) or field.width != 1:
            message = "`in` takes a label, `above` and `below` one number"
            raise self.error(f"{name!r} is a {field.options.type_name} field. {message}", key)
        if self.in_ is not None:
            ids = field.vocabulary.ids
            for label in self.in_:
                if label not in ids:
                    raise self.error(f"train has no {name} {label!r}. {suggest(label, ids)}", "in")
            return apply(Condition(False, among=tuple(ids[label] for label in self.in_)), *inputs)

        def scaled(bound: float | None) -> float | None:
            """Rounded as the field's values are, so that one equal to the bound stays equal."""
            return None if bound is None else float(field.encode(Raw(LoDTensor([[bound]])))[0].rows[0, 0])

        return apply(Condition(False, scaled(self.above), scaled(self.below)), *inputs)


@final
class Branch(LayerOptions, type="branch"):
    """Send each example through one of two sub-networks. Only the chosen one computes it."""

    when: When = option("The test that chooses `then`.")
    then: dict[str, LayerOptions] = option("The layers for examples that pass.")
    else_: dict[str, LayerOptions] = option("The layers for the others. Default: the identity.", default={})

    def check(self) -> None:
        super().check()
        if not self.then:
            raise self.error("this needs at least one layer", "then")

    def build(self, context: LayerContext) -> Outputs:
        x, mask = context.input(), self.when.mask(context)
        results: list[Variable] = []

        def side(name: str, chosen: dict[str, LayerOptions]) -> Callable[[Variable], Variable]:
            def imported(outer: Variable) -> Variable:
                return layers.split_lod_tensor(outer, mask)[name == "else"]

            def build(part: Variable) -> Variable:
                if chosen:
                    with current_program().name_scope(name):
                        block = context.nested(chosen, first_input=part, imported=imported)
                    block.build()
                    part = block.last()
                    block.refuse_unused()
                results.append(part)
                self._check_agree(results)
                return part

            return build

        return {"": layers.branch(x, mask, side("then", self.then), side("else", self.else_))}

    def _check_agree(self, results: list[Variable]) -> None:
        if len({(side.width, side.lod_level, side.dtype) for side in results}) > 1:
            then, other = (f"{side.width} wide at LoD level {side.lod_level}" for side in results)
            raise self.error(
                f"the sides must agree, but `then` is {then}, and {'`else`' if self.else_ else 'the input'} "
                f"is {other}. An fc changes the width, and a sequence_pool the level"
            )
