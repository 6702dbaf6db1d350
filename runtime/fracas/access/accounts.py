"""Logins and tokens. The command line edits them while the service runs."""

import hashlib
import secrets
import time
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from fracas.access.roles import Role
from fracas.database import Database
from fracas.errors import ConfigError, StoreError
from fracas.files import write_atomically

FIRST_USER = "admin"
SHORTEST_PASSWORD, LONGEST_PASSWORD = 10, 256

_SCHEMA = """
CREATE TABLE IF NOT EXISTS users (
    key TEXT PRIMARY KEY, name TEXT, role TEXT, is_token INTEGER, hash TEXT
);
CREATE TABLE IF NOT EXISTS ended_sessions (id TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS secrets (name TEXT PRIMARY KEY, value TEXT)
"""
# OWASP's least for Argon2id, which a Nano can afford.
_HASHER = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
_UNMISTAKABLE = "abcdefghjkmnpqrstuvwxyz23456789"
_FRESH_SECONDS = 1.0


@dataclass(frozen=True)
class Account:
    name: str
    role: Role
    is_token: bool
    hash: str = field(repr=False)

    @property
    def stamp(self) -> str:
        """Changes with the password, which ends every session."""
        return _digest(self.hash)[:16]


class Accounts:
    def __init__(self, data: Path) -> None:
        self._database = Database(data / "accounts.db", _SCHEMA)
        self.first_password_file = data / "first-password.txt"
        self._known: dict[str, Account] = {}
        self._ended: set[str] = set()
        self._read_at = float("-inf")
        self._hashing = Lock()

    def all(self) -> dict[str, Account]:
        """If the disk fails, those last read still hold, so that no guard is locked out."""
        if time.monotonic() - self._read_at > _FRESH_SECONDS:
            try:
                with self._database.opened() as database:
                    users = database.execute("SELECT * FROM users ORDER BY key").fetchall()
                    self._ended |= {
                        row[0] for row in database.execute("SELECT * FROM ended_sessions")
                    }
                self._known = {k: Account(n, Role(r), bool(t), h) for k, n, r, t, h in users}
            except StoreError:
                if not self._known:
                    raise
            self._read_at = time.monotonic()
        return self._known

    def named(self, name: str) -> Account | None:
        return self.all().get(name_key(name))

    def with_password(self, name: str, password: str) -> Account | None:
        account = self.named(name)
        with self._hashing, suppress(VerificationError, InvalidHashError):
            if account is None or account.is_token:
                _HASHER.hash(_normal(password))  # Takes as long, so that it hides who exists.
            elif _HASHER.verify(account.hash, _normal(password)):
                return account
        return None

    def with_token(self, token: str) -> Account | None:
        wanted = _digest(token)
        return next((a for a in self.all().values() if a.is_token and a.hash == wanted), None)

    def put(
        self, name: str, role: Role, is_token: bool = False, password: str | None = None
    ) -> str:
        """Adds or replaces an account. Returns its password or token, which is not kept."""
        if not (name := name.strip()) or not name.isprintable() or len(name) > 64:
            raise ConfigError("A name is one line of up to 64 characters.")
        if is_token:
            secret = f"fracas_{secrets.token_urlsafe(32)}"
        elif (
            not SHORTEST_PASSWORD <= len(secret := password or _new_password()) <= LONGEST_PASSWORD
        ):
            raise ConfigError(
                f"A password has {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters."
            )
        hashed = _digest(secret) if is_token else _HASHER.hash(_normal(secret))
        row = name_key(name), name, role.value, is_token, hashed
        self._change("REPLACE INTO users VALUES (?, ?, ?, ?, ?)", *row)
        if name_key(name) == FIRST_USER:
            self.first_password_file.unlink(missing_ok=True)
        return secret

    def remove(self, name: str) -> None:
        self._change("DELETE FROM users WHERE key = ?", name_key(name))

    def ensure_an_admin(self) -> None:
        people = [account for account in self.all().values() if not account.is_token]
        if not any(
            account.role == Role.ADMIN or name_key(account.name) == FIRST_USER for account in people
        ):
            password = self.put(FIRST_USER, Role.ADMIN)
            write_atomically(self.first_password_file, f"{password}\n".encode(), 0o600)

    def end_session(self, session: str) -> None:
        self._ended.add(session)
        with suppress(StoreError):
            self._change("REPLACE INTO ended_sessions VALUES (?)", session)

    def has_ended(self, session: str) -> bool:
        return session in self._ended

    def signing_key(self) -> str:
        with self._database.opened() as database:
            database.execute(
                "INSERT OR IGNORE INTO secrets VALUES ('signing', ?)", [secrets.token_hex()]
            )
            return database.execute("SELECT value FROM secrets WHERE name = 'signing'").fetchone()[
                0
            ]

    def _change(self, query: str, *values: object) -> None:
        with self._database.opened() as database:
            database.execute(query, values)
        self._read_at = float("-inf")


def name_key(name: str) -> str:
    """Phones capitalise the first letter and add a space."""
    return _normal(name).strip().casefold()


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _new_password() -> str:
    return "-".join("".join(secrets.choice(_UNMISTAKABLE) for _ in range(4)) for _ in range(4))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
