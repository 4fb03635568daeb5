"""lodtrain check"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click

from lodtrain.cli.output import as_json, as_text, table

_SHOWN_CLASSES = 12
_BAR_WIDTH = 40


@click.command()
@click.argument("config")
@click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--json", "json_wanted", is_flag=True, help="Print one JSON object.")
def check(config: str, overrides: tuple[str, ...], json_wanted: bool) -> None:
    """Check a config and its data, and estimate what training takes."""
    from lodtrain.advice.check import check as check_config

    report = check_config(config, overrides)
    print(as_json(report) if json_wanted else "\n\n".join(_sections(report)))


def _sections(report: dict[str, Any]) -> Iterator[str]:
    yield f"{_layers(report['layers'])}\n{report['parameter_count']:,} parameters"
    yield _engine(report)
    earlier = list(dict.fromkeys(name for it in report["splits"].values() for name in it["overlap"]))
    yield table(
        ["split", "examples", "tokens", *(f"also in {name}" for name in earlier)],
        [
            [name, it["examples"], it["tokens"], *map(it["overlap"].get, earlier)]
            for name, it in report["splits"].items()
        ],
    )
    for name, field in report["fields"].items():
        yield "\n".join(_field(name, field))
    estimate = report["estimate"]
    seconds = estimate["seconds_per_epoch"]
    duration = f"{seconds:.2g} s" if seconds < 99 else f"{seconds / 60:,.0f} min"
    yield (
        f"An epoch is {estimate['steps_per_epoch']:,} step(s), about {duration} without scoring. "
        f"Memory: about {estimate['memory_bytes'] / 1e6:,.0f} MB on the host."
    )


def _shape(sizes: list[int]) -> str:
    return " x ".join("rows" if it < 0 else str(it) for it in sizes)


def _layers(layers: list[dict[str, Any]]) -> str:
    rows: list[list[object]] = []
    for layer in layers:
        start = [layer["name"], layer["type"], _shape(layer["shape"]), layer["lod_level"]]
        parameters = [
            [it["name"] + ("" if it["trainable"] else " (frozen)"), _shape(it["shape"]), it["count"]]
            for it in layer["parameters"]
        ]
        for parameter in parameters or [[""] * 3]:
            rows.append([*start, *parameter])
            start = [""] * 4
    return table(["layer", "type", "output", "LoD level", "parameter", "shape", "count"], rows)


def _engine(report: dict[str, Any]) -> str:
    lines = [report["backend"]]
    for owner in dict.fromkeys(report["kernels"].values()):
        lines.append(f"{owner} kernels: {', '.join(k for k, it in report['kernels'].items() if it == owner)}")
    fusions = [f"{it['name']} in {', '.join(it['layers'])}" for it in report["fusions"]]
    return "\n".join([*lines, f"fusions: {'; '.join(fusions) or 'none'}"])


def _field(name: str, field: dict[str, Any]) -> Iterator[str]:
    splits, train = field["splits"], field["splits"]["train"]
    unit = "classes" if "classes" in train else "in the vocabulary" if "unknown_rate" in train else "wide"
    yield f"{name}: {field['type']}, {field['size']:,} {unit}"
    if "unknown_rate" in train:
        yield "unknown tokens: " + ", ".join(f"{key} {it['unknown_rate']:.1%}" for key, it in splits.items())
    if "classes" in train:
        yield from _classes(splits)
    elif "lengths" in train:
        yield from _lengths(splits)


def _lengths(splits: dict[str, Any]) -> Iterator[str]:
    summary = "{min:,} to {max:,}, median {median:g}"
    yield "lengths: " + "; ".join(f"{key} {summary.format_map(it['lengths'])}" for key, it in splits.items())
    bins = splits["train"]["lengths"]["histogram"]
    most = max(it["examples"] for it in bins)
    rows = [
        [it["from"], it["to"], it["examples"], "#" * -(-_BAR_WIDTH * it["examples"] // most)] for it in bins
    ]
    if len(rows) > 1:
        yield table(["from", "to", "train", ""], rows)


def _classes(splits: dict[str, Any]) -> Iterator[str]:
    counts = splits["train"]["classes"]
    names, total = list(counts), sum(counts.values())
    hidden = len(names) - _SHOWN_CLASSES
    if hidden > 0:
        names = names[: _SHOWN_CLASSES - 2] + names[-2:]
    rows = [
        [name, f"{counts[name] / total:6.1%}", *(it["classes"].get(name, 0) for it in splits.values())]
        for name in names
    ]
    if hidden > 0:
        rows.insert(-2, [f"({hidden:,} more)", *[""] * (len(splits) + 1)])
    yield table(["class", " share", *splits], rows)
    for split, it in splits.items():
        if missing := it["not_in_train"]:
            shown = ", ".join(map(as_text, missing[:_SHOWN_CLASSES]))
            yield f"{len(missing):,} in {split} but not in train: {shown}"
