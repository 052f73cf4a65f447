"""The mirror's rows: what Airflow shows, plus what it forgets. Each knows how a new reading changes it."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sla_gate.model.airflow import Dag, Run, RunState, RunType, Task
from sla_gate.model.failure import PauseReason
from sla_gate.model.words import Word

WAITING_STATES = ("scheduled", "queued")


@dataclass(frozen=True, slots=True)
class MirroredDag:
    dag: Dag
    known_since: datetime | None = None  # None if it is older than the mirror
    absent_until: datetime | None = None  # the last time that Airflow was seen without it
    ever_active: bool = False
    retired: bool = False  # a person said that it was removed on purpose, and it has not come back
    unavailable_since: datetime | None = None
    pause_reason: PauseReason | None = None
    available_since: datetime | None = None  # the last unpause or repair that was seen
    was_unavailable_since: datetime | None = None  # the start of what that ended
    expected: datetime | None = None  # the earliest announced due time that no run has served
    expected_since: datetime | None = None  # when Airflow announced it
    passed_over: datetime | None = None  # the last due time that Airflow dropped without a run
    last_due: datetime | None = None  # of the newest run that serves its schedule
    last_created: datetime | None = None
    past_at: datetime | None = None  # when its recent runs were read
    past_tasks_at: datetime | None = None  # when their tasks were

    @property
    def available(self) -> bool:
        return self.dag.active and not (self.dag.paused or self.dag.broken)

    def listed(self, dag: Dag, now: datetime) -> "MirroredDag":
        new = replace(
            self, dag=dag, ever_active=self.ever_active or dag.active, retired=self.retired and not dag.active
        )
        if not new.available:
            return replace(new, unavailable_since=self.unavailable_since or now, expected=None)
        if self.unavailable_since:
            new = replace(new, was_unavailable_since=self.unavailable_since, available_since=now)
            new = replace(new, unavailable_since=None, pause_reason=None)
        # With catchup off, Airflow moves its next due time past runs that it never created.
        if dag.schedule == self.dag.schedule and self.expected and self.expected <= now:
            moved_on = dag.next_due is not None and dag.next_due > self.expected
            return replace(new, passed_over=self.expected) if moved_on else new
        return new._expecting_next(now)

    def served_by(self, run: Run, now: datetime) -> "MirroredDag":
        # A DAG with no schedule of its own may be started on one from outside.
        serves = run.run_type is RunType.SCHEDULED or (
            not self.dag.schedule and run.run_type is not RunType.BACKFILL
        )
        if not serves or (self.last_due and run.due <= self.last_due):
            return self
        # A timetable may create a run well after its data interval ends, so the creation counts too.
        created = max(run.due, run.queued or run.started or run.due)
        new = replace(self, last_due=run.due, last_created=created)
        if self.expected is None or self.expected > created:
            return new
        if run.due > self.expected:
            new = replace(new, passed_over=self.expected)
        elif self.passed_over == self.expected:
            new = replace(new, passed_over=None)
        return new._expecting_next(now)

    def _expecting_next(self, now: datetime) -> "MirroredDag":
        due = self.dag.next_due
        expected = due if due and (self.last_due is None or due > self.last_due) else None
        return self if expected == self.expected else replace(self, expected=expected, expected_since=now)


@dataclass(frozen=True, slots=True)
class Attempt:
    """One life of a run, from its queueing to its end. Clearing a finished run starts the next."""

    run: Run  # with its first start, which a requeue does not move
    number: int = 1
    latest: bool = True  # Airflow still shows this one
    deleted: bool = False
    lost: bool = False  # it has left the unfinished runs, and how it ended is not known yet
    unread_since: datetime | None = None  # tasks that failed since then may be missing from `failed`
    tasks_at: datetime | None = None  # when all of its tasks were read
    failed: tuple[Task, ...] = ()
    evaluated: bool = False  # the watch has recorded its result
    did_work: bool | None = None  # None until its result is recorded
    trusted: bool = False  # a past run, whose `failed` is whole and whose other tasks are not worth a request
    skipped: tuple[Task, ...] = ()  # of a past run: at least those that skipped themselves

    @classmethod
    def first_seen(cls, run: Run, now: datetime, number: int = 1) -> "Attempt":
        # Airflow 2 does not say when a run was queued, and it may have been due long before.
        queued = run.queued or (None if run.started or run.finished else now)
        return cls(
            replace(run, queued=queued), number, unread_since=min(run.started or run.ended or now, now)
        )

    def after(self, reading: Run, now: datetime) -> "Attempt":
        """This attempt as the reading shows it, or the next one. Returns itself if nothing is new."""
        known = self.run
        if self.deleted or known.finished:
            if not self.deleted and (known.state, known.ended) == (reading.state, reading.ended):
                return self
            was_cleared = not self.deleted and reading.data_until == known.data_until
            due = min(known.due, reading.due) if was_cleared else reading.due
            return Attempt.first_seen(replace(reading, due=due), now, self.number + 1)
        is_requeued = (known.state, reading.state) == (RunState.RUNNING, RunState.QUEUED)
        run = replace(
            reading,
            due=min(known.due, reading.due),
            queued=now if is_requeued else known.queued or reading.queued,
            started=known.started or reading.started,
        )
        if run == known and not self.lost:
            return self
        if not run.finished:
            return replace(self, run=run, lost=False)
        unread_since = self.unread_since or self.tasks_at or run.attempt
        return replace(self, run=run, lost=False, unread_since=unread_since, tasks_at=None)


def task_after(known: Task | None, reading: Task, run_started: datetime | None, now: datetime) -> Task:
    """The task with its first start, and with `waiting_since` set for just as long as it has not run.

    A retry, a reschedule and a requeue all overwrite those times in Airflow.
    """
    started = reading.started
    if known and known.started and started and known.started >= (run_started or known.started):
        started = min(started, known.started)
    requeued = known is not None and known.ended == reading.ended and known.waiting_since is not None
    if known and requeued and reading.state in (*WAITING_STATES, None):
        waiting_since = known.waiting_since
    elif reading.state in WAITING_STATES:
        since = reading.waiting_since or now
        waiting_since = max(since, reading.ended or since)
    else:
        waiting_since = None
    return replace(reading, started=started, waiting_since=waiting_since)


class Result(Word):
    """How a run or a deadline stands in the lasting record."""

    MET = "met"
    MISSED = "missed"
    EXCUSED = "excused"
    UNOBSERVED = "unobserved"


@dataclass(frozen=True, slots=True)
class AttemptRecord:
    """How a finished attempt did, against the limits then in force. `result` is None when it had none."""

    run: Run
    did_work: bool
    sla: timedelta | None = None
    sla_is_auto: bool = False
    finish_within: timedelta | None = None
    result: Result | None = None
    cause: str | None = None
    number: int = 1


@dataclass(frozen=True, slots=True)
class DeadlineRecord:
    dag_id: str
    subject: str
    deadline: datetime
    run_id: str | None
    result: Result
    cause: str | None = None
