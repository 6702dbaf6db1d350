"""Turning a camera's feed into an incident's snapshot, clip and score curve.

Packets go to a spool file as they arrive. The clip is made from it afterwards, which can take
long for H.265, so that work is resumed after a restart.
"""

import hashlib
import logging
import math
import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from fracas.errors import VideoError
from fracas.evidence.clips import CancelledError, write_clip
from fracas.evidence.shelf import Exhibit, Shelf
from fracas.evidence.spool import Footage, SpoolWriter, read_spool
from fracas.evidence.store import Store
from fracas.files import hash_file, write_atomically
from fracas.video.feed import KEPT_SECONDS, TAPE_BYTES, Feed, Tape
from fracas.video.jpeg import jpeg_of
from fracas.video.view import Box

log = logging.getLogger(__name__)

AFTER_SECONDS = 5.0
SNAPSHOT_SIDE = 1280
SHUTDOWN_SECONDS = 5.0
"""Clips that are not finished by then wait in their spool files for the next start."""
_SPOOL_SECONDS = 0.5
_FIRST_CURVE_SECONDS = 0.5
_RETRY_SECONDS = 5.0
_SNAPSHOTS_IN_MEMORY = 50

Done = Callable[[str, dict[str, Any]], None]
"""Hears a record's id, and the changes to it."""


@dataclass
class _Recording:
    feed: Feed
    began: float
    tapes: list[Tape]
    spool: SpoolWriter
    until: float = math.inf
    next_curve_seconds: float = _FIRST_CURVE_SECONDS


class Recorder:
    def __init__(self, store: Store, done: Done) -> None:
        self.shelf = Shelf()
        self._store, self._done = store, done
        self._recordings: dict[str, _Recording] = {}
        self._unfinished_ids: set[str] = set()
        self._snapshots: dict[str, Future[bytes]] = {}
        self._spooling: Future[None] | None = None
        self._spool_at = self._retry_at = 0.0
        self._cancelled = Event()
        self._quick = ThreadPoolExecutor(1, "snapshots")
        self._saver = ThreadPoolExecutor(1, "snapshot files")
        self._spooler = ThreadPoolExecutor(1, "packet files")
        # On Linux, this makes only the one thread give way to scoring.
        self._slow = ThreadPoolExecutor(1, "clips", partial(os.nice, 10))

    def start(self, record_id: str, feed: Feed, where: Box | None) -> None:
        tapes = [reel.record() for reel in feed.reels]
        now = time.monotonic()
        spool = SpoolWriter(self._store.get_spool_path(record_id), tapes, now)
        self._unfinished_ids.add(record_id)
        self._recordings[record_id] = _Recording(feed, now, tapes, spool)
        self._spool_at = 0.0
        if picture := feed.picture():
            taken = self._quick.submit(jpeg_of, picture, SNAPSHOT_SIDE, where)
            self._snapshots[record_id] = taken
            self._saver.submit(self._save_snapshot, record_id, taken)
        for older in list(self._snapshots)[:-_SNAPSHOTS_IN_MEMORY]:
            self._snapshots.pop(older, None)

    def end(self, record_id: str, calm_seconds: float) -> None:
        """The fighting stopped `calm_seconds` ago."""
        if recording := self._recordings.get(record_id):
            recording.until = time.monotonic() + max(AFTER_SECONDS - calm_seconds, 0) + 0.5

    def resume(self, recording_ids: Iterable[str]) -> None:
        """Finish the clips that an earlier run left, among them those of `recording_ids`."""
        spooled_ids = {path.stem for path in self._store.folder.glob("*.packets")}
        for record_id in spooled_ids - self._unfinished_ids:
            self._slow.submit(self._make_clip, record_id, None)
        for record_id in set(recording_ids) - spooled_ids:
            self._slow.submit(self._adopt_draft, record_id)

    def snapshot(self, record_id: str) -> bytes | None:
        """A recent one comes from memory, whatever the disk does."""
        if recent := self._snapshots.get(record_id):
            return recent.result()
        try:
            return self._store.snapshot_of(record_id).read_bytes()
        except OSError:
            return None

    def forget(self, record_id: str) -> None:
        """Stop recording an incident that has been deleted."""
        self._snapshots.pop(record_id, None)
        if recording := self._recordings.get(record_id):
            recording.until = 0.0

    def tick(self, now: float) -> None:
        for record_id, recording in list(self._recordings.items()):
            if now >= recording.until:
                del self._recordings[record_id]
                for reel, tape in zip(recording.feed.reels, recording.tapes, strict=True):
                    reel.stop(tape)
                self._store_curve(record_id, recording)
                self._spooler.submit(self._close_spool, record_id, recording)
            elif now - recording.began >= recording.next_curve_seconds:
                # Ever more seldom, because the whole record is written each time.
                recording.next_curve_seconds = 3 * (now - recording.began) + 1
                self._store_curve(record_id, recording)
        is_spooler_idle = self._spooling is None or self._spooling.done()
        if self._recordings and is_spooler_idle and now >= self._spool_at:
            self._spool_at = now + _SPOOL_SECONDS
            spools = [recording.spool for recording in self._recordings.values()]
            self._spooling = self._spooler.submit(_append_packets, spools)
        if self.shelf.holding and now >= self._retry_at:
            self._retry_at = now + _RETRY_SECONDS
            self._slow.submit(self.shelf.try_again)

    def close(self) -> None:
        """End the open recordings with what they have."""
        self.tick(math.inf)
        for pool in (self._quick, self._saver, self._spooler):
            pool.shutdown()
        wait([self._slow.submit(lambda: None)], SHUTDOWN_SECONDS)
        self._cancelled.set()
        self._slow.shutdown()

    def _save_snapshot(self, record_id: str, taken: Future[bytes]) -> None:
        changes = {}

        def write(path: Path) -> None:
            write_atomically(path, taken.result(), 0o600)
            changes["snapshot_sha256"] = hashlib.sha256(taken.result()).hexdigest()

        path = self._store.snapshot_of(record_id)
        size = 0 if taken.exception() else len(taken.result())
        self.shelf.put(Exhibit(path, size, write, partial(self._done, record_id, changes)))

    def _store_curve(self, record_id: str, recording: _Recording) -> None:
        curve = tuple(
            (round(at - recording.began, 2), round(score, 2))
            for at, score in list(recording.feed.scores)[::2]
            if at >= recording.began - KEPT_SECONDS
        )
        self._saver.submit(self._done, record_id, {"curve": curve})

    def _close_spool(self, record_id: str, recording: _Recording) -> None:
        unspooled = None
        try:
            recording.spool.append(is_last=True)
            recording.spool.sync()
        except OSError:
            unspooled = Footage(recording.tapes, recording.began, is_complete=True)
        self._slow.submit(self._make_clip, record_id, unspooled)

    def _make_clip(self, record_id: str, unspooled: Footage | None) -> None:
        """Make the clip from the spool file, or from memory if the disk refused that."""
        spool_path = self._store.get_spool_path(record_id)
        changes: dict[str, Any] = {}

        def write(path: Path) -> None:
            changes.clear()
            if not unspooled and (self._cancelled.is_set() or not spool_path.exists()):
                return  # It is left for the next start, or its incident has been erased.
            changes["clip"] = "none"
            try:
                footage = unspooled or read_spool(spool_path)
                changes.update(_write_best_clip(footage, path, self._cancelled))
            except CancelledError:
                changes.clear()
            else:
                spool_path.unlink(missing_ok=True)
                self._unfinished_ids.discard(record_id)

        size = sum(tape.size for tape in unspooled.tapes) if unspooled else 0
        path = self._store.clip_of(record_id)
        self.shelf.put(Exhibit(path, size, write, partial(self._done, record_id, changes)))

    def _adopt_draft(self, record_id: str) -> None:
        """Release 0.3.0 left a draft of the clip in place of a spool file."""
        changes: dict[str, Any] = {"clip": "none"}
        with suppress(OSError):
            checksum = hash_file(self._store.clip_of(record_id))
            changes = {"clip": "ready", "clip_partial": True, "clip_sha256": checksum}
        self._done(record_id, changes)


