"""Left alone, rtspsrc sends a refused password eight times in a row, which locks most cameras."""

from contextlib import suppress
from functools import cached_property

from fracas.video.address import Address
from fracas.video.knock import connect

_HANG_UP_SECONDS = 0.7


class LoginLimit:
    """A request goes once without the login, to be challenged, and once with it."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._request: object = None
        self._sends = 0

    def allows(self, request: object) -> bool:
        self._request, self._sends = request, self._sends + 1 if request == self._request else 1
        return self._sends <= 2 or (self._sends == 3 and self._hangs_up)

    @cached_property
    def _hangs_up(self) -> bool:
        """Some cameras close the line after a challenge, so that the second send is lost.

        rtspsrc does not tell, so we ask for a challenge ourselves.
        """
        address = self._address
        request = f"DESCRIBE {address.location} RTSP/1.0\r\nCSeq: 1\r\n\r\n"
        try:
            with suppress(ConnectionError), connect(address, _HANG_UP_SECONDS) as line:
                line.sendall(request.encode())
                for _ in range(8):
                    if not line.recv(4096):
                        break
        except OSError:
            return False
        return True
