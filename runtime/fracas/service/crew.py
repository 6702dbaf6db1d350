"""The service's threads. If one dies or hangs, all stop, and the supervisor starts afresh."""

import logging
import signal
import threading
from collections.abc import Callable
from threading import Event as Flag
from threading import Thread, current_thread

from fracas import pulse
from fracas.errors import FracasError

log = logging.getLogger(__name__)

_STOPPING_SECONDS = 10


class Crew:
    def __init__(self) -> None:
        self.stop = Flag()
        self.crash: BaseException | None = None
        self._owns_process = False

    def start(self, name: str, body: Callable[[], None]) -> Thread:
        """The caller ends and joins it."""

        def guarded() -> None:
            try:
                body()
            except BaseException as error:
                self.fail(error)
            finally:
                pulse.rest()

        (thread := Thread(target=guarded, name=name, daemon=True)).start()
        return thread

    def stop_on_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.stop.set())

    def fail(self, error: BaseException | None) -> None:
        if not (self.crash or isinstance(error, FracasError)):
            log.error("The thread %s died.", current_thread().name, exc_info=error)
            error = FracasError("A thread died. The service stops, to be restarted.")
        self.crash = self.crash or error
        self.stop.set()

    def take_over_process(self, start_seconds: int = pulse.STUCK_SECONDS) -> None:
        """From now on, the kernel ends the process unless `check` is called in time.

        That holds whatever it is that hangs, even with the interpreter locked.
        """
        self._owns_process = True
        signal.alarm(start_seconds)
        threading.excepthook = lambda death: self.fail(death.exc_value)

    def check(self) -> None:
        if self._owns_process:
            signal.alarm(pulse.STUCK_SECONDS + _STOPPING_SECONDS)
        if stuck := ", ".join(pulse.stuck_threads()):
            log.error("No answer from %s.", stuck)  # Now, since stopping may hang too.
            self.fail(FracasError("A thread hangs. The service stops, to be restarted."))
