"""One camera or file, played through GStreamer."""

import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import Any, cast

from fracas import pulse
from fracas.errors import FracasError, LoginRefusedError, TooSlowError, VideoError
from fracas.video import elements
from fracas.video.address import Address
from fracas.video.connection_slots import create_slot
from fracas.video.diagnosis import diagnose_digest
from fracas.video.failures import REFUSED, explain, explain_timeout
from fracas.video.feed import Feed, Format, Packet
from fracas.video.files import require_whole
from fracas.video.gst import Gst, element, get_pts_seconds
from fracas.video.http_response import HttpResponse
from fracas.video.jpeg import jpeg_of
from fracas.video.login_limit import LoginLimit
from fracas.video.logins import login_for
from fracas.video.packets import PARSED_CAPS, Tap, correct_jumps, is_video_decoder
from fracas.video.picture import Picture, require_size
from fracas.video.redirects import MAX_REDIRECTS, RedirectError, resolve_redirect
from fracas.video.samples import picture_of, quarter_turns_at
from fracas.video.sampling import Frame, Sampler, Tick
from fracas.video.source import NO_KEYFRAME, Receiver
from fracas.video.timestamps import JumpCorrector, TimestampFiller
from fracas.video.view import View

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10.0
SILENCE_SECONDS = 5.0
KEYFRAME_SECONDS = 300.0
"""Cameras in H.264+ or H.265+ mode can send for minutes before a decoder is able to begin."""
MAX_BACKLOG_SECONDS = 2.0
MOST_ABANDONED = 4
"""Each decoder that is stuck for good holds on to its memory, which only a restart frees."""

_BACKLOG_BYTES = 32 * 2**20
_TEARDOWN_SECONDS = 3.0
_CUT_SECONDS = 0.5
_STILL_SIDE = 960
_PACKETS = Gst.PadProbeType.BUFFER | Gst.PadProbeType.BUFFER_LIST
_POLL = 100 * Gst.MSECOND

_closing: dict["_Connection", float] = {}


class GStreamerSource:
    def __init__(
        self,
        address: Address,
        view: View | None,
        rate: float,
        feed: Feed | None = None,
        repeat_file: bool = False,
        main_rotation: int = 0,
        full_size: bool = False,
    ) -> None:
        """Without a view it is a camera's main stream: recorded, and never decoded.

        `main_rotation` then takes the place of the view's `quarter_turns`. With `full_size`,
        a Jetson's pictures are not scaled down to what the view needs.
        """
        self._rotation = view.quarter_turns if view else main_rotation
        self.ends = address.kind == "file" and not repeat_file
        self.login = login_for(address)
        self.slot = create_slot(address)
        self._full_size = full_size
        self._address, self._view, self._rate = address, view, rate
        self._feed = feed or Feed(recorded=False)
        # A missing element will not appear by retrying, so say so before the service starts.
        elements.source_elements(address)

    def play(self, receiver: Receiver, stop: Event) -> None:
        with pulse.watched():
            self._follow_redirects(receiver, stop)
        if self.ends and not stop.is_set():
            require_whole(Path(self._address.location))  # GStreamer just ends where it ends.

    def _follow_redirects(self, receiver: Receiver, stop: Event) -> None:
        address = self._address
        for _ in range(MAX_REDIRECTS + 1):
            try:
                self._connect(address, receiver, stop)
                return
            except RedirectError as redirect:
                address = resolve_redirect(self._address, redirect.location)
            except LoginRefusedError as refusal:
                if self._address.username and not address.username:
                    raise VideoError(
                        f"the camera redirects to {address.label}, which asks for a login. Logins "
                        "go only to the configured host, so make that address the `source`."
                    ) from None
                raise diagnose_digest(address) or refusal from None
        raise VideoError(f"the camera redirects over {MAX_REDIRECTS} times. Check the address.")

    def _connect(self, address: Address, receiver: Receiver, stop: Event) -> None:
        sampler = Sampler(self._rate)
        connection = _Connection(
            address, self._view, sampler, receiver, self._feed, self._rotation, self._full_size
        )
        try:
            connection.run(stop, self.slot.mark_connected)
        finally:
            connection.close()


