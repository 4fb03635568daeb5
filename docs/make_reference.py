"""Write reference.md from the declarations of the options and layers: python docs/make_reference.py"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from lodtrain import layers
from lodtrain.data.fields import FieldOptions
from lodtrain.data.options import FORMATS, DataOptions
from lodtrain.layers.initializers import Initializer
from lodtrain.layers.parameters import ParamAttr
from lodtrain.model import LayerOptions
from lodtrain.model.heads.base import HeadOptions
from lodtrain.options import REQUIRED, Choice, Declaration, Options, Range, declarations
from lodtrain.training.optim.optimizers import Optimizer
from lodtrain.training.optim.schedules import Schedule
from lodtrain.training.options import Config

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
# Reference

Every option of a config, and every function of `lodtrain.layers`. [Config syntax](config.md) says how values
are written. `python docs/make_reference.py` writes this page from the declarations in the code."""

# What one member of each family is called.
NOUNS = {
    FieldOptions: "field",
    LayerOptions: "layer",
    HeadOptions: "head",
    Optimizer: "optimiser",
    Schedule: "schedule",
    Initializer: "initialiser",
}
WORDS = {int: "integer", float: "number", bool: "true or false", str: "text", Path: "path", NoneType: "null"}
WIDTH = 110


def link(title: str) -> str:
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
    return f"[{title}](#{anchor})"


def written(value: object) -> str:
    """A value as a config spells it."""
    if isinstance(value, Choice):
        return f"{{type: {value.type_name}}}"
    if isinstance(value, Options):
        return "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(written, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def schemas_in(hint: Any) -> Iterator[type[Options]]:
    if isinstance(hint, type) and issubclass(hint, Options):
        yield hint
    for argument in get_args(hint):
        yield from schemas_in(argument)


def members(family: type[Choice]) -> list[type[Choice]]:
    """Heads are layers too, but have a section of their own."""
    found = (member for _, member in sorted(family.members.items()) if issubclass(member, family))
    return [member for member in found if family is HeadOptions or not issubclass(member, HeadOptions)]


def find_sections(schema: type[Options], key: str, titles: dict[type[Options], str]) -> None:
    """Add the title of `schema`, which a config has under `key`, and those of all that it holds."""
    if schema in titles:
        return
    is_family = issubclass(schema, Choice)
    titles[schema] = f"{NOUNS[schema].capitalize()}s" if is_family else f"`{key}`" if key else "Top level"
    if schema is LayerOptions:
        find_sections(HeadOptions, key, titles)
    for part in members(schema) if is_family else [schema]:
        prefix = part.type_name if is_family else key
        for name, declared in declarations(part).items():
            for inner in schemas_in(declared.hint):
                path = "param_attr" if inner is ParamAttr else f"{prefix}.{name}".lstrip(".")
                find_sections(inner, path + ".NAME" * ("dict[" in str(declared.hint)), titles)


TITLES: dict[type[Options], str] = {}
find_sections(Config, "", TITLES)


def described(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return described(arguments[0]) + "".join(
            f" ({argument})" for argument in arguments if isinstance(argument, Range)
        )
    if origin in (Union, UnionType):
        return ", ".join(map(described, arguments))
    if origin is Literal:
        return ", ".join(f"`{written(argument)}`" for argument in arguments)
    if origin is list:
        entry = described(arguments[0])
        return f"list of ({entry})" if ", " in entry else f"list of {entry}"
    if origin is dict:
        return f"{{name: {described(arguments[1])}}}"
    return WORDS.get(hint) or link(TITLES[hint])


def table(options: dict[str, Declaration]) -> str:
    rows = [["option", "takes", "default", "meaning"], ["---"] * 4]
    for key, declared in options.items():
        default = "required" if declared.default is REQUIRED else f"`{written(declared.default)}`"
        takes = described(declared.hint).removesuffix(", null" if declared.default is None else "")
        rows.append([f"`{key}`", takes, default, escaped(declared.help)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) if options else ""


def escaped(text: str) -> str:
    """Prose, in which Markdown must not find a cell's end, emphasis or a tag outside code."""
    parts = text.replace("|", r"\|").split("`")
    parts[::2] = [re.sub(r"([*<])", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts)


def summary(schema: type[Options]) -> str:
    text = (schema.__doc__ or "").partition("\n")[0]
    return "" if text.startswith(f"{schema.__name__}(") else escaped(text)  # what a dataclass makes up


def family_section(family: type[Choice]) -> Iterator[str]:
    noun, shared = NOUNS[family], declarations(family)
    yield f"`type` is one of {', '.join(member_link(member, noun) for member in members(family))}."
    if shared:
        yield f"Every {noun} takes these, unless its own table says otherwise:"
        yield table(shared)
    for member in members(family):
        name = member.type_name
        yield f"### `{name}` {noun}"
        notes = [summary(member)]
        if member.keyed:
            notes.append(f"Written `{{{name}: ...}}`, without `type`.")
        if family is LayerOptions and name in layers.__all__:
            notes.append(f"See {link(f'`layers.{name}`')}.")
        yield " ".join(notes).strip()
        yield table(
            {key: declared for key, declared in declarations(member).items() if declared != shared.get(key)}
        )


def member_link(member: type[Choice], noun: str) -> str:
    return link(f"`{member.type_name}` {noun}").replace(f" {noun}]", "]")


def function_section(name: str) -> Iterator[str]:
    function = getattr(layers, name)
    parameters = inspect.signature(function).parameters.values()
    arguments = ", ".join(
        parameter.name if parameter.default is parameter.empty else f"{parameter.name}={parameter.default!r}"
        for parameter in parameters
    )
    yield f"### `layers.{name}`"
    yield textwrap.indent(textwrap.fill(f"{name}({arguments})", WIDTH, subsequent_indent="    "), "    ")
    text, _, documented = inspect.getdoc(function).partition("Args:\n")
    yield from (
        paragraph if paragraph.startswith("    ") else escaped(paragraph)
        for paragraph in text.strip().split("\n\n")
    )

    # An argument that a config's layer has too is explained there.
    options = declarations(LayerOptions.members[name]) if name in LayerOptions.members else {}
    entries = re.findall(r"^    (\w+): (.*(?:\n     .*)*)", documented, re.MULTILINE)
    helps = {key: " ".join(help.split()) for key, help in entries}
    own = {key: help for key, help in helps.items() if key not in options or options[key].help != help}
    yield "\n".join(f"- `{key}`: {escaped(help)}" for key, help in own.items())
    if len(own) < len(helps):
        yield f"{'Other' if own else 'The'} arguments are as in the {link(f'`{name}` layer')}."


def blocks() -> Iterator[str]:
    yield INTRODUCTION
    yield " · ".join(map(link, [*TITLES.values(), "Python functions"]))
    for schema, title in TITLES.items():
        yield f"## {title}"
        if issubclass(schema, Choice):
            yield from family_section(schema)
        else:
            yield summary(schema)
            yield table(declarations(schema))
        if schema is DataOptions:
            yield "\n".join(f"- `format: {name}`: {escaped(text)}" for name, text in sorted(FORMATS.items()))
    yield "## Python functions"
    yield "Call these inside `program_guard`, as [LoD and the engine](lod.md) shows."
    for name in layers.__all__:
        yield from function_section(name)


def page() -> str:
    return "\n\n".join(filter(None, blocks())) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
