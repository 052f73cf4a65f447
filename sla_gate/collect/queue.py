"""The queue of readings. It alone decides what is read next, and when a failed one is tried again."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import IntEnum
from functools import partial

from sla_gate.airflow import Airflow, AirflowError, time_budget
from sla_gate.collect.writer import MirrorWriter
from sla_gate.model.progress import Failure, reading_key, reading_name
from sla_gate.store import Transaction
from sla_gate.threads import start

WAIT_SECONDS = 1.0  # for a reading in the background, before the watch goes on without it
FIRST_RETRY = timedelta(seconds=5)
LAST_URGENT_RETRY = timedelta(minutes=1)
LAST_RETRY = timedelta(minutes=5)
BETWEEN_RETRIES = timedelta(seconds=20)  # on average, among the failing readings of one name
REST_FACTOR = 5  # a request that times out must not take all of our time, or of Airflow's database
FAILURES_IN_A_ROW = 3  # of different readings with one name, before the others of that name wait too
LONGEST_REST = timedelta(seconds=30)
FORGET_AFTER = timedelta(minutes=2)  # a failed reading that is not asked for again is no longer wanted

Commit = Callable[[Transaction], None]

log = logging.getLogger(__name__)


class Priority(IntEnum):
    """The number is how many turns its source then waits, so that no source can starve another."""

    URGENT = 1  # an alert may be waiting for it, so it does not wait for the budget
    ROUTINE = 2
    LOW = 4  # at most one between two polls, and none while Airflow is overloaded


@dataclass(frozen=True)
class Reading:
    """One page from Airflow. `read` stores it, or returns the `Commit` that does, or raises AirflowError."""

    name: str  # it completes "sla-gate cannot read Airflow's …"
    read: Callable[[], Commit | None]
    priority: Priority = Priority.ROUTINE
    dag_id: str = ""  # if it covers only one DAG
    part: str = ""  # tells it from others of the same name and DAG
    is_optional: bool = False  # no alert is lost if it fails
    in_background: bool = False  # it may be slow, so it runs beside the polls and must return its `Commit`

    @property
    def key(self) -> str:
        return reading_key(self.name, self.dag_id, self.part)


# Gives the readings that are due, the urgent ones first. It goes by the store, so a restart loses none.
Source = Callable[[], Iterable[Reading]]


class ReadingQueue:
    """Only the watch's own thread writes to the store. The back-off is stored with the progress."""

    def __init__(self, airflow: Airflow, writer: MirrorWriter, sources: Sequence[Source]) -> None:
        self._airflow, self._writer = airflow, writer
        self._next_turn = dict.fromkeys(sources, 0)
        self._turn = self.low_readings = 0
        self._running: dict[str, tuple[Reading, datetime, Future[Commit | None]]] = {}  # one of each name
        self._failures_in_a_row = Counter[str]()
        self._failed_at: dict[str, datetime] = {}  # by name
        self._wanted_at: dict[str, datetime] = {}  # by key: when a source last gave a failing reading

    @property
    def is_waiting(self) -> bool:
        """Whether a reading is still going in the background."""
        return bool(self._running)

    def begin_pass(self) -> None:
        self.low_readings = 0

    def read_next(self, lowest: Priority) -> Priority | None:
        """Makes a reading of the source whose turn it is, and returns its priority. None if none is due."""
        if finished := self.finish():
            return finished[0].priority
        for source in sorted(self._next_turn, key=self._next_turn.__getitem__):
            if reading := self._first_ready(source, lowest):
                self.low_readings += reading.priority is Priority.LOW
                self._turn = max(self._turn, self._next_turn[source])
                self._next_turn[source] = self._turn + reading.priority
                self._run(reading)
                return reading.priority
        if lowest is not Priority.URGENT:
            self._forget_unwanted()
        return None

    def read_urgent(self, source: Source, until: datetime) -> None:
        """Makes its urgent readings out of turn: at least one, however slow Airflow is."""
        while reading := self._first_ready(source, Priority.URGENT):
            self._run(reading)
            if self._airflow.now() >= until:
                break

    def read(self, reading: Reading) -> None:
        """Out of turn, unless it is backing off."""
        if self._is_ready(reading):
            self._run(reading)

    def finish(self, seconds: float = 0) -> list[Reading]:
        """Stores the background readings that have come within that time, and returns them."""
        done = [reading for reading, _, result in self._running.values() if wait([result], seconds).done]
        for reading in done:
            self._store_result(reading.name)
        return done

    def _first_ready(self, source: Source, lowest: Priority) -> Reading | None:
        for reading in source():
            if reading.priority > lowest:
                break
            if self._is_ready(reading):
                return reading
        return None

    def _is_ready(self, reading: Reading) -> bool:
        name, now = reading.name, self._airflow.now()
        if name in self._running:
            return False
        if failure := self._writer.progress.failing.get(reading.key):
            self._wanted_at[reading.key] = now
            return not failure.is_backing_off(now)
        if (in_a_row := self._failures_in_a_row[name]) < FAILURES_IN_A_ROW:
            return True
        return abs(now - self._failed_at[name]) >= min(in_a_row * FIRST_RETRY, LONGEST_REST)

    def _run(self, reading: Reading) -> None:
        began = self._airflow.now()
        if not reading.in_background:
            self._store(reading, began, reading.read)
            return
        result = start(partial(_unattended, reading))
        self._running[reading.name] = reading, began, result
        if wait([result], WAIT_SECONDS).done:
            self._store_result(reading.name)

    def _store_result(self, name: str) -> None:
        reading, began, result = self._running.pop(name)
        if (error := result.exception()) and not isinstance(error, AirflowError):
            log.warning("Could not read %s: %s", name, error, exc_info=error)
            self._back_off(reading, began, error)
        else:
            self._store(reading, began, result.result)

    def _store(self, reading: Reading, began: datetime, read: Callable[[], Commit | None]) -> None:
        try:
            commit = read()
        except AirflowError as error:
            self._back_off(reading, began, error)
            return
        self._note_success(reading)
        if commit:
            with self._writer.write() as tx:
                commit(tx)

    def _note_success(self, reading: Reading) -> None:
        failing = self._writer.progress.failing
        self._failures_in_a_row.pop(reading.name, None)
        if failing.pop(reading.key, None):
            # What has mended this one has probably mended the others of its name.
            failing |= {key: replace(failing[key], retry_at=None) for key in self._failing(reading.name)}
            self._writer.unsaved = True

    def _back_off(self, reading: Reading, began: datetime, error: BaseException) -> None:
        """It waits for as long as it has been failing, so that each wait is twice the last."""
        failing, now = self._writer.progress.failing, self._airflow.now()
        if not (earlier := failing.get(reading.key)):
            self._failures_in_a_row[reading.name] += 1
            self._failed_at[reading.name] = now
            if reading.is_optional:
                log.warning("Could not read %s: %s", reading.name, error)
        since = earlier.since if earlier else now
        longest = LAST_URGENT_RETRY if reading.priority is Priority.URGENT else LAST_RETRY
        pause = max(
            FIRST_RETRY,
            min(now - since, longest),
            min(REST_FACTOR * (now - began), LAST_RETRY),
            BETWEEN_RETRIES * len(self._failing(reading.name) - {reading.key}),
        )
        failing[reading.key] = Failure(
            since, str(error), now, now + pause, reading.dag_id, is_optional=reading.is_optional
        )
        self._wanted_at[reading.key], self._writer.unsaved = now, True

    def _failing(self, name: str) -> set[str]:
        return {key for key in self._writer.progress.failing if reading_name(key) == name}

    def _forget_unwanted(self) -> None:
        failing, now = self._writer.progress.failing, self._airflow.now()
        self._wanted_at = {
            key: self._wanted_at.get(key, one.last or one.since) for key, one in failing.items()
        }
        for key, wanted_at in self._wanted_at.items():
            if now - wanted_at > FORGET_AFTER:
                del failing[key]
                self._writer.unsaved = True


def _unattended(reading: Reading) -> Commit | None:
    """The watch goes on meanwhile, so this wait must not count as the watch's own."""
    with time_budget.while_waiting(lambda _: None):
        return reading.read()
