"""The HTTP application: its routes, the console's files, and the rules for every request."""

from collections.abc import Sequence
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fracas.errors import FracasError, NotFoundError, StoreError, UnreachableError
from fracas.web import gate, history, live

MAX_BODY_BYTES, MAX_UPLOAD_BYTES = 64 * 1024, 512 * 2**20

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; media-src 'self' blob:; "
        "frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # An erased incident must not live on in a browser.
    "Cache-Control": "no-store",
}


def make_app(
    entrance: gate.Gate, own: Sequence[APIRouter], hosts: list[str], keeper: object
) -> FastAPI:
    """`own` are the routes that a box, or a fleet, has beyond those of both."""
    # The interactive docs would load scripts from the internet.
    app = FastAPI(title="Fracas", docs_url=None, redoc_url=None, openapi_url="/api/openapi.json")
    app.state.gate, app.state.keeper = entrance, keeper
    for router in (gate.router, live.router, history.router, *own):
        app.include_router(router)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("console"), html=True))
    for kind in (FracasError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _explained)
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=408))
    app.add_middleware(_HouseRules)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)
    return app


def _explained(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        # FastAPI's own answer repeats the input, which may be a password.
        faults = (f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        return JSONResponse({"detail": "; ".join(faults)}, 422)
    if isinstance(error, NotFoundError):
        return JSONResponse({"detail": str(error)}, 404)
    passing = isinstance(error, StoreError | UnreachableError | OSError)
    return JSONResponse({"detail": str(error)}, 503 if passing else 422)


class _HouseRules:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = _refusal(scope) if scope["type"] == "http" else None
        answer = JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self._app
        await answer(scope, receive, with_headers)


def _refusal(scope: Scope) -> tuple[int, str] | None:
    headers = Headers(scope=scope)
    limit = MAX_UPLOAD_BYTES if scope["path"] == "/api/incidents" else MAX_BODY_BYTES
    if "transfer-encoding" in headers:
        return 411, "Send a Content-Length."
    if int(headers.get("content-length", 0)) > limit:
        return 413, f"Send at most {limit // 1024} KiB."
    # A page on another port of this host gets the cookie too, so its requests are told apart.
    origin, site = headers.get("origin"), headers.get("sec-fetch-site")
    foreign = (
        site != "same-origin"
        if site
        else origin and origin.partition("://")[2] != headers.get("host")
    )
    if foreign and scope["method"] not in ("GET", "HEAD"):
        return 403, "Other sites may not act here."
    return None
