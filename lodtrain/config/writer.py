"""From plain data to YAML text."""

from __future__ import annotations

import math

import yaml

from lodtrain.config.scalars import needs_quotes


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = '"' if not data.isprintable() else "'" if needs_quotes(data) else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def block_yaml(data: object, flow: bool | None = False, width: float = math.inf) -> str:
    """YAML in which text reads back as text. With `flow=None`, the innermost collections are in brackets."""
    return yaml.dump(
        data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=flow, width=width
    )


def inline_yaml(value: object) -> str:
    """A value on one line, with its lists and mappings in brackets."""
    # The outer list keeps PyYAML from ending a lone number or text with a line of dots.
    return block_yaml([value], flow=True).strip()[1:-1]
