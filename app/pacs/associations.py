"""Tracks incoming associations, to estimate whether more instances of a study will arrive."""

import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass
from enum import IntEnum

IDLE_AFTER_RELEASE_SECONDS = 0.05
"""A sender that needs another association for the next SOP class opens it within this interval. An outline that
arrives later, but before the run ends, still finds its images and gets a separate report."""
IDLE_WHILE_OPEN_SECONDS = 3.0
"""Some senders keep an association open long after their last instance."""


class IdleState(IntEnum):
    """How long a study has received no instance, in increasing order."""

    ACTIVE = 0
    """The study is being received, or its transfer was interrupted."""
    IDLE = 1
    """The sender appears to have finished. Sufficient to run a case that is known to be complete."""
    QUIET = 2
    """Nothing has arrived for `quiet_seconds`, so no further instance is expected."""


@dataclass
class _LastActivity:
    time: float
    is_interrupted: bool = False


class AssociationTracker:
    """Records the open associations and the time of each study's last instance. Thread-safe."""

    def __init__(self, quiet_seconds: float) -> None:
        self._quiet_seconds = quiet_seconds
        self._lock = threading.Lock()
        self._studies_by_association: dict[Hashable, set[str]] = {}
        self._last_activity: dict[str, _LastActivity] = {}
        # The previous process may have been killed during any study's transfer, which the sender will now retry.
        self._startup_activity = _LastActivity(time.monotonic(), is_interrupted=True)

    def record_open(self, association: Hashable) -> None:
        """Record that an association was accepted."""
        with self._lock:
            self._studies_by_association[association] = set()

    def record_instance(self, association: Hashable, study_uid: str, *, is_rejected: bool = False) -> None:
        """Record that an instance arrived. A rejected instance marks the study's transfer as interrupted."""
        with self._lock:
            self._studies_by_association.setdefault(association, set()).add(study_uid)
            self._last_activity[study_uid] = _LastActivity(time.monotonic(), is_interrupted=is_rejected)

    def record_close(self, association: Hashable, *, is_released: bool) -> set[str]:
        """Record that an association was released or aborted, and return the UIDs of the studies that it carried."""
        with self._lock:
            study_uids = self._studies_by_association.pop(association, set())
            for study_uid in study_uids & self._last_activity.keys():
                is_interrupted = self._last_activity[study_uid].is_interrupted or not is_released
                self._last_activity[study_uid] = _LastActivity(time.monotonic(), is_interrupted)
            return study_uids

    def record_retrieval(self, study_uid: str) -> None:
        """Record that a retrieval has completed, which clears the study's interrupted state."""
        with self._lock:
            self._last_activity[study_uid] = _LastActivity(time.monotonic())

    def is_idle(self) -> bool:
        """Return whether enough time has passed since the last instance for every study to have been reviewed."""
        with self._lock:
            latest_time = max((activity.time for activity in self._last_activity.values()), default=0.0)
            threshold_seconds = IDLE_WHILE_OPEN_SECONDS if self._studies_by_association else IDLE_AFTER_RELEASE_SECONDS
            return time.monotonic() - latest_time > threshold_seconds + 0.2

    def get_idle_state(self, study_uid: str) -> tuple[IdleState, float]:
        """Return the study's idle state, and the seconds after which to check it again."""
        with self._lock:
            activity = self._last_activity.get(study_uid, self._startup_activity)
            idle_seconds = time.monotonic() - activity.time
            if idle_seconds >= self._quiet_seconds:
                self._last_activity.pop(study_uid, None)
                return IdleState.QUIET, 0
            seconds_until_quiet = self._quiet_seconds - idle_seconds
            if activity.is_interrupted:
                return IdleState.ACTIVE, seconds_until_quiet
            # An association that has stored nothing yet may be about to continue this study.
            may_continue = any(study_uid in uids or not uids for uids in self._studies_by_association.values())
            if idle_seconds < (IDLE_WHILE_OPEN_SECONDS if may_continue else IDLE_AFTER_RELEASE_SECONDS):
                return IdleState.ACTIVE, IDLE_AFTER_RELEASE_SECONDS - (0 if may_continue else idle_seconds)
            return IdleState.IDLE, seconds_until_quiet
