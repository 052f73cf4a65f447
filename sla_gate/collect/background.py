"""A reading that the watch can do without. It waits a moment for it, and then goes on polling."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import datetime, timedelta

from sla_gate.airflow import Airflow, AirflowError
from sla_gate.collect.writer import MirrorWriter
from sla_gate.store import Transaction
from sla_gate.threads import start

WAIT_SECONDS = 1.0
FIRST_RETRY = timedelta(seconds=5)
LAST_RETRY = timedelta(minutes=15)

Commit = Callable[[Transaction], None]

log = logging.getLogger(__name__)


class Background:
    """One reading at a time. Only the watch's own thread writes to the store."""

    def __init__(self, airflow: Airflow, writer: MirrorWriter, what: str) -> None:
        self._airflow, self._writer, self._what = airflow, writer, what
        self._reading: Future[Commit] | None = None
        self._backoff = timedelta()
        self._failed_at: datetime | None = None

    @property
    def is_free(self) -> bool:
        resting = self._failed_at and timedelta() <= self._airflow.now() - self._failed_at < self._backoff
        return self._reading is None and not resting

    def run(self, read: Callable[[], Commit]) -> None:
        self._reading = start(read)
        self.finish(WAIT_SECONDS)

    def finish(self, seconds: float = 0) -> bool:
        """Stores the reading if it comes within that time. Returns whether it has."""
        if self._reading is None or not wait([self._reading], seconds).done:
            return False
        reading, self._reading = self._reading, None
        if error := reading.exception():
            trace = None if isinstance(error, AirflowError) else error
            log.warning("Could not read %s: %s", self._what, error, exc_info=trace)
            self._failed_at = self._airflow.now()
            self._backoff = min(max(2 * self._backoff, FIRST_RETRY), LAST_RETRY)
            return True
        self._failed_at, self._backoff = None, timedelta()
        with self._writer.write() as tx:
            reading.result()(tx)
        return True
