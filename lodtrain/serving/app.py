"""The routes, and the limits on what they take in."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, final

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from lodtrain.serving.answers import Reply
from lodtrain.serving.batcher import Batcher

_SECONDS_FOR_A_BODY = 30  # so that a client which stalls gives its place in the queue back


class Limits(NamedTuple):
    body: int  # bytes
    queue: int  # requests that are arriving, waiting or running


def make_app(
    answer: Callable[[Sequence[bytes]], Sequence[Reply]], description: Mapping[str, object], limits: Limits
) -> ASGIApp:
    """`answer` takes the bodies of the requests that wait, and replies to each."""

    def constant(content: object) -> Callable[[Request], object]:
        async def respond(request: Request) -> Response:
            return _response(Reply.of(content))

        return respond

    predict = _Predictions(answer, limits)
    routes = [
        Route("/predict", predict, methods=["POST"]),
        Route("/health", constant({"status": "ok"})),
        Route("/model", constant({**description, "limits": limits._asdict()})),
    ]
    routed = Starlette(routes=routes, exception_handlers={HTTPException: _refuse})

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # Routing and middleware would take half as long as a small model does.
        is_prediction = (scope.get("method"), scope.get("path")) == ("POST", "/predict")
        await (predict if is_prediction else routed)(scope, receive, send)

    return app


@final
class _Predictions:
    def __init__(self, answer: Callable[[Sequence[bytes]], Sequence[Reply]], limits: Limits) -> None:
        self._batcher = Batcher(answer)
        self._limits = limits
        self._queued = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = _response(await self._reply(receive))
        except HTTPException as error:
            response = _refusal(error)
        await response(scope, receive, send)

    async def _reply(self, receive: Receive) -> Reply:
        if self._queued >= self._limits.queue:
            message = f"the queue of {self._limits.queue} requests is full. Try again, or raise --max-queue"
            raise HTTPException(503, message, {"Retry-After": "1"})
        self._queued += 1
        try:
            return await self._batcher.submit(await self._body(receive))
        finally:
            self._queued -= 1

    async def _body(self, receive: Receive) -> bytes:
        body = bytearray()
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_A_BODY):
                while (part := await receive())["type"] != "http.disconnect":
                    body += part.get("body", b"")
                    if len(body) > self._limits.body:
                        problem = f"the body has over {self._limits.body:,} bytes"
                        raise HTTPException(413, f"{problem}. Send fewer examples, or raise --max-body")
                    if not part.get("more_body"):
                        return bytes(body)
        raise HTTPException(408, f"the body did not arrive within {_SECONDS_FOR_A_BODY} seconds")


async def _refuse(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return _refusal(error)


def _refusal(error: HTTPException) -> Response:
    routes = ". There are POST /predict, GET /health and GET /model" * (error.status_code in (404, 405))
    return _response(Reply.error(error.status_code, error.detail + routes), error.headers)


def _response(reply: Reply, headers: Mapping[str, str] | None = None) -> Response:
    return Response(reply.body, reply.status, headers, "application/json")
