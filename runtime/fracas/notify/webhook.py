"""Webhooks, signed as Standard Webhooks 1.0 says, and the heartbeat."""

import base64
import hmac
import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import httpx

from fracas.notify.message import CameraSight, DeliveryError, FailureScope, Message

_TIMEOUT = httpx.Timeout(15, connect=5)
# Shorter than servers keep a line open, so that none is closed under an alert.
_LIMITS = httpx.Limits(keepalive_expiry=2)
_BODY_SECONDS, _BODY_PIECES = 0.1, 4
_FAILURE_SCOPES: dict[int, FailureScope] = {
    **dict.fromkeys((400, 413, 422), "message"),
    **dict.fromkeys((401, 408, 429, 502, 503, 504), "destination"),
}


class _Endpoint:
    def __init__(self, url: str) -> None:
        self._url, self._client = url, httpx.Client(timeout=_TIMEOUT, limits=_LIMITS)

    def request(self, method: str, **options: Any) -> None:
        try:
            with self._client.stream(method, self._url, **options) as response:
                status, wait = response.status_code, response.headers.get("retry-after", "")
                _drain(response)
        except httpx.HTTPError as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            cause = "its certificate is not trusted" if untrusted else "it does not answer"
            raise DeliveryError(f"{cause} ({type(error).__name__}). Check the address.") from None
        if status // 100 != 2:
            raise DeliveryError(
                f"it answered {status}. Check the address, the secret and this box's clock.",
                retry_after=int(wait[:6]) if wait.isdecimal() else 0,
                scope=_FAILURE_SCOPES.get(status, "unknown"),
            )

    def close(self) -> None:
        self._client.close()


def _drain(response: httpx.Response) -> None:
    """A line is used again only once its answer is read, and a new one costs a TLS handshake."""
    response.request.extensions["timeout"]["read"] = _BODY_SECONDS
    with suppress(httpx.HTTPError):
        list(islice(response.iter_raw(), _BODY_PIECES))


class Webhook(_Endpoint):
    def __init__(self, url: str, key: bytes) -> None:
        super().__init__(url)
        self._key = key

    def send(self, message: Message) -> None:
        name, now, body = message.event["id"], str(int(time.time())), json.dumps(message.payload())
        signature = hmac.digest(self._key, f"{name}.{now}.{body}".encode(), "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": name,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        self.request("POST", content=body, headers=headers)

    def keep_up(self, cameras: Mapping[str, CameraSight]) -> None:
        """Only a message can tell whether it is there."""


class Heartbeat(_Endpoint):
    """A request now and then, whose absence tells someone else that this box is dead."""

    def __init__(self, url: str, seconds: float, alive: Callable[[], bool]) -> None:
        super().__init__(url)
        self._seconds, self._alive, self._due = seconds, alive, 0.0

    def send(self, message: Message) -> None:
        self.request("GET")

    def keep_up(self, cameras: Mapping[str, CameraSight]) -> None:
        if time.monotonic() >= self._due and self._alive():
            self.request("GET")
            self._due = time.monotonic() + self._seconds