class _Connection:
    """A whole pipeline is built for each attempt; reusing parts of a failed one is what hangs."""

    def __init__(
        self,
        address: Address,
        view: View | None,
        sampler: Sampler,
        receiver: Receiver,
        feed: Feed,
        rotation: int,
        full_size: bool,
    ) -> None:
        self._address, self._view, self._sampler, self._receiver = address, view, sampler, receiver
        self._feed = feed
        self._rotation = rotation
        self._full_size = full_size
        self._live = address.kind != "file"
        self._began = time.monotonic()
        self._frame_at: float | None = None
        self._tick: Tick | None = None
        self._quarter_turns = 0
        self._stamp, self._slip = -1.0, 0.0
        self._timestamps = TimestampFiller()
        self._failure: VideoError | None = None
        self._closed = False
        self._pipeline = Gst.Pipeline.new(None)
        self._backlog = element(
            "queue", max_size_buffers=0, max_size_time=0, max_size_bytes=_BACKLOG_BYTES
        )
        self._fed_at = self._began
        self._tail: list[Any] = []
        self._undo: list[tuple[Any, int]] = []
        decoder = elements.decoder(None if view else PARSED_CAPS)
        if view:
            self._undo.append(
                (decoder.disconnect, decoder.connect("deep-element-added", self._on_element))
            )
        for signal, callback in (
            ("pad-added", self._on_decoded_pad),
            ("autoplug-continue", self._on_caps),
        ):
            self._undo.append((decoder.disconnect, decoder.connect(signal, callback)))
        intake = self._backlog.get_static_pad("sink")
        self._packet_probe = intake.add_probe(_PACKETS, self._on_packet)
        waiting_room = [self._backlog] if self._live else []
        source = elements.source_elements(address)
        self._login_limit = LoginLimit(address)
        self._http = HttpResponse(address.location)
        if address.kind == "http":
            self._observe_http(source[0])
        if address.kind == "rtsp":
            self._requested_location = source[0].get_property("location")
            self._undo.append(
                (source[0].disconnect, source[0].connect("before-send", self._on_request))
            )
        elements.link_in_order(self._pipeline, [*source, *waiting_room, decoder])

    def run(self, stop: Event, on_connected: Callable[[], None]) -> None:
        is_connected = False
        self._pipeline.set_state(Gst.State.PLAYING)
        bus, wanted = self._pipeline.get_bus(), Gst.MessageType.ERROR | Gst.MessageType.EOS
        while not stop.is_set():
            pulse.beat(patience=2)  # Looking up a name can take a minute.
            message = bus.timed_pop_filtered(_POLL, wanted)
            if not is_connected and self._fed_at > self._began:
                is_connected = True
                on_connected()
            if self._failure or self._http.failure:
                raise cast(VideoError, self._failure or self._http.failure)
            if message is None:
                self._check_progress()
            elif message.type == Gst.MessageType.ERROR:
                raise self._http.diagnose_content() or explain(
                    self._address, *message.parse_error()
                )
            elif self._live:
                raise self._http.diagnose_content() or VideoError(
                    "the camera closed the stream. It may be restarting."
                )
            elif self._frame_at is None:
                raise VideoError("the file holds no picture. Export it again as video.")
            else:
                return

    def close(self) -> None:
        self._closed = True
        if self._view:
            self._feed.show(None)
            self._feed.awaiting_keyframe = False
        teardown = Thread(target=self._tear_down, name="teardown", daemon=True)
        teardown.start()
        teardown.join(_TEARDOWN_SECONDS)
        if not teardown.is_alive():
            return
        log.warning("The connection to %s is slow to close; starting another.", self._address.label)
        now = time.monotonic()
        if sum(now - at > pulse.STUCK_SECONDS for at in _closing.copy().values()) >= MOST_ABANDONED:
            raise FracasError("Decoders keep getting stuck. The service stops, to be restarted.")

    def _tear_down(self) -> None:
        _closing[self] = time.monotonic()
        self._pipeline.set_state(Gst.State.NULL)
        del _closing[self]
        # These callbacks tie us to the pipeline in a cycle that Python's collector cannot see.
        for undo, handle in self._undo:
            undo(handle)
        self._undo.clear()
        self._stop_counting_packets()
        self._failure = self._http.failure = None

    def _check_progress(self) -> None:
        now = time.monotonic()
        if self._frame_at is None:
            self._check_start(now)
        elif self._backlog_seconds() > MAX_BACKLOG_SECONDS:
            raise TooSlowError(
                "this machine cannot decode the camera fast enough, and skips ahead. "
                "Use the camera's smaller substream, or fewer cameras."
            )
        elif self._live and now - self._frame_at > SILENCE_SECONDS:
            raise VideoError(
                f"no picture for {SILENCE_SECONDS:.0f} s. Check its power and network."
            )

    def _check_start(self, now: float) -> None:
        if now - self._fed_at > CONNECT_SECONDS:
            raise self._http.diagnose_content() or explain_timeout(self._address, CONNECT_SECONDS)
        if now - self._began > KEYFRAME_SECONDS:
            raise VideoError(NO_KEYFRAME)
        if self._view:
            self._feed.awaiting_keyframe = self._fed_at - self._began > CONNECT_SECONDS / 2

    def _backlog_seconds(self) -> float:
        return self._backlog.get_property("current-level-time") / Gst.SECOND

    def _observe_http(self, source: Any) -> None:
        bus = self._pipeline.get_bus()
        bus.enable_sync_message_emission()
        handler = bus.connect("sync-message::element", self._http.on_element_message)
        self._undo.append((bus.disconnect, handler))
        pad = source.get_static_pad("src")
        probe = pad.add_probe(Gst.PadProbeType.BUFFER, self._http.on_buffer)
        self._undo.append((pad.remove_probe, probe))

    def _on_request(self, source: Any, request: Any) -> bool:
        if isinstance(self._failure, LoginRefusedError | RedirectError):
            return False
        # rtspsrc takes on a redirect's location before it sends its next request.
        location = source.get_property("location")
        if location != self._requested_location:
            source.set_property("user-id", None)
            source.set_property("user-pw", None)
            self._failure = RedirectError(location)
            return False
        if not self._address.username or self._fed_at > self._began:
            return True
        if self._login_limit.allows(request.parse_request()[1:3]):
            return True
        self._failure = LoginRefusedError(REFUSED)
        time.sleep(_CUT_SECONDS)  # GStreamer 1.14 can ignore our answer, so the line is cut first.
        return False

    def _on_packet(self, _pad: Any, _info: Any) -> Any:
        self._fed_at = time.monotonic()
        return Gst.PadProbeReturn.OK

    def _stop_counting_packets(self) -> None:
        """Packets matter only until the first frame, and a call for each one is costly."""
        probe, self._packet_probe = self._packet_probe, None
        if probe:
            self._backlog.get_static_pad("sink").remove_probe(probe)

    def _probe(self, element: Any, callback: Callable[[Any, Any], Any]) -> None:
        pad = element.get_static_pad("sink")
        self._undo.append((pad.remove_probe, pad.add_probe(Gst.PadProbeType.BUFFER, callback)))

    def _on_element(self, _decoder: Any, _parent: Any, child: Any) -> None:
        if not is_video_decoder(child):
            return
        if self._address.kind == "rtsp":
            self._probe(child, partial(correct_jumps, JumpCorrector()))
        if self._feed.recorded:
            self._probe(child, Tap(self._feed.own, self._rotation))

    def _on_caps(self, _decoder: Any, _pad: Any, caps: Any) -> bool:
        """Sound is not decoded, and nor is a picture that is too large."""
        fields = caps.get_structure(0)
        try:
            require_size(fields.get_int("width")[1], fields.get_int("height")[1])
        except VideoError as error:
            self._failure = error
        return not (self._failure or fields.get_name().startswith("audio/"))

    def _on_decoded_pad(self, _decoder: Any, pad: Any) -> None:
        caps = (pad.get_current_caps() or pad.query_caps(None)).to_string()
        if not caps.startswith("video/x-raw" if self._view else ("video/", "image/")):
            return
        if not self._tail:
            self._tail = self._sampling(self._view, caps) if self._view else self._recording()
            elements.link_in_order(self._pipeline, self._tail)
            self._probe(self._tail[0], self._on_frame)
            for made in reversed(self._tail):
                made.sync_state_with_parent()
        if not (entrance := self._tail[0].get_static_pad("sink")).is_linked():
            pad.link(entrance)

    def _recording(self) -> list[Any]:
        self._probe(
            sink := element("fakesink", sync=not self._live), Tap(self._feed.main, self._rotation)
        )
        return [sink]

    def _sampling(self, view: View, caps: str) -> list[Any]:
        sink = element(
            "appsink",
            caps=Gst.Caps.from_string(elements.PLANAR_CAPS),
            sync=not self._live,
            emit_signals=True,
            enable_last_sample=False,
        )
        self._undo.append((sink.disconnect, sink.connect("new-sample", self._on_sample)))
        scaled_view = None if self._full_size else view
        return [*elements.converter(elements.GPU_MEMORY in caps, scaled_view), sink]

    def _on_frame(self, pad: Any, info: Any) -> Any:
        """Drops the frames that are not needed before any work is spent on them."""
        if self._closed:
            return Gst.PadProbeReturn.DROP
        if self._frame_at is None:
            self._quarter_turns = quarter_turns_at(pad)
            self._stop_counting_packets()
        self._frame_at = time.monotonic()
        self._receiver.decoded()
        if self._view is None:
            return Gst.PadProbeReturn.OK
        caps = pad.get_current_caps()
        picture = caps.get_structure(0)
        size = picture.get_value("width"), picture.get_value("height")
        self._tick = self._sampler.offer(self._time_of(info.get_buffer()), size)
        return Gst.PadProbeReturn.OK if self._tick else Gst.PadProbeReturn.DROP

    def _time_of(self, buffer: Any) -> float:
        previous = self._stamp
        self._stamp = self._timestamps.fill(get_pts_seconds(buffer), time.monotonic())
        # In an AVI file with B-frames, GStreamer repeats one timestamp at each keyframe.
        if (
            not self._live
            and Gst.CLOCK_TIME_NONE not in (buffer.pts, buffer.duration)
            and self._stamp - previous < 0.001
        ):
            self._slip += buffer.duration / Gst.SECOND
        return self._stamp + self._slip

    def _on_sample(self, sink: Any) -> Any:
        sample, arrived = sink.emit("pull-sample"), time.monotonic() - self._backlog_seconds()
        try:
            if sample and self._tick and self._view and not self._closed:
                picture = picture_of(sample, self._quarter_turns, self._view.colour)
                detail = self._view.extract_detail(picture)
                self._receiver.sampled(Frame(self._tick, self._view.of(picture), detail), arrived)
                quarter_turns = (self._quarter_turns + self._rotation) % 4
                self._show(partial(picture_of, sample, quarter_turns), arrived)
        except Exception as error:  # GStreamer would only print it, and play on unwatched.
            self._failure = VideoError(f"its pictures cannot be read ({error}). Try plain H.264.")
        return Gst.FlowReturn.OK

    def _show(self, picture: Callable[[bool], Picture], arrived: float) -> None:
        feed = self._feed
        feed.show(picture)
        if feed.recorded and not feed.own.usable:
            feed.stills.add(
                Packet(arrived, jpeg_of(picture(True), _STILL_SIDE), True, Format("mjpeg"))
            )
