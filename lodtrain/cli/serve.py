"""lodtrain serve"""

from __future__ import annotations

from typing import Any

import click

from lodtrain.cli import options
from lodtrain.errors import require_extra


@click.command()
@click.argument("model")
@click.option("--host", default="127.0.0.1", help="The address to listen on. There is no authentication.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes any that is free.")
@click.option(
    "--max-body",
    metavar="BYTES",
    type=click.IntRange(min=1),
    default=2**20,
    help="A larger request gets 413.",
)
@click.option(
    "--max-queue", metavar="N", type=click.IntRange(min=1), default=256, help="A further request gets 503."
)
@options.backend
@options.plugin
def serve(model: str, host: str, port: int, max_body: int, max_queue: int, **backend: Any) -> None:
    """Answer POST /predict with the records of predict."""
    require_extra("serve", ["starlette", "uvicorn"])
    from lodtrain import inference, serving

    serving.serve(inference.load(model, **backend), host, port, serving.Limits(max_body, max_queue))
