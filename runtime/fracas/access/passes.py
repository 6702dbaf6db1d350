"""Signed proofs of who is asking: a browser's session, or the key in a phone alert's link."""

import secrets
import time
from dataclasses import dataclass

from itsdangerous import BadData, URLSafeSerializer

from fracas.access.accounts import Account, Accounts
from fracas.access.roles import Role

SESSION_SECONDS = 30 * 86400
"""Since the console was last opened. A view-only session has no limit."""
LINK_SECONDS = 86400


@dataclass(frozen=True)
class Visitor:
    name: str
    role: Role | None
    only_record: str | None = None
    """A link has no role, and opens this one record."""
    session: str | None = None
    destination: str | None = None
    """The destination that the link was sent to."""


class Passes:
    """Nothing is written at a login, so a full disk locks nobody out."""

    def __init__(self, accounts: Accounts, key: str) -> None:
        self._accounts = accounts
        self._sessions, self._links = (URLSafeSerializer(key, use) for use in ("session", "link"))

    def session_for(self, account: Account, session: str | None = None) -> str:
        fields = account.name, account.stamp, session or secrets.token_hex(8), int(time.time())
        return self._sessions.dumps(fields)

    def link_key(self, record_id: str, destination: str) -> str:
        return self._links.dumps((record_id, destination, int(time.time())))

    def from_session(self, cookie: str) -> Visitor | None:
        try:
            name, stamp, session, issued = self._sessions.loads(cookie)
        except BadData:
            return None
        account = self._accounts.named(name)
        if account is None or account.stamp != stamp or self._accounts.has_ended(session):
            return None
        if account.role != Role.VIEWER and time.time() - issued > SESSION_SECONDS:
            return None
        return Visitor(account.name, account.role, session=session)

    def from_bearer(self, token: str) -> Visitor | None:
        try:
            record_id, destination, issued = self._links.loads(token)
        except BadData:
            account = self._accounts.with_token(token)
            return Visitor(account.name, account.role) if account else None
        if time.time() - issued > LINK_SECONDS:
            return None
        return Visitor(f"someone on {destination}", None, record_id, destination=destination)
