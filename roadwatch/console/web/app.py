"""The web application: its routes, its answers to errors, and the headers on every response."""

from importlib.metadata import version
from typing import Any
from urllib.parse import urlencode, urlsplit

from anyio import CapacityLimiter
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from roadwatch.console.core import ConflictError, Console, NotFoundError
from roadwatch.console.web import api, assets, map_api, monitoring, pages, plan_api, plan_pages, signing_in
from roadwatch.console.web.access import Guesses
from roadwatch.console.web.rendering import render
from roadwatch.telemetry.errors import InputError

MAX_BODY_BYTES = 64 * 1024
_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"  # plotly adds its rules to an empty element


class _Headers:
    def __init__(self, app: ASGIApp, tiles: str | None) -> None:
        self._app = app
        tile_origin = "{0.scheme}://{0.netloc}".format(urlsplit(tiles)) if tiles else ""
        self._headers = {
            "content-security-policy": (
                f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE}; connect-src 'self'; "
                "worker-src blob:; "  # plotly starts MapLibre's worker from a text within its own script
                f"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; img-src 'self' {tile_origin}"
            ).strip(),
            "x-content-type-options": "nosniff",
            "referrer-policy": "strict-origin",  # tile servers ask for the origin, and get no more
            "cache-control": "no-store",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in self._headers.items():
                    headers.setdefault(name, value)
            await send(message)

        await self._app(scope, receive, send_with_headers)


async def _answer_error(request: Request, error: Exception) -> Response:
    status, detail, headers = 404 if isinstance(error, NotFoundError) else 400, str(error), None
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, ConflictError):
        status = 409
    elif isinstance(error, RequestValidationError):
        status, detail = 422, "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
    if request.url.path.startswith(("/api/", "/metrics", "/logout")):
        return JSONResponse({"detail": detail}, status, headers)
    if status == 401:
        here = f"{request.url.path}?{request.url.query}".removesuffix("?")
        return RedirectResponse(f"/login?{urlencode({'next': here})}", 303)
    return render("error.html", status, detail=detail)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        description = super().openapi()
        api.describe_answers(description)
        description["components"]["schemas"]["HTTPValidationError"]["properties"]["detail"] = {"type": "string"}
        return description


def build_app(console: Console) -> FastAPI:
    app = _App(
        title="roadwatch",
        version=version("roadwatch"),
        description=api.__doc__ or "",
        docs_url=None,  # both of these load scripts from a CDN
        redoc_url=None,
        max_body_size=MAX_BODY_BYTES,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.console, app.state.guesses = console, Guesses()
    app.state.hashing = CapacityLimiter(2)  # each password check takes 64 MB
    for module in (pages, plan_pages, signing_in, assets, api, plan_api, map_api, monitoring):
        app.include_router(module.router)
    for error in (HTTPException, RequestValidationError, NotFoundError, ConflictError, InputError):
        app.add_exception_handler(error, _answer_error)
    app.add_middleware(GZipMiddleware, minimum_size=20_000, compresslevel=1)
    app.add_middleware(_Headers, tiles=console.settings.tiles)
    return app
