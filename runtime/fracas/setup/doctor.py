"""Checking a machine link by link, from the decoder to the power supply."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from threading import Event

from fracas import wall_clock
from fracas.board import Board
from fracas.errors import FracasError
from fracas.inference.backend_name import BackendName
from fracas.inference.backends.base import Backend
from fracas.inference.known_answer import known_answer_error
from fracas.inference.model import AUTO_VERIFIER, Model, load_model
from fracas.inference.selection import installed_backends, open_backend
from fracas.setup.finding import Finding, Verdict
from fracas.video import drawn
from fracas.video.address import parse_address
from fracas.video.sampling import Frame

Result = tuple[Verdict, str]

_LOW_DISK_BYTES, _FULL_DISK_BYTES = 2e9, 0.2e9
_HOT_CELSIUS = 85
_SLOW_POWER_MODES = ("5W", "7W")


@dataclass(frozen=True)
class Examination:
    model: str
    backend: BackendName
    data: Path
    board: Board
    verifier: str = AUTO_VERIFIER

    def findings(self) -> Iterator[Finding]:
        yield _find("board", self._board)
        yield _find("decoder", self._decoder)
        yield _find("CUDA", self._cuda)
        yield _find("TensorRT", self._tensorrt)
        try:
            model = load_model(self.model, self.verifier)
            backend = open_backend(model, self.backend, self.data)
        except FracasError as error:
            yield Finding("engine", "FAIL", str(error))
            yield Finding("known answer", "n/a", "It needs a working engine.")
        else:
            with closing(backend):
                yield Finding("engine", *self._engine(model, backend))
                yield _find("known answer", lambda: _known_answer(model, backend))
            yield _find("verifier", lambda: self._check_verifier(model))
        yield _find("clock", _clock)
        yield _find("disk", self._disk)
        yield _find("power mode", self._power_mode)

    def _check_verifier(self, model: Model) -> Result:
        if model.verifier is None:
            return ("warn", model.warning) if model.warning else ("n/a", "None is configured.")
        with closing(open_backend(model.verifier, self.backend, self.data)) as backend:
            return "ok", f"It gives its known answer on {backend.name} ({backend.precision})."

    def _board(self) -> Result:
        l4t, hottest = self.board.l4t(), max(self.board.temperatures().values(), default=0)
        found = f"{self.board.name()}, {f'Jetson Linux {l4t}' if l4t else 'not a Jetson'}"
        if l4t and not l4t.startswith(("32.7.", "36.4.", "36.5.")):
            return (
                "FAIL",
                f"{found}. Flash JetPack 4.6.1 or later on a Nano, 6.1 or 6.2 on an Orin.",
            )
        if hottest >= _HOT_CELSIUS:
            return "warn", f"{found}, at {hottest:.0f} C. It will slow down: add a fan."
        return "ok", found

    def _decoder(self) -> Result:
        from fracas.video.gst import INSTALL, Gst, has_element
        from fracas.video.gstreamer_source import GStreamerSource
        from fracas.video.view import View

        needed = ("rtspsrc", "rtph264depay", "rtph265depay", "h265parse", "souphttpsrc", "jpegdec")
        if missing := [name for name in needed if not has_element(name)]:
            return "FAIL", f"GStreamer lacks {', '.join(missing)}. {INSTALL}"
        with TemporaryDirectory() as folder:
            drawn.write_scene(video := Path(folder) / "test.mp4", end=0.5)
            source = GStreamerSource(parse_address(str(video)), View((224, 224)), 10)
            source.play(frames := _Frames(), Event())
        if not frames or frames[-1].pixels.std() < 5:
            return "FAIL", "A test clip decoded to a blank picture. Reboot, or reinstall GStreamer."
        hardware = has_element("nvv4l2decoder") and has_element("nvvidconv")
        found = f"{Gst.version_string()} decodes H.264 in {'hardware' if hardware else 'software'}"
        if self.board.l4t() and not hardware:
            return "FAIL", f"{found}, which is too slow. Start the container with --runtime nvidia."
        return "ok", found

    def _cuda(self) -> Result:
        if not self._expects_tensorrt():
            cuda = BackendName.CUDA in installed_backends()
            return "n/a", "Through ONNX Runtime; see the engine." if cuda else "Not installed."
        from fracas.inference.backends.tensor_rt.gpu_thread import GpuThread

        with closing(GpuThread()) as gpu:
            return "ok", gpu.device_name

    def _tensorrt(self) -> Result:
        if not self._expects_tensorrt():
            return "n/a", "Not installed."
        from fracas.inference.backends.tensor_rt.engines import VERSION

        if not VERSION.startswith(("8.2.", "10.")):
            return "warn", f"TensorRT {VERSION} is untested. Use 8.2 or 10."
        return "ok", VERSION

    def _expects_tensorrt(self) -> bool:
        return bool(self.board.l4t()) or BackendName.TENSORRT in installed_backends()

    def _engine(self, model: Model, backend: Backend) -> Result:
        found = f"{model.info.name} on {backend.name}, {backend.precision}"
        if self.board.l4t() and (backend.name, backend.precision) != ("tensorrt", "fp16"):
            return "warn", f"{found}. This carries fewer cameras than TensorRT in fp16."
        return "ok", found

    def _disk(self) -> Result:
        try:
            self.data.mkdir(parents=True, exist_ok=True)
            with TemporaryFile(dir=self.data, buffering=0) as file:
                file.write(b"fracas")
        except OSError as error:
            return "FAIL", f"Cannot write in {self.data}: {error.strerror}. Choose another --data."
        free = shutil.disk_usage(self.data).free
        found = f"{free / 1e9:.1f} GB free in {self.data}"
        if free < _LOW_DISK_BYTES:
            return "FAIL" if free < _FULL_DISK_BYTES else "warn", f"{found}. Free some space."
        return "ok", found

    def _power_mode(self) -> Result:
        mode = self.board.power_mode()
        if not self.board.l4t():
            return "n/a", "Not a Jetson."
        if mode is None:
            return "warn", "Unknown. On the board, run: sudo nvpmodel -q"
        if mode.rpartition("_")[2] in _SLOW_POWER_MODES:
            return "warn", f"{mode} is the slow mode. With a full power supply: sudo nvpmodel -m 0"
        return "ok", mode


class _Frames(list[Frame]):
    def decoded(self) -> None:
        """Only the sampled frames are looked at."""

    def sampled(self, frame: Frame, arrived: float) -> None:
        self.append(frame)


def _find(link: str, check: Callable[[], Result]) -> Finding:
    try:
        return Finding(link, *check())
    except FracasError as error:
        return Finding(link, "FAIL", str(error))


def _known_answer(model: Model, backend: Backend) -> Result:
    error, allowed = known_answer_error(backend, model.info), model.info.known_answer.tolerance
    found = f"Scores are within {error:.1e} of PyTorch's ({allowed} is allowed)"
    return ("ok", found) if error <= allowed else ("FAIL", f"{found}. Check the power supply.")


def _clock() -> Result:
    now = datetime.now().astimezone()
    found, fix = f"{now:%Y-%m-%d %H:%M %Z}", "Give it a time server: install.sh --time-server HOST"
    if not wall_clock.is_plausible():
        return "warn", f"{found} is in the past, so alerts will carry wrong times. {fix}"
    if not wall_clock.is_synchronised():
        return "warn", f"{found}, not synchronised. {fix}"
    return "ok", f"{found}, synchronised"
