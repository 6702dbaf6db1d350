"""The retention policy, which is stored with the data, and the job that applies it."""

import logging
import math
import shutil
import time
from collections import Counter
from contextlib import suppress

from pydantic import BaseModel

from fracas import wall_clock
from fracas.config.sections import EvidenceSettings
from fracas.evidence.store import Store, hash_record_id
from fracas.storage.copies import DAMAGED_PREFIX, StoreCopy, find_copies
from fracas.storage.deletion import Deleter
from fracas.storage.repository import Ledger

log = logging.getLogger(__name__)

POLICY_STATE = "retention_policy"
LOW_DISK_WARNING_SECONDS = 600.0
_ORPHAN_STATE = "orphans_first_seen"
_DAY_SECONDS = 86400
_GIGABYTE = 10**9
_MAX_EXPIRED_PER_SWEEP = 2000
_NEWEST_SPARED_COUNT = 20
_OUT_OF_SPACE = "Evidence is running out of room."

# The service's run time proves an age whatever the clock does. The clock proves it only if it was
# synchronised both then and now. A synchronised start within the period disproves it.
_EXPIRED_QUERY = """
SELECT id FROM records WHERE kept = 0
AND (running_seconds < ?1 OR (?2 AND synchronised AND started < ?3))
AND NOT (synchronised AND started BETWEEN ?3 AND ?4) LIMIT ?5
"""


class RetentionPolicy(BaseModel):
    """None is a limit that is not known. Nothing is deleted for it."""

    days: float | None
    max_gigabytes: float | None
    min_free_gigabytes: float


