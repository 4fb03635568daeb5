"""Running the Python that a user names: a file, whose name ends in .py, or a module."""

from __future__ import annotations

import importlib
import shlex
import sys
import traceback
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from lodtrain.config.conversion import convert
from lodtrain.config.nodes import Node
from lodtrain.config.scalars import locate
from lodtrain.errors import UserError, Where
from lodtrain.options import Options, option


class WithPlugins(Options):
    """A config that can name plug-ins. They run first, since they add to what the rest may say."""

    plugins: list[str] = option(
        "Python files, relative to the config, or modules. They declare layers, metrics and losses.",
        default=[],
    )


def plugin_names(plugins: Sequence[str | Path]) -> list[str]:
    """Of a caller's argument."""
    if isinstance(plugins, str | Path):
        raise TypeError(f"plugins is a list, as in [{str(plugins)!r}]")
    return list(map(str, plugins))


def run_listed(tree: Node, further: Sequence[str]) -> Node:
    """Run a config's plug-ins and the further ones. Returns the config with all of them, by full path."""
    listed = tree.children.get("plugins", Node([], tree.where))
    convert(replace(tree, value={"plugins": listed}), WithPlugins, None)
    nodes = [*listed.children.values(), *(Node(name, Where("--plugin"), Path()) for name in further)]
    named = {located(str(node.value), node.folder): node for node in nodes}
    for name, node in named.items():
        run_plugin(name, node.at("plugins"))
    entries = [replace(node, value=name) for name, node in named.items()]
    return replace(tree, value=tree.children | {"plugins": replace(listed, value=entries)})


def run_plugin(plugin: str, where: object = "") -> None:
    """A file runs anew at each call, so that an edit takes effect. A module is imported once."""
    name = located(plugin)
    if not (Path(name).is_file() if _is_file(name) else all(map(str.isidentifier, name.split(".")))):
        raise UserError(f"there is no plug-in {name!r}. Name a .py file, or an installed module.", where)
    try:
        if _is_file(name):
            _run_file(Path(name))
        else:
            sys.modules[_module_name(name)] = importlib.import_module(name)
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == name
        ]
        message = f"the plug-in {Path(name).name} failed with {type(error).__name__}: {error}"
        raise UserError(message, Where(name, lines[-1]) if lines else where) from error


def require_plugins(plugins: object, where: object) -> None:
    """Refuse a stored config unless its plug-ins have run. One that has moved is known by its name."""
    needed = map(str, plugins if isinstance(plugins, list) else ())
    if missing := [name for name in needed if _module_name(name) not in sys.modules]:
        flags = " ".join(f"--plugin {shlex.quote(name)}" for name in missing)
        raise UserError(
            f"this model needs code that a checkpoint neither holds nor runs. If you trust it, pass {flags} "
            f"(in Python, plugins={missing}). A file may have moved, but must keep its name.",
            where,
        )


def _is_file(plugin: str) -> bool:
    return plugin.endswith(".py")


def located(plugin: str, folder: Path | None = Path()) -> str:
    """A link keeps its own name, by which a checkpoint knows it."""
    return str(locate(Path(plugin).parent, folder) / Path(plugin).name) if _is_file(plugin) else plugin


def _module_name(plugin: str) -> str:
    """Where `sys.modules` holds one that has run. The prefix keeps a random.py from replacing that module."""
    return f"lodtrain_plugin_{Path(plugin).stem if _is_file(plugin) else plugin.rpartition('.')[2]}"


def _run_file(path: Path) -> None:
    """From its source, since cached bytecode misses an edit within the same second."""
    module = ModuleType(_module_name(path.name))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.append(str(path.parent))  # it may import the files beside it
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[module.__name__]
        raise
    finally:
        sys.path.remove(str(path.parent))
