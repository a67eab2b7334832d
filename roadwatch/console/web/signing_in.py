"""Signing in, by password or by link, and out."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from anyio import to_thread
from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from roadwatch.console.accounts import Accounts
from roadwatch.console.web.access import GUESSING_WINDOW_S, Guesses, Viewer, console_of, cookie_name
from roadwatch.console.web.rendering import render
from roadwatch.telemetry.units import DAY_S

router = APIRouter(include_in_schema=False)

_COOKIE_AGE_S = 400 * DAY_S  # the longest that browsers allow; the session itself ends sooner if it is not used


def _form(destination: str, problem: str = "", status: int = 200) -> Response:
    return render("login.html", status, destination=destination, problem=problem)


def _signed_in(request: Request, name: str, destination: str) -> Response:
    console = console_of(request)
    is_ours = re.fullmatch(r"/(?![/\\])[!-~]*", destination)
    public = urlsplit(console.settings.url)
    is_behind_tls_proxy = public.scheme == "https" and request.headers.get("host") == public.netloc
    response = RedirectResponse(destination if is_ours else "/", 303)
    response.set_cookie(
        cookie_name(console),
        Accounts(console.database).issue(name, "session"),
        max_age=_COOKIE_AGE_S,
        httponly=True,
        samesite="lax",
        secure=request.url.scheme == "https" or is_behind_tls_proxy,
    )
    return response


def _is_from_another_site(request: Request) -> bool:
    if "sec-fetch-site" in request.headers:
        return request.headers["sec-fetch-site"] not in ("same-origin", "none")
    ours = (request.headers.get("host"), urlsplit(console_of(request).settings.url).netloc)
    return "origin" in request.headers and request.headers["origin"].partition("://")[2] not in ours


@router.get("/login")
def sign_in_page(request: Request, link: str | None = None, next: str = "/") -> Response:
    if link is None:
        return _form(next)
    account = Accounts(console_of(request).database).holder(link, "link")
    if account is None:
        return _form(next, "That link has expired. Make another with: roadwatch user link NAME", 401)
    return _signed_in(request, account.name, next)


@router.post("/login")
async def sign_in(
    request: Request,
    name: Annotated[str, Form(max_length=200)] = "",
    password: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "/",
) -> Response:
    if _is_from_another_site(request):
        return _form("/", "That form came from another site. Sign in here instead.", 403)
    guesses: Guesses = request.app.state.guesses
    address = request.client.host if request.client else ""
    if not guesses.allow(name, address):
        response = _form(next, f"Too many wrong passwords. Wait {GUESSING_WINDOW_S // 60} minutes.", 429)
        response.headers["retry-after"] = str(GUESSING_WINDOW_S)
        return response
    accounts = Accounts(console_of(request).database)
    if not await to_thread.run_sync(accounts.verify_password, name, password, limiter=request.app.state.hashing):
        return _form(next, "Wrong name or password.", 401)
    guesses.forgive(name, address)
    return await to_thread.run_sync(_signed_in, request, name, next)


@router.post("/logout", status_code=204)
def sign_out(visitor: Viewer, response: Response) -> None:
    Accounts(visitor.console.database).revoke(visitor.session or "")
    response.delete_cookie(cookie_name(visitor.console))