class RetentionJob:
    def __init__(self, repository: Ledger, deleter: Deleter) -> None:
        self.problem: str | None = None
        self.warning: str | None = None
        self._repository = repository
        self._store = repository.store
        self._deleter = deleter
        self._low_disk_since: float | None = None

    def sweep(self, settings: EvidenceSettings) -> None:
        if not self._repository.is_loaded:
            return
        policy = self._resolve_policy(settings)
        if policy.days is not None:
            cause = f"older than evidence.days ({policy.days:g})"
            self._deleter.expire(self._find_expired(policy.days), cause)
        problem = self._free_space(policy)
        if problem and problem != self.problem:
            log.error(problem)
        self.problem = problem
        if policy.days is not None:
            self.expire_orphans(policy.days)

    def expire_orphans(self, days: float) -> None:
        """Delete copies of the store and media without a record, `days` after first seeing them."""
        # The names are stored as hashes, so that an erased incident's id leaves no trace.
        copies = {hash_record_id(copy.name): copy for copy in find_copies(self._store)}
        paths = list(self._store.folder.glob("[!.]*"))
        stored_ids = {record_id for (record_id,) in self._store.rows("SELECT id FROM records")}
        files = {
            hash_record_id(path.name): path
            for path in paths
            if path.stem not in stored_ids and not self._repository.remembered(path.stem)
        }
        now = self._repository.running_seconds
        stored = self._repository.get_state(_ORPHAN_STATE) or {}
        first_seen = {name: stored.get(name, now) for name in [*copies, *files]}
        for name in copies.keys() - stored.keys():
            _warn_of_expiry(copies[name], days)
        cause = f"unused for {days:g} days"
        for name, seconds in first_seen.items():
            if now - seconds > days * _DAY_SECONDS:
                if name in copies:
                    self._deleter.expire_copy(copies[name], cause)
                else:
                    self._deleter.delete_orphan(files[name], cause)
                first_seen[name] = now
        if first_seen != stored:
            self._repository.set_state(_ORPHAN_STATE, first_seen)

    def _resolve_policy(self, settings: EvidenceSettings) -> RetentionPolicy:
        """A limit that the configuration states replaces the stored one. The others stay."""
        stored = self._repository.get_state(POLICY_STATE)
        stated = settings.model_dump(include=set(RetentionPolicy.model_fields), exclude_unset=True)
        policy = RetentionPolicy(**(stored or self._infer_policy()) | stated)
        if policy.model_dump() != stored:
            detail = ", ".join(f"{name}: {value or 'none'}" for name, value in policy)
            log.info("The retention policy is now %s.", detail)
            self._repository.set_state(POLICY_STATE, policy.model_dump())
            if stored:
                self._repository.note("configuration", "changed retention to", detail=detail)
        unknown = " and ".join(f"evidence.{name}" for name, value in policy if value is None)
        self.warning = None
        if unknown:
            self.warning = (
                f"The stored incidents exceed the default of {unknown}, so that limit is not "
                "applied. State it in the configuration."
            )
        return policy

    def _infer_policy(self) -> dict[str, float | None]:
        """Release 0.3.0 stored none. Data well beyond a default was kept under another limit."""
        default = EvidenceSettings()
        stored_gigabytes = measure_media(self._store).total() / _GIGABYTE
        is_larger = stored_gigabytes > 1.1 * default.max_gigabytes
        return {
            "days": None if self._find_expired(default.days + 1, True) else default.days,
            "max_gigabytes": None if is_larger else default.max_gigabytes,
            "min_free_gigabytes": default.min_free_gigabytes,
        }

    def _find_expired(self, days: float, trust_clock: bool = False) -> list[str]:
        max_age = days * _DAY_SECONDS
        now = time.time()
        rows = self._store.rows(
            _EXPIRED_QUERY,
            self._repository.running_seconds - max_age,
            trust_clock or wall_clock.is_synchronised(),
            now - max_age,
            now,
            _MAX_EXPIRED_PER_SWEEP,
        )
        return [record_id for (record_id,) in rows]

    def _free_space(self, policy: RetentionPolicy) -> str | None:
        """Delete media for the two size limits. Return the problem that remains."""
        sizes = measure_media(self._store)
        excess = sizes.total() - (policy.max_gigabytes or math.inf) * _GIGABYTE
        deletable = self._find_deletable(sizes) if excess > 0 else []
        excess = self._delete_media(deletable, sizes, excess, "evidence.max_gigabytes was passed")
        problem = self._free_disk(policy.min_free_gigabytes * _GIGABYTE, sizes)
        if excess > 0:
            return f"{_OUT_OF_SPACE} Raise evidence.max_gigabytes, or release kept incidents."
        return problem

    def _free_disk(self, min_free_bytes: float, sizes: Counter[str]) -> str | None:
        shortage = min_free_bytes - get_free_bytes(self._store)
        if shortage <= 0:
            self._low_disk_since = None
            return None
        deletable = self._find_deletable(sizes)
        if sum(sizes[record_id] for record_id in deletable) < shortage:
            self._low_disk_since = None
            return f"{_OUT_OF_SPACE} Deleting clips would not free enough. Free some disk."
        now = self._repository.running_seconds
        if self._low_disk_since is None:
            self._low_disk_since = now
        if now - self._low_disk_since < LOW_DISK_WARNING_SECONDS:
            return f"{_OUT_OF_SPACE} Free some disk, or the oldest clips will be deleted."
        self._delete_media(deletable, sizes, shortage, "the disk is under min_free_gigabytes")
        self._low_disk_since = None
        return None

    def _find_deletable(self, sizes: Counter[str]) -> list[str]:
        """Return the records whose media may go: false alarms first, and then the oldest."""
        rows = self._store.rows("SELECT id, verdict FROM records WHERE kept = 0 ORDER BY number")
        recording_ids = {r.id for r in self._repository.unfinished() if r.clip == "recording"}
        rows = [row for row in rows if row[0] in sizes][:-_NEWEST_SPARED_COUNT]
        rows.sort(key=lambda row: row[1] != "false")
        return [record_id for record_id, _ in rows if record_id not in recording_ids]

    def _delete_media(
        self, record_ids: list[str], sizes: Counter[str], byte_count: float, cause: str
    ) -> float:
        """Return how many of `byte_count` bytes remain to be freed."""
        for record_id in record_ids:
            if byte_count <= 0:
                break
            self._deleter.delete_media(record_id, cause)
            byte_count -= sizes.pop(record_id)
        return byte_count


def _warn_of_expiry(copy: StoreCopy, days: float) -> None:
    if copy.name.startswith(DAMAGED_PREFIX) and copy.media_directory.exists():
        # Only release 0.3.0 moved evidence away, and those incidents are in no console.
        log.warning(
            "A database was damaged earlier. It and its older evidence are now damaged-%s-*.",
            copy.name.removeprefix(DAMAGED_PREFIX),
        )
    log.info("The incidents in %s will be deleted in %g days, except real fights.", copy.name, days)


def get_free_bytes(store: Store) -> int:
    return shutil.disk_usage(store.data).free


def measure_media(store: Store) -> Counter[str]:
    """Return the bytes on disk by record id."""
    sizes: Counter[str] = Counter()
    for path in store.folder.glob("[!.]*"):
        with suppress(FileNotFoundError):
            sizes[path.stem] += path.stat().st_size
    return sizes
