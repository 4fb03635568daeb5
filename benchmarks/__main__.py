import dataclasses
import json
import platform
import re
from importlib import import_module, metadata
from pathlib import Path

import click

from benchmarks.harness import Bench, Side, Unavailable, cpu_info
from benchmarks.table import HEADER, Row
from benchmarks.targets import summary

USUAL = (
    "jobs",
    "bfloat16",
    "memory",
    "layer",
    "cells",
    "inference",
    "serving",
    "decoder",
    "busy",
    "profile",
    "scaling",
    "ranks",
)
GROUPS = (*USUAL, "accuracy", "corpus", "quality", "sweep")


@click.command()
@click.argument("groups", nargs=-1, type=click.Choice(GROUPS))
@click.option("--quick", is_flag=True, help="Fewer and shorter turns, and fewer rows.")
@click.option("--only", default="", help="Measure only what matches this regular expression, such as GRU.")
@click.option("--threads", default=2, type=click.IntRange(1), show_default=True, help="For every side.")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder that holds a folder for each data set, such as sst2/.",
)
@click.option("--output", default="build/benchmarks.json", type=Path, show_default=True)
def main(groups, output, **options):
    """Measure the groups, by default all but the last four, and print Markdown tables of the medians."""
    measured = []
    with Bench(**options) as bench:
        results = {"machine": describe_machine(bench), "quick": bench.quick, "groups": {}}
        click.echo(f"{results['machine']}\n± is half the distance between the quartiles.\n\n{HEADER}")
        for group in GROUPS:
            if group in (groups or USUAL):
                measured += (rows := list(printed_rows(bench, group)))
                results["groups"][group] = list(map(dataclasses.asdict, rows))
    click.echo("\n".join(["", *summary(measured)]))
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(json.dumps(results, indent=1))


def printed_rows(bench, group):
    try:
        for row in import_module(f"benchmarks.groups.{group}").rows(bench):
            click.echo(row.markdown())
            yield row
    except Unavailable as reason:
        click.echo(Row(group, skipped=str(reason)).markdown())


def describe_machine(bench):
    model = re.search(r"model name\s*: (.*)", cpu_info())
    installed = {package.name: package.version for package in metadata.distributions()}
    versions = [
        f"{name} {installed[name]}" for name in ("numpy", "torch", "onnxruntime") if name in installed
    ]
    processor = model[1] if model else platform.machine()
    return f"{processor}; {bench.call(Side('ours.describe'))}; {', '.join(versions)}."


if __name__ == "__main__":
    main()
