"""Listening, until a signal says stop."""

from __future__ import annotations

import gc
import ipaddress
import signal
import socket
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from lodtrain.errors import UserError, log
from lodtrain.inference import Model
from lodtrain.serving.answers import answer
from lodtrain.serving.app import Limits, make_app

_OBJECTS_A_COLLECTION = 20_000


def serve(model: Model, host: str, port: int, limits: Limits) -> None:
    listen(make_app(partial(answer, model), model.predictor().describe(), limits), host, port)


def listen(app: ASGIApp, host: str, port: int) -> None:
    """Prints its address. After SIGTERM it finishes what is in flight, and returns."""
    config = uvicorn.Config(app, lifespan="off", access_log=False, log_level="warning", server_header=False)
    server = uvicorn.Server(config)
    # uvicorn sends the signal again once it has stopped, which would else end the process as a failure.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=config.backlog)
    except (OSError, UnicodeError) as error:
        raise UserError(
            f"cannot listen here: {error}. Choose another --host or --port", f"{host}:{port}"
        ) from None
    with listener:
        # Connections inherit this. Without it, a response's body waits 40 ms behind its head.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        bound, port, *_ = listener.getsockname()
        if not ipaddress.ip_address(bound).is_loopback:
            log.warning(f"There is no authentication: whoever reaches {bound} can use the model.")
        print(f"Serving on http://{f'[{bound}]' if ':' in bound else bound}:{port}", flush=True)
        # Requests leave few cycles, and a search for them among the model's objects holds all clients up.
        gc.freeze()
        gc.set_threshold(_OBJECTS_A_COLLECTION)
        server.run([listener])