def _append_packets(spools: list[SpoolWriter]) -> None:
    """Every incident's packets reach the kernel before any waits for the disk."""
    for step in (SpoolWriter.append, SpoolWriter.sync):
        for spool in spools:
            with suppress(OSError):  # They stay in memory, and the clip's write reports the disk.
                step(spool)


def _write_best_clip(footage: Footage, path: Path, cancelled: Event) -> dict[str, Any]:
    """Return the changes to the record. A stream that cannot be used gives way to the next."""
    tapes = _rank_tapes(footage)
    if not tapes:
        log.error("Incident %s has no clip: its camera sent no usable video.", path.stem)
    for tape in tapes:
        try:
            write_clip(tape.packets, path, cancelled)
        except VideoError:
            if tape is tapes[-1]:
                raise
        else:
            return {
                "clip": "ready",
                "clip_offset": round(max(footage.alert_time - tape.packets[0].time, 0), 2),
                "clip_partial": not footage.is_complete or tape.size >= TAPE_BYTES,
                "clip_sha256": hash_file(path),
            }
    return {}


def _rank_tapes(footage: Footage) -> list[Tape]:
    """Return the tapes that miss little of what any of them holds from the run-up on."""
    start = footage.alert_time - KEPT_SECONDS
    covered_seconds = [
        len({math.floor(packet.time) for packet in tape.packets if packet.time >= start})
        for tape in footage.tapes
    ]
    min_seconds = max(max(covered_seconds, default=0) - 2, 1)
    pairs = zip(footage.tapes, covered_seconds, strict=True)
    return [tape for tape, seconds in pairs if seconds >= min_seconds]
