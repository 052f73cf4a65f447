"""The questions that a report asks of the record. The database does the counting."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from sla_gate.detect.auto_sla import HUNG_AFTER
from sla_gate.model import Result, RunState, RunType
from sla_gate.model.incident_event import EventType
from sla_gate.store.mirror import runs
from sla_gate.store.mirror.tables import attempts, deadlines, tasks
from sla_gate.store.tables import incident_events, incidents
from sla_gate.store.transaction import Transaction, of_airflow

_DAY_SECONDS = 86_400

_run, _deadline = attempts.c, deadlines.c
# A learnt limit is no promise. A run that did its work misses it only if it also hung.
_ONLY_SLOW = sa.and_(
    _run.result.is_not(None),
    _run.sla_is_auto,
    _run.finish_within_seconds.is_(None),
    _run.clean,
    sa.func.coalesce(_run.seconds, 0) <= HUNG_AFTER.total_seconds(),
)
_result = sa.case((_ONLY_SLOW, Result.MET.value), else_=_run.result)
_TIMED = sa.and_(
    _run.state == RunState.SUCCESS.value,
    _run.clean.is_not(False),
    _run.seconds.is_not(None),
    _run.run_type != RunType.BACKFILL.value,
)


def _of_one_dag(moment: sa.Column[datetime]) -> sa.ColumnElement[bool]:
    """For the statements that `_for_dag` runs."""
    within = (moment >= sa.bindparam("since")) & (moment < sa.bindparam("until"))
    return of_airflow(moment.table) & (moment.table.c.dag_id == sa.bindparam("dag_id")) & within


def _epoch(moment: sa.ColumnElement[datetime]) -> sa.ColumnElement[int]:
    return sa.cast(sa.extract("epoch", moment), sa.BigInteger)


_RUNS, _DEADLINES = _of_one_dag(_run.ended), _of_one_dag(_deadline.deadline)
_COUNTS = sa.select(
    sa.func.count().label("runs"),
    sa.func.count().filter(_run.state == RunState.FAILED.value).label("failed"),
    sa.func.count().filter(_run.clean.is_(None)).label("unevaluated"),
    *(sa.func.count().filter(_result == result.value).label(result.value) for result in Result),
).where(_RUNS)
_DURATIONS = sa.select(_run.seconds).where(_RUNS, _TIMED)
_MISSES = (
    sa.select(_run.ended, _run.dag_id, sa.literal("run"), _run.run_id, _run.cause).where(
        _RUNS, _result == Result.MISSED.value
    ),
    sa.select(*_deadline["deadline", "dag_id", "subject", "run_id", "cause"]).where(
        _DEADLINES, _deadline.result == Result.MISSED.value
    ),
)
_FIRST_CHECK_OF_EACH_DAY = tuple(
    sa.select(sa.func.min(moment)).where(checks).group_by(_epoch(moment) // _DAY_SECONDS)
    for moment, checks in ((_run.ended, _RUNS & _run.result.is_not(None)), (_deadline.deadline, _DEADLINES))
)


@dataclass(frozen=True, slots=True)
class Period:
    """From `since` up to, but not including, `until`."""

    since: datetime
    until: datetime

    @property
    def length(self) -> timedelta:
        return self.until - self.since

    @property
    def previous(self) -> "Period":
        return Period(self.since - self.length, self.since)


@dataclass(frozen=True, slots=True)
class Miss:
    at: datetime
    dag_id: str
    subject: str  # "run", or which deadline
    run_id: str | None
    cause: str | None


@dataclass(frozen=True, slots=True)
class Slice:
    """The timed runs that ended in one slice of a period."""

    at: datetime
    mean: float
    longest: float
    sla: float | None


@dataclass(frozen=True, slots=True)
class IncidentTimes:
    opened: datetime
    acknowledged: datetime | None  # for the first time
    ended: datetime | None


def dags_with_runs(tx: Transaction) -> Iterator[str]:
    """One index look-up for each DAG, where DISTINCT would read every run."""
    following = sa.select(sa.func.min(_run.dag_id)).where(
        tx.ours(attempts), _run.dag_id > sa.bindparam("last")
    )
    dag_id = ""
    while dag_id := tx.connection.scalar(following, {"last": dag_id}):
        yield dag_id


def run_results(tx: Transaction, dag_id: str, period: Period) -> Counter[str]:
    """How many "runs" ended, how many "failed" or are "unevaluated", and how many had each result."""
    return Counter(_for_dag(tx, _COUNTS, dag_id, period).one()._asdict())


def deadline_results(tx: Transaction, period: Period, only: str | None) -> dict[str, Counter[str]]:
    key = deadlines.c.dag_id, deadlines.c.result
    query = sa.select(*key, sa.func.count()).where(
        _of(tx, deadlines, only), _within(deadlines.c.deadline, period)
    )
    results: dict[str, Counter[str]] = {}
    for dag_id, result, count in tx.connection.execute(query.group_by(*key)):
        results.setdefault(dag_id, Counter())[result] = count
    return results


def durations(tx: Transaction, dag_id: str, period: Period) -> list[float]:
    """In seconds, of the green runs that are not known to have left work undone, backfills aside."""
    return list(_for_dag(tx, _DURATIONS, dag_id, period).scalars().all())


def slices(tx: Transaction, dag_id: str, period: Period, count: int) -> list[Slice]:
    width = max(int(period.length.total_seconds()) // count, 1)
    index = (_epoch(_run.ended) // width).label("slice")
    first = sa.func.min(_run.ended)
    query = sa.select(
        first, sa.func.avg(_run.seconds), sa.func.max(_run.seconds), sa.func.max(_run.sla_seconds), index
    ).where(_RUNS, _TIMED)
    return [Slice(*row[:4]) for row in _for_dag(tx, query.group_by(index).order_by(first), dag_id, period)]


def retried_tasks(tx: Transaction, period: Period, only: str | None) -> dict[str, dict[str, int]]:
    """By DAG and task, most first: the runs in which the task succeeded after more than one try."""
    key, times = (tasks.c.dag_id, tasks.c.task_id), sa.func.count(tasks.c.run_id.distinct())
    wanted = _of(tx, tasks, only), tasks.c.retried, tasks.c.state == "success", _within(tasks.c.ended, period)
    query = sa.select(*key, times).where(*wanted).group_by(*key).order_by(times.desc(), tasks.c.task_id)
    retried: dict[str, dict[str, int]] = {}
    for dag_id, task_id, count in tx.connection.execute(query):
        retried.setdefault(dag_id, {})[task_id] = count
    return retried


def misses(tx: Transaction, dag_id: str, period: Period) -> Iterator[Miss]:
    return (Miss(*row) for query in _MISSES for row in _for_dag(tx, query, dag_id, period))


def oldest_unfinished(tx: Transaction) -> dict[str, datetime]:
    """By DAG, the earliest time at which an unfinished run was due or started."""
    query = sa.select(_run.dag_id, sa.func.min(_run.due), sa.func.min(_run.started))
    query = query.where(tx.ours(attempts), _run.pending == runs.FOLLOW).group_by(_run.dag_id)
    return {dag_id: min(due, started or due) for dag_id, due, started in tx.connection.execute(query)}


def days_with_checks(tx: Transaction, dag_id: str, period: Period) -> set[date]:
    return {at.date() for query in _FIRST_CHECK_OF_EACH_DAY for (at,) in _for_dag(tx, query, dag_id, period)}


def incident_times(tx: Transaction, period: Period, only: str | None) -> dict[str, list[IncidentTimes]]:
    """By DAG. An effect that was folded under its cause is left out: nobody was asked to act on it."""
    incident, event = incidents.c, incident_events.c
    acknowledged = sa.select(sa.func.min(event.at)).where(
        tx.ours(incident_events), event.incident_id == incident.id, event.type == EventType.ACKNOWLEDGED.value
    )
    query = sa.select(incident.dag_id, incident.opened_at, acknowledged.scalar_subquery(), incident.ended_at)
    query = query.where(_of(tx, incidents, only), ~incident.inhibited, _within(incident.opened_at, period))
    times: dict[str, list[IncidentTimes]] = {}
    for dag_id, *moments in tx.connection.execute(query):
        times.setdefault(dag_id, []).append(IncidentTimes(*moments))
    return times


def _of(tx: Transaction, table: sa.Table, dag_id: str | None) -> sa.ColumnElement[bool]:
    return tx.ours(table) if dag_id is None else tx.ours(table) & (table.c.dag_id == dag_id)


def _for_dag(tx: Transaction, prepared: sa.Executable, dag_id: str, period: Period) -> Any:
    return tx.run(prepared, dag_id=dag_id, since=period.since, until=period.until)


def _within(moment: sa.ColumnElement[datetime], period: Period) -> sa.ColumnElement[bool]:
    return (moment >= period.since) & (moment < period.until)
