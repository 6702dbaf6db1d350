"""Keeping a running service in step with its configuration file, the one source of truth."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event as Flag
from threading import Lock
from typing import Any

from fracas.config.document import read_document
from fracas.config.loading import parse_settings, read_content
from fracas.config.settings import Settings
from fracas.errors import ConfigError, FracasError
from fracas.files import remove_temporary_files, write_atomically

log = logging.getLogger(__name__)

NEED_RESTART = ("model", "verifier", "backend", "listen", "data", "box", "web", "fleet")
_POLL_SECONDS = 1.0
_RETRY_SECONDS = 10.0
"""For a refused file, which may be waiting for a secret or a video."""

Prepare = Callable[[Settings], Callable[[], None]]
"""Raises if the settings cannot be used. Else it gives the call that puts them in force."""
Validate = Callable[[Settings, Settings], None]
"""Takes the new and the running settings. Raises if the next start would reject the new ones."""


class Keeper:
    def __init__(self, path: Path, **options: Any) -> None:
        """`options` are the command line's, which override the file."""
        self.path, self._options = path, options
        self.prepare: Prepare | None = None
        self.validate: Validate = lambda *_: None
        self.audience = 0
        self.warning: str | None = None
        self.started = False
        self.start_error: Exception | None = None
        """Why the file itself did not start, if a stored copy is used in its place."""
        self._refusal: str | None = None
        self._restart_problem: str | None = None
        self._failed_restart_values: dict[str, object] | None = None
        directory = options.get("data") or path.parent
        # The content most recently applied.
        self._last_good = directory / f".{path.name}.last-good"
        # The content whose NEED_RESTART settings are running. It exists while a restart is due.
        self._last_started = directory / f".{path.name}.last-started"
        self._fallback_paths = [self._last_good, self._last_started]
        self._content = self._started_content = b""
        self._lock = Lock()
        remove_temporary_files(path.resolve().parent)
        try:
            self._content = read_content(path)
            self.settings = self._parsed(self._content)
        except ConfigError as error:
            self._load_fallback(error)

    @property
    def problem(self) -> str | None:
        return self._refusal or self._restart_problem

    def fall_back(self, error: Exception) -> None:
        """After a failed start, load the next stored copy, or else raise the first error."""
        if self.start_error is None:
            self._failed_restart_values = _get_restart_values(self.settings)
        self._load_fallback(error)

    def mark_started(self) -> None:
        self.started = True
        self._started_content = self._content
        if self.start_error is None:
            self._store_fallbacks(restart_due=False)

    def entries(self, section: str) -> list[dict[str, Any]]:
        """As they are written, secrets included."""
        return read_document(self._content).content.get(section, [])

    def follow(self, stop: Flag) -> None:
        before, tried, retry_at = None, None, 0.0
        while not stop.wait(_POLL_SECONDS):
            with self._lock:
                try:
                    now: bytes | str = read_content(self.path)
                except ConfigError as error:
                    now = str(error)
                # An editor may be halfway through saving it, so it must hold still first.
                wanted = now == before and (now != self._content or self._refusal)
                if wanted and (now != tried or time.monotonic() > retry_at):
                    self._take(now)
                    tried, retry_at = self._refusal and now, time.monotonic() + _RETRY_SECONDS
                before = now

    def edit(self, change: Callable[..., bytes], *what: object) -> None:
        """`change` is one of `config.editing`. All of it is saved and put in force, or none."""
        with self._lock:
            previous_content = read_content(self.path)
            self._parsed(previous_content)
            content = change(previous_content, *what)
            try:
                apply = self._prepared(content)
            except FracasError as error:
                raise _create_unsaved_error(error) from None
            self._save(content)
            try:
                apply()
            except FracasError as error:
                self._save(previous_content)
                raise _create_unsaved_error(error) from None

    def _save(self, content: bytes) -> None:
        target = self.path.resolve()
        try:
            # It may now hold a password.
            write_atomically(target, content, target.stat().st_mode & 0o660)
        except OSError as error:
            raise ConfigError(
                f"Cannot save {self.path}: {error.strerror}. Let the service write to its "
                "folder, or edit the file by hand."
            ) from error

    def _take(self, content: bytes | str) -> None:
        try:
            if isinstance(content, str):
                raise ConfigError(content)
            self._prepared(content)()
        except FracasError as error:
            self._refuse(error)

    def _parsed(self, content: bytes) -> Settings:
        return parse_settings(content, self.path, Settings).overridden(**self._options)

    def _prepared(self, content: bytes) -> Callable[[], None]:
        prepare = self.prepare
        if prepare is None:
            raise ConfigError("The service is still starting. Try again in a moment.")
        running_values = _get_restart_values(self.settings)
        try:
            file_settings = self._parsed(content)
            self.validate(file_settings, self.settings)
            settings = file_settings.model_copy(update=running_values)
            commit = prepare(settings)
        except Exception as error:
            raise _sanitize_error(error) from None

        def apply() -> None:
            try:
                commit()
            except Exception as error:
                prepare(self.settings)()
                raise _sanitize_error(error) from None
            self.settings = settings
            self._content = content
            self._refusal = None
            self._record_restart_values(_get_restart_values(file_settings))
            log.info("Took up the new settings. %s", self.warning or "")

        return apply

    def _record_restart_values(self, values: dict[str, object]) -> None:
        keys = ", ".join(key for key in values if values[key] != getattr(self.settings, key))
        self.warning = f"Restart the service for the new {keys}." if keys else None
        self._restart_problem = None
        if keys and self.start_error and values == self._failed_restart_values:
            cause = _sanitize_error(self.start_error)
            self._restart_problem = f"The service could not start with the new {keys}. {cause}"
        if not keys:
            self._started_content = self._content
        self._store_fallbacks(restart_due=bool(keys))

    def _store_fallbacks(self, restart_due: bool) -> None:
        try:
            if restart_due:
                write_atomically(self._last_started, self._started_content, 0o600)
            write_atomically(self._last_good, self._content, 0o600)
            if not restart_due:
                self._last_started.unlink(missing_ok=True)
        except OSError as error:
            log.warning(
                "Cannot write %s: %s. Without it, a bad edit stops the next start. "
                "Give --data a writable directory.",
                self._last_good,
                error.strerror,
            )

    def _load_fallback(self, error: Exception) -> None:
        self.start_error = self.start_error or error
        while self._fallback_paths:
            with suppress(ConfigError):
                content = read_content(self._fallback_paths.pop(0))
                if content != self._content:
                    self.settings = self._parsed(content)
                    self._content = content
                    self._refuse(_sanitize_error(self.start_error))
                    return
        raise self.start_error

    def _refuse(self, error: FracasError) -> None:
        refusal = f"The settings from before the last edit are still in use. {error}"
        if refusal != self._refusal:
            log.error(refusal)
        self._refusal = refusal


def _get_restart_values(settings: Settings) -> dict[str, object]:
    return {key: getattr(settings, key) for key in NEED_RESTART}


def _sanitize_error(error: Exception) -> FracasError:
    """The text of a library's exception may hold a password, so only its type is kept."""
    if isinstance(error, FracasError):
        return error
    return ConfigError(
        f"A value cannot be used ({type(error).__name__}). Look for unusual characters."
    )


def _create_unsaved_error(error: FracasError) -> ConfigError:
    cause = error.without_lines if isinstance(error, ConfigError) else error
    return ConfigError(f"Nothing was saved. {cause}")
