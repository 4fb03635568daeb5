"""lodtrain check"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click

from lodtrain.cli import options
from lodtrain.cli.output import as_text, bars, shape_text, table
from lodtrain.strict_json import as_json

_SHOWN_CLASSES = 12
_SHOWN_RAREST = 2
_BAR_WIDTH = 40


@click.command()
@click.argument("config")
@click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--json", "json_wanted", is_flag=True, help="Print one JSON object.")
@options.further_plugins
def check(config: str, overrides: tuple[str, ...], json_wanted: bool, plugins: tuple[str, ...]) -> None:
    """Check a config and its data, and estimate what training takes."""
    from lodtrain.advice.check import check as check_config

    report = check_config(config, overrides, plugins)
    print(as_json(report) if json_wanted else "\n\n".join(_sections(report)))


def _sections(report: dict[str, Any]) -> Iterator[str]:
    yield f"{_layers(report['layers'])}\n{report['parameter_count']:,} parameters"
    yield _engine(report)
    yield _splits(report["splits"])
    for name, field in report["fields"].items():
        yield "\n".join(_field(name, field))
    estimate = report["estimate"]
    seconds = estimate["seconds_per_epoch"]
    duration = f"{seconds:.2g} s" if seconds < 99 else f"{seconds / 60:,.0f} min"
    yield (
        f"An epoch is {estimate['steps_per_epoch']:,} step(s), about {duration} without scoring. "
        f"Memory: about {estimate['memory_bytes'] / 1e6:,.0f} MB on the host."
    )


def _splits(splits: dict[str, Any]) -> str:
    earlier = list(dict.fromkeys(name for split in splits.values() for name in split["overlap"]))
    rows = [
        [name, split["examples"], split["tokens"], *map(split["overlap"].get, earlier)]
        for name, split in splits.items()
    ]
    return table(["split", "examples", "tokens", *(f"also in {name}" for name in earlier)], rows)


def _layers(layers: list[dict[str, Any]]) -> str:
    rows: list[list[object]] = []
    for layer in layers:
        first, *others = list(map(_parameter, layer["parameters"])) or [["", "", ""]]
        rows.append([layer["name"], layer["type"], shape_text(layer["shape"]), layer["lod_level"], *first])
        rows += (["", "", "", "", *cells] for cells in others)
    return table(["layer", "type", "output", "LoD level", "parameter", "shape", "count"], rows)


def _parameter(parameter: dict[str, Any]) -> list[Any]:
    name = parameter["name"] if parameter["trainable"] else f"{parameter['name']} (frozen)"
    return [name, shape_text(parameter["shape"]), parameter["count"]]


def _engine(report: dict[str, Any]) -> str:
    by_provider: dict[str, list[str]] = {}
    for kernel, provider in report["kernels"].items():
        by_provider.setdefault(provider, []).append(kernel)
    kernels = [f"{provider} kernels: {', '.join(names)}" for provider, names in by_provider.items()]
    slow = [
        f"{op['layer']}: its {op['op']} runs in Python, since {op['reason']}" for op in report["in_python"]
    ]
    fusions = [f"{fusion['name']} in {', '.join(fusion['layers'])}" for fusion in report["fusions"]]
    return "\n".join([report["backend"], *kernels, f"fusions: {'; '.join(fusions) or 'none'}", *slow])


def _field(name: str, field: dict[str, Any]) -> Iterator[str]:
    splits, train = field["splits"], field["splits"]["train"]
    unit = "classes" if "classes" in train else "in the vocabulary" if "unknown_rate" in train else "wide"
    yield f"{name}: {field['type']}, {field['size']:,} {unit}"
    if "unknown_rate" in train:
        rates = (f"{key} {split['unknown_rate']:.1%}" for key, split in splits.items())
        yield f"unknown tokens: {', '.join(rates)}"
    if "classes" in train:
        yield from _classes(splits)
    elif "lengths" in train:
        yield from _lengths(splits)


def _lengths(splits: dict[str, Any]) -> Iterator[str]:
    summary = "{min:,} to {max:,}, median {median:g}"
    ranges = (f"{name} {summary.format_map(split['lengths'])}" for name, split in splits.items())
    yield f"lengths: {'; '.join(ranges)}"
    buckets = splits["train"]["lengths"]["histogram"]
    if len(buckets) > 1:
        drawn = zip(buckets, bars([bucket["examples"] for bucket in buckets], _BAR_WIDTH), strict=True)
        rows = [[bucket["from"], bucket["to"], bucket["examples"], bar] for bucket, bar in drawn]
        yield table(["from", "to", "train", ""], rows)


def _classes(splits: dict[str, Any]) -> Iterator[str]:
    counts = splits["train"]["classes"]
    names, total = list(counts), sum(counts.values())
    hidden = len(names) - _SHOWN_CLASSES
    if hidden > 0:
        names = names[: _SHOWN_CLASSES - _SHOWN_RAREST] + names[-_SHOWN_RAREST:]
    rows = [
        [name, f"{counts[name] / total:6.1%}", *(split["classes"].get(name, 0) for split in splits.values())]
        for name in names
    ]
    if hidden > 0:
        rows.insert(-_SHOWN_RAREST, [f"({hidden:,} more)", *[""] * (len(splits) + 1)])
    yield table(["class", " share", *splits], rows)
    for name, split in splits.items():
        if missing := split["not_in_train"]:
            shown = ", ".join(map(as_text, missing[:_SHOWN_CLASSES]))
            yield f"{len(missing):,} in {name} but not in train: {shown}"
