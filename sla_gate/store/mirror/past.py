"""A DAG's whole past, as `report` and `replay` read it, and how far they have come."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

import sqlalchemy as sa

from sla_gate.detect.evaluation import WINDOW
from sla_gate.model import RunState, RunType, Task
from sla_gate.model.mirror import Attempt
from sla_gate.model.progress import RunKey
from sla_gate.store.mirror import runs
from sla_gate.store.mirror.tables import attempts, bookmarks, dags, deadlines, tasks
from sla_gate.store.mirror.tasks import TASK, by_run
from sla_gate.store.transaction import Transaction

ROWS_AT_ONCE = 1000

_run = attempts.c
_CREATED = sa.func.coalesce(_run.queued, _run.started, _run.ended, _run.due)


@dataclass(frozen=True, slots=True)
class Recorded:
    until: datetime
    rules: str | None  # a fingerprint


@dataclass(frozen=True, slots=True)
class Scheduled:
    due: datetime
    created: datetime
    ended: datetime | None


def bookmark(tx: Transaction, name: str) -> tuple[datetime, datetime] | None:
    """Returns from when to when the changes of this list of Airflow's have been read."""
    return next(((row.since, row.until) for row in tx.select(bookmarks, bookmarks.c.name == name)), None)


def set_bookmark(tx: Transaction, name: str, since: datetime, until: datetime) -> None:
    tx.put(bookmarks, [{"name": name, "since": since, "until": until}])


def attempts_from(tx: Transaction, dag_id: str, since: datetime) -> Iterator[Attempt]:
    """Yields the attempts that had not ended by `since`, and the WINDOW before them, oldest first."""
    earlier = sa.select(_run.ended).where(_of(tx, dag_id), _run.ended < since).order_by(_run.ended.desc())
    floor = min(tx.connection.scalars(earlier.limit(WINDOW)), default=since)
    last_success = tx.connection.scalar(earlier.where(_run.state == RunState.SUCCESS.value).limit(1))
    query = sa.select(*runs.COLUMNS).where(_of(tx, dag_id), _not_over_by(min(floor, last_success or floor)))
    failed, skipped = _tasks_in(tx, dag_id, "failed"), _tasks_in(tx, dag_id, "skipped")
    ordered = query.order_by(_CREATED, _run.run_id, _run.number)
    with tx.connection.execute(ordered, execution_options={"yield_per": ROWS_AT_ONCE}) as rows:
        for attempt in map(runs.parse, rows):
            run_id = attempt.run.run_id
            if attempt.latest and (run_id in failed or run_id in skipped):
                yield replace(attempt, failed=failed.get(run_id, ()), skipped=skipped.get(run_id, ()))
            else:
                yield attempt


def scheduled(tx: Transaction, dag_id: str, since: datetime) -> list[Scheduled]:
    """By due time, the first attempts of the scheduled runs that had not ended by `since`."""
    query = sa.select(_run.due, _CREATED, _run.ended).where(
        _of(tx, dag_id), _not_over_by(since), _run.run_type == RunType.SCHEDULED.value, _run.number == 1
    )
    return [Scheduled(*row) for row in tx.connection.execute(query.order_by(_run.due))]


def has_runs(tx: Transaction, dag_id: str, since: datetime | None = None) -> bool:
    wanted = sa.exists().where(_of(tx, dag_id), *([_not_over_by(since)] if since else []))
    return bool(tx.connection.scalar(sa.select(wanted)))


def unfinished(tx: Transaction) -> set[RunKey]:
    return {key for state in (RunState.QUEUED, RunState.RUNNING) for key in runs.unfinished(tx, state)}


def first_unevaluated(tx: Transaction, dag_id: str, *, again: bool) -> datetime | None:
    """Returns the first end of an attempt with no result or, with `again`, none from the live watch."""
    query = sa.select(_run.ended).where(_of(tx, dag_id), _run.watched == sa.false(), _run.ended.is_not(None))
    query = query if again else query.where(_run.clean.is_(None))
    first: datetime | None = tx.connection.scalar(query.order_by(_run.ended).limit(1))
    return first


def watched_deadlines(tx: Transaction, dag_id: str) -> dict[str, tuple[datetime, datetime]]:
    """By subject, the first and the last deadline that the live watch evaluated."""
    row = deadlines.c
    query = sa.select(row.subject, sa.func.min(row.deadline), sa.func.max(row.deadline))
    query = query.where(tx.ours(deadlines), row.dag_id == dag_id, row.watched).group_by(row.subject)
    return {subject: (first, last) for subject, first, last in tx.connection.execute(query)}


def forget_deadlines(tx: Transaction, dag_id: str, after: datetime) -> None:
    """Deletes the DAG's later deadline results, except those that the live watch gave."""
    row = deadlines.c
    tx.delete(deadlines, row.dag_id == dag_id, row.deadline > after, ~row.watched)


def forget_results(tx: Transaction, keys: Iterable[RunKey]) -> None:
    """Has the next import evaluate these runs again, except those that the live watch gave a result."""
    runs.amend(tx, {key: {"clean": None} for key in keys}, ~_run.watched, wake=False)


def recorded(tx: Transaction) -> dict[str, Recorded]:
    query = sa.select(*dags.c["dag_id", "recorded_until", "recorded_rules"])
    rows = tx.connection.execute(query.where(tx.ours(dags), dags.c.recorded_until.is_not(None)))
    return {dag_id: Recorded(until, rules) for dag_id, until, rules in rows}


def mark_recorded(tx: Transaction, dag_id: str, reached: Recorded) -> None:
    tx.update(dags, dags.c.dag_id == dag_id, recorded_until=reached.until, recorded_rules=reached.rules)


def _tasks_in(tx: Transaction, dag_id: str, state: str) -> dict[str, tuple[Task, ...]]:
    query = sa.select(tasks.c.task).where(tx.ours(tasks), tasks.c.dag_id == dag_id, tasks.c.state == state)
    read = by_run(map(TASK.validate_json, tx.connection.scalars(query)))
    return {run_id: tuple(of_run) for (_, run_id), of_run in read.items()}


def _of(tx: Transaction, dag_id: str) -> sa.ColumnElement[bool]:
    return tx.ours(attempts) & (_run.dag_id == dag_id) & ~_run.deleted


def _not_over_by(moment: datetime) -> sa.ColumnElement[bool]:
    return (_run.ended >= moment) | _run.ended.is_(None)
