"""Each camera's recent scores, calibration and trial, in one SQLite file."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fracas.calibration.adaptation_store import AdaptationStore
from fracas.database import Database

KEPT_DAYS = 14
# A fight scores high for a moment before it reaches the threshold.
_LEAD_IN_SECONDS = 3

_SCHEMA = """
CREATE TABLE IF NOT EXISTS peaks (
    camera TEXT, last_second INTEGER, setup TEXT, hundredths BLOB,
    PRIMARY KEY (camera, last_second)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS calibrations (camera TEXT PRIMARY KEY, setup TEXT, threshold REAL);
CREATE TABLE IF NOT EXISTS trials (camera TEXT PRIMARY KEY, seconds INTEGER)
"""


@dataclass(frozen=True)
class Calibration:
    setup: str
    """The fingerprint of the model and view that it holds for."""
    threshold: float


class TuningStore:
    """Time here is a count of watched seconds, since a Jetson's clock cannot be trusted."""

    def __init__(self, data: Path) -> None:
        self.path = data / "tuning.db"
        self.adaptation = AdaptationStore(data)
        self._opened = Database(self.path, _SCHEMA).opened

    def add_peaks(self, camera: str, setup: str, hundredths: bytes, trial_seconds: int) -> int:
        """`hundredths` holds the highest score of each second. Returns the last one's number."""
        with self._opened() as database:
            query = "SELECT coalesce(max(last_second), 0) FROM peaks WHERE camera = ?"
            last = database.execute(query, [camera]).fetchone()[0] + len(hundredths)
            database.execute(
                "INSERT INTO peaks VALUES (?, ?, ?, ?)", [camera, last, setup, hundredths]
            )
            database.execute(
                "DELETE FROM peaks WHERE camera = ? AND last_second <= ?",
                [camera, last - KEPT_DAYS * 86400],
            )
            database.execute("REPLACE INTO trials VALUES (?, ?)", [camera, trial_seconds])
        return last

    def peaks(self, camera: str, setup: str, real_ids: Collection[str] = ()) -> np.ndarray:
        """The seconds of the incidents in `real_ids` are set to 0: they were no false alarms."""
        with self._opened() as database:
            rows = database.execute(
                "SELECT last_second, hundredths FROM peaks WHERE camera = ? AND setup = ? "
                "ORDER BY last_second",
                [camera, setup],
            ).fetchall()
        peaks = np.frombuffer(b"".join(hundredths for _, hundredths in rows), np.uint8) / 100
        if rows and real_ids:
            seconds = np.concatenate([np.arange(last - len(row), last) + 1 for last, row in rows])
            for first, last in self.adaptation.get_incident_spans(camera, real_ids):
                start, stop = np.searchsorted(seconds, [first - _LEAD_IN_SECONDS, last + 1])
                peaks[start:stop] = 0
        return peaks

    def trial_seconds(self, camera: str) -> int:
        with self._opened() as database:
            query = "SELECT coalesce(max(seconds), 0) FROM trials WHERE camera = ?"
            return database.execute(query, [camera]).fetchone()[0]

    def calibrations(self) -> dict[str, Calibration]:
        with self._opened() as database:
            rows = database.execute("SELECT camera, setup, threshold FROM calibrations")
            return {camera: Calibration(*rest) for camera, *rest in rows}

    def set_calibration(self, camera: str, calibration: Calibration | None) -> None:
        with self._opened() as database:
            database.execute("DELETE FROM calibrations WHERE camera = ?", [camera])
            if calibration:
                values = [camera, calibration.setup, calibration.threshold]
                database.execute("INSERT INTO calibrations VALUES (?, ?, ?)", values)
