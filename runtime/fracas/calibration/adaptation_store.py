"""What a box learns about its cameras: `adaptation.db`, and each incident's crop features."""

import io
from collections.abc import Collection, Mapping
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from fracas.calibration.adaptation import Samples
from fracas.database import Database
from fracas.errors import StoreError
from fracas.files import write_atomically

MAX_CALM_CANDIDATES = 2000
"""For each camera. Those with the highest logits are kept."""

_SCHEMA = """
CREATE TABLE IF NOT EXISTS heads (
    sequence INTEGER PRIMARY KEY, camera TEXT, verifier TEXT, weights BLOB
);
CREATE TABLE IF NOT EXISTS calm_candidates (camera TEXT, verifier TEXT, logit REAL, features BLOB);
CREATE INDEX IF NOT EXISTS by_logit ON calm_candidates (camera, logit);
CREATE TABLE IF NOT EXISTS incident_spans (
    id TEXT PRIMARY KEY, camera TEXT, first_second INTEGER, last_second INTEGER
)
"""


class AdaptationStore:
    """`verifier` is always the digest of the verifier file that made the features."""

    def __init__(self, data_directory: Path) -> None:
        self.path = data_directory / "adaptation.db"
        self._features_directory = data_directory / "features"
        self._database = Database(self.path, _SCHEMA)

    def get_head(self, camera: str, verifier: str) -> np.ndarray | None:
        rows = self._select(
            "weights FROM heads WHERE camera = ? AND verifier = ? ORDER BY sequence DESC LIMIT 1",
            [camera, verifier],
        )
        return np.frombuffer(rows[0][0], np.float64) if rows else None

    def push_head(self, camera: str, verifier: str, weights: np.ndarray) -> None:
        with self._database.opened() as connection:
            connection.execute(
                "INSERT INTO heads (camera, verifier, weights) VALUES (?, ?, ?)",
                [camera, verifier, weights.astype(np.float64).tobytes()],
            )

    def pop_head(self, camera: str, verifier: str) -> bool:
        """Return False if the camera has only the shipped head."""
        with self._database.opened() as connection:
            cursor = connection.execute(
                "DELETE FROM heads WHERE sequence = "
                "(SELECT max(sequence) FROM heads WHERE camera = ? AND verifier = ?)",
                [camera, verifier],
            )
            return cursor.rowcount > 0

    def add_calm_candidates(self, camera: str, verifier: str, samples: Samples) -> None:
        rows = [
            (camera, verifier, float(logit), features.astype(np.float16).tobytes())
            for logit, features in zip(samples.logits, samples.features, strict=True)
        ]
        with self._database.opened() as connection:
            connection.execute(
                "DELETE FROM calm_candidates WHERE camera = ? AND verifier != ?", [camera, verifier]
            )
            connection.executemany("INSERT INTO calm_candidates VALUES (?, ?, ?, ?)", rows)
            connection.execute(
                "DELETE FROM calm_candidates WHERE rowid IN (SELECT rowid FROM calm_candidates "
                "WHERE camera = ? ORDER BY logit DESC LIMIT -1 OFFSET ?)",
                [camera, MAX_CALM_CANDIDATES],
            )

    def get_calm_candidates(self, camera: str, verifier: str) -> Samples | None:
        rows = self._select(
            "logit, features FROM calm_candidates WHERE camera = ? AND verifier = ?",
            [camera, verifier],
        )
        if not rows:
            return None
        features = np.stack([np.frombuffer(content, np.float16) for _, content in rows])
        return Samples(features, np.array([logit for logit, _ in rows]))

    def save_incident_features(self, incident_id: str, verifier: str, samples: Samples) -> None:
        content = io.BytesIO()
        features = samples.features.astype(np.float16)
        np.savez(content, verifier=verifier, features=features, logits=samples.logits)
        try:
            write_atomically(self._get_features_path(incident_id), content.getvalue(), 0o600)
        except OSError as error:
            raise StoreError(
                f"Cannot write to {self._features_directory} ({error.strerror}). "
                "Check the disk's space and permissions."
            ) from error

    def load_incident_features(self, incident_id: str, verifier: str) -> Samples | None:
        """Return None if the incident was unverified, or verified by another verifier."""
        path = self._get_features_path(incident_id)
        try:
            with np.load(path) as file:
                if file["verifier"] != verifier:
                    return None
                return Samples(file["features"], file["logits"])
        except FileNotFoundError:
            return None
        except (OSError, ValueError, EOFError, KeyError, BadZipFile) as error:
            raise StoreError(f"Cannot read {path} ({error}). Delete that file.") from error

    def add_incident_spans(
        self, camera: str, spans: Mapping[str, tuple[int, int]], oldest_second: int
    ) -> None:
        """A span is an incident's first and last second, counted as in `tuning.db`."""
        with self._database.opened() as connection:
            connection.executemany(
                "INSERT INTO incident_spans VALUES (?, ?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET last_second = excluded.last_second",
                [(incident_id, camera, *span) for incident_id, span in spans.items()],
            )
            connection.execute(
                "DELETE FROM incident_spans WHERE camera = ? AND last_second < ?",
                [camera, oldest_second],
            )

    def get_incident_spans(self, camera: str, ids: Collection[str]) -> list[tuple[int, int]]:
        rows = self._select(
            "id, first_second, last_second FROM incident_spans WHERE camera = ?", [camera]
        )
        return [(first, last) for incident_id, first, last in rows if incident_id in ids]

    def _select(self, query: str, values: list[str]) -> list[tuple]:
        # Reading must not create a data directory for a user who only scans.
        if not self.path.exists():
            return []
        with self._database.opened() as connection:
            return connection.execute(f"SELECT {query}", values).fetchall()

    def _get_features_path(self, incident_id: str) -> Path:
        return self._features_directory / f"{incident_id}.npz"
