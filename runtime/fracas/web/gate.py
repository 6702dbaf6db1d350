"""Logging in, and the check that stands before every other route."""

import logging
import math
import secrets
import time
from collections.abc import Callable
from threading import Lock
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import BaseModel, Field

from fracas.access.accounts import LONGEST_PASSWORD, Account, Accounts, name_key
from fracas.access.guessing import Guesses
from fracas.access.passes import Passes, Visitor
from fracas.access.roles import Role
from fracas.desk.desk import Desk
from fracas.desk.site import Site
from fracas.errors import StoreError

log = logging.getLogger(__name__)

_COOKIE = "fracas"
_LONGEST_COOKIE_SECONDS = 400 * 86400

router = APIRouter(prefix="/api")


class Gate:
    def __init__(self, site: Site) -> None:
        self.accounts, self.site = Accounts(site.settings.data), site
        self._guesses, self._counting = Guesses(), Lock()
        key = secrets.token_hex()
        try:
            if site.settings.web.login:
                key = self.accounts.signing_key()
                self.accounts.ensure_an_admin()
                self.accounts.all()
        except (StoreError, OSError) as error:
            log.error("Nobody can log in to the console: %s", error)
        self.passes = Passes(self.accounts, key)

    def visitor(self, request: Request) -> Visitor | None:
        if not self.site.settings.web.login:
            return Visitor("console", Role.ADMIN)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self.passes.from_bearer(token.strip())
        return self.passes.from_session(request.cookies.get(_cookie_name(request), ""))

    def link(self, console: str, record_id: str, destination: str) -> str:
        """For an alert: it opens that one record, with no login."""
        key = self.passes.link_key(record_id, destination)
        return f"{console.rstrip('/')}/alert.html#{record_id}/{key}"

    def check_password(self, request: Request, name: str, password: str) -> Account:
        address, key = request.client.host if request.client else "", name_key(name)
        with self._counting:
            wait = math.ceil(self._guesses.attempt(address, key, time.monotonic()))
        if wait:
            headers = {"Retry-After": str(wait)}
            raise HTTPException(429, f"Too many wrong passwords. Wait {wait} s.", headers)
        if (account := self.accounts.with_password(name, password)) is None:
            # A name that does not exist may be a password typed in the wrong box.
            known = self.accounts.named(name)
            self.site.ledger.note(known.name if known else "?", "failed to log in", detail=address)
            raise HTTPException(401, "Wrong name or password.")
        with self._counting:
            self._guesses.succeeded(address, key)
        return account


def _gate(request: Request) -> Gate:
    return request.app.state.gate


def site_of(request: Request) -> Site:
    return request.app.state.gate.site


def _desk(request: Request) -> Desk:
    return request.app.state.gate.site.desk


TheGate = Annotated[Gate, Depends(_gate)]
TheSite = Annotated[Site, Depends(site_of)]
TheDesk = Annotated[Desk, Depends(_desk)]
"""Only a box has one."""


def allowing(role: Role, links: bool = False) -> Callable[..., Visitor]:
    def check(request: Request, gate: TheGate) -> Visitor:
        if (visitor := gate.visitor(request)) is None:
            raise HTTPException(401, "Log in, or send a token.", {"WWW-Authenticate": "Bearer"})
        if visitor.role and visitor.role.covers(role):
            return visitor
        if (
            links
            and visitor.only_record
            and visitor.only_record == request.path_params["record_id"]
        ):
            return visitor
        raise HTTPException(403, f"This needs the role {role.value}.")

    return check


Viewer = Annotated[Visitor, Depends(allowing(Role.VIEWER))]
Guard = Annotated[Visitor, Depends(allowing(Role.GUARD))]
Admin = Annotated[Visitor, Depends(allowing(Role.ADMIN))]
ViewerOrLink = Annotated[Visitor, Depends(allowing(Role.VIEWER, links=True))]
GuardOrLink = Annotated[Visitor, Depends(allowing(Role.GUARD, links=True))]


class Login(BaseModel):
    name: str = Field(max_length=256)
    password: str = Field(max_length=LONGEST_PASSWORD)


class NewPassword(BaseModel):
    old: str = Field(max_length=LONGEST_PASSWORD)
    new: str = Field(min_length=1)


@router.post("/login", status_code=204)
def log_in(
    login: Login, request: Request, response: Response, gate: TheGate, site: TheSite
) -> None:
    account = gate.check_password(request, login.name, login.password)
    site.ledger.note(
        account.name, "logged in", detail=request.client.host if request.client else ""
    )
    _set_cookie(request, response, gate.passes.session_for(account))


@router.post("/logout", status_code=204)
def log_out(
    visitor: Viewer, request: Request, response: Response, gate: TheGate, site: TheSite
) -> None:
    if visitor.session:
        gate.accounts.end_session(visitor.session)
        site.ledger.note(visitor.name, "logged out")
    response.delete_cookie(_cookie_name(request))


@router.get("/me")
def me(visitor: Viewer, request: Request, response: Response, gate: TheGate) -> dict[str, object]:
    if visitor.session and (account := gate.accounts.named(visitor.name)):
        _set_cookie(request, response, gate.passes.session_for(account, visitor.session))
    return {"name": visitor.name, "role": visitor.role, "logged_in": bool(visitor.session)}


@router.post("/password", status_code=204)
def change_password(
    change: NewPassword,
    visitor: Guard,
    request: Request,
    response: Response,
    gate: TheGate,
    site: TheSite,
) -> None:
    account = gate.check_password(request, visitor.name, change.old)
    gate.accounts.put(account.name, account.role, password=change.new)
    site.ledger.note(account.name, "changed password")
    _set_cookie(
        request, response, gate.passes.session_for(gate.accounts.named(account.name) or account)
    )


def _cookie_name(request: Request) -> str:
    """Browsers share cookies among ports, and two boxes may be tunnelled to one host."""
    return f"{_COOKIE}-{request.url.port or 0}"


def _set_cookie(request: Request, response: Response, value: str) -> None:
    response.set_cookie(
        _cookie_name(request),
        value,
        max_age=_LONGEST_COOKIE_SECONDS,
        secure=request.url.scheme == "https",
        httponly=True,
        samesite="strict",
    )
