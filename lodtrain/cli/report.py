"""lodtrain report"""

from __future__ import annotations

from pathlib import Path

import click

from lodtrain.cli import options


@click.command()
@click.argument("runs", nargs=-1, required=True, type=Path, metavar="RUN...")
@click.option("--output", metavar="FILE", default="report.html", type=Path, help="The page to write.")
@options.plugin
def report(runs: tuple[Path, ...], output: Path) -> None:
    """Write one HTML page that shows or compares run folders."""
    from lodtrain import reports

    reports.check_replaceable(output)
    reports.write(output, [reports.read_run(folder) for folder in runs])
    print(output)
