"""The mirror's runs: one row for each attempt."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from sla_gate.model import Run, RunState, RunType
from sla_gate.model.mirror import Attempt
from sla_gate.model.progress import RunKey
from sla_gate.store.mirror import dags, wakeups
from sla_gate.store.mirror.tables import attempts, tasks
from sla_gate.store.transaction import Transaction, among, of_airflow

FOLLOW, TASKS = "follow", "tasks"
_LOOKUPS_AT_ONCE = 500
_STATES = {state.value: state for state in RunState}
_TYPES = {run_type.value: run_type for run_type in RunType}

_NAMES = (
    *("dag_id", "run_id", "state", "run_type", "due", "queued", "started", "ended", "data_until"),
    *("number", "latest", "deleted", "lost", "unread_since", "tasks_at", "watched", "clean"),
)
COLUMNS = attempts.c[_NAMES]

_SELECT = sa.select(*COLUMNS, attempts.c.read_at).where(of_airflow(attempts))
_BY_KEYS = _SELECT.where(among(attempts.c.dag_id, "dag_ids"), among(attempts.c.run_id, "run_ids"))
_FOLLOWED = sa.select(*attempts.c["dag_id", "run_id", "due", "lost"]).where(
    of_airflow(attempts), attempts.c.pending == FOLLOW
)
_UNFINISHED = _FOLLOWED.where(attempts.c.state == sa.bindparam("state"))
_LOST = _FOLLOWED.where(attempts.c.lost).order_by(attempts.c.read_at).limit(sa.bindparam("most"))
_UNREAD = _SELECT.where(
    attempts.c.pending.in_((FOLLOW, TASKS)),
    attempts.c.state != RunState.QUEUED.value,
    attempts.c.unread_since.is_not(None),
)
_AMEND = attempts.update().where(
    of_airflow(attempts),
    attempts.c.dag_id == sa.bindparam("of_dag"),
    attempts.c.run_id == sa.bindparam("of_run"),
    attempts.c.latest,
)


@dataclass(frozen=True)
class Unfinished:
    due: datetime
    lost: bool


def parse(row: Sequence[Any]) -> Attempt:
    """Takes a row that starts with COLUMNS."""
    dag_id, run_id, state, run_type, *times = row[:9]
    number, latest, deleted, lost, unread_since, tasks_at, watched, did_work = row[9:17]
    run = Run(dag_id, run_id, _STATES[state], _TYPES[run_type], *times)
    return Attempt(run, number, latest, deleted, lost, unread_since, tasks_at, (), watched, did_work)


def select_runs(tx: Transaction, query: sa.Executable, keys: Collection[RunKey]) -> Iterator[Any]:
    """The rows of these runs. `query` starts with the DAG and run ids, and takes a list of each."""
    remaining = sorted(keys)
    while remaining:
        batch, dag_ids = set[RunKey](), set[str]()
        # The database looks up each run id under each DAG id.
        while remaining and len(batch) * len(dag_ids) < _LOOKUPS_AT_ONCE:
            batch.add(key := remaining.pop())
            dag_ids.add(key[0])
        rows = tx.run(query, dag_ids=list(dag_ids), run_ids=list({run_id for _, run_id in batch}))
        yield from (row for row in rows.all() if (row[0], row[1]) in batch)


def last_attempts(tx: Transaction, keys: Collection[RunKey]) -> dict[RunKey, Attempt]:
    return {key: parse(row) for key, row in _last_rows(tx, keys).items()}


def put(tx: Transaction, read: Iterable[Run], read_at: datetime, live_since: datetime | None) -> bool:
    """Returns whether any changed. The collector is to read the tasks of runs that end after `live_since`.

    A reading that is older than a row's last change is dropped, so that two readers cannot undo each other.
    """
    readings = {(run.dag_id, run.run_id): run for run in read}
    rows, changed = _last_rows(tx, readings), []
    for key, reading in readings.items():
        row = rows.get(key)
        if row and row.read_at > read_at:
            continue
        before = parse(row) if row else None
        attempt = before.after(reading, read_at) if before else Attempt.first_seen(reading, read_at)
        if attempt is before:
            continue
        if before and attempt.number > before.number:
            tx.update(attempts, *_is(attempts, key), latest=False, pending=None)
            tx.delete(tasks, *_is(tasks, key))
        changed.append((attempt, before is not None))
    tx.put(
        attempts, (_row(attempt, read_at, None if known else live_since, known) for attempt, known in changed)
    )
    dags.note_runs(tx, [attempt.run for attempt, _ in changed], read_at)
    wakeups.mark_failed(tx, {one.run.dag_id for one, _ in changed if one.run.state is RunState.FAILED})
    return bool(changed)


def unfinished(tx: Transaction, state: RunState) -> dict[RunKey, Unfinished]:
    return {(row[0], row[1]): Unfinished(row[2], row[3]) for row in tx.run(_UNFINISHED, state=state.value)}


def newest_finished(tx: Transaction, dag_id: str, most: int) -> list[Run]:
    query = sa.select(*COLUMNS).where(
        tx.ours(attempts), attempts.c.dag_id == dag_id, attempts.c.ended.is_not(None), attempts.c.latest
    )
    return [
        parse(row).run for row in tx.connection.execute(query.order_by(attempts.c.ended.desc()).limit(most))
    ]


def mark_lost(tx: Transaction, keys: Iterable[RunKey]) -> None:
    amend(tx, {key: {"lost": True} for key in keys}, attempts.c.pending == FOLLOW)


def lost(tx: Transaction, most: int) -> list[RunKey]:
    return [(row[0], row[1]) for row in tx.run(_LOST, most=most)]


def mark_deleted(tx: Transaction, key: RunKey, now: datetime) -> None:
    """Notes that Airflow no longer has the run. One that had finished keeps its result."""
    gone = {"deleted": True, "latest": False, "lost": False, "pending": None, "read_at": now}
    amend(tx, {key: gone}, attempts.c.ended.is_(None))
    amend(tx, {key: {"pending": None, "unread_since": None, "tasks_at": now}})
    tx.update(tasks, *_is(tasks, key), active=False)


def with_unread_failures(tx: Transaction) -> list[Attempt]:
    """The runs that have changed since their failed tasks were read."""
    return [parse(row) for row in tx.run(_UNREAD)]


def stop_reading_failures(tx: Transaction, run: Run) -> None:
    """Gives up reading the run's failed tasks: for good if it has finished, or else for up to a minute."""
    amend(tx, {(run.dag_id, run.run_id): {"pending" if run.finished else "unread_since": None}})


def mark_unread(tx: Transaction, since: dict[RunKey, datetime]) -> set[RunKey]:
    """Notes that tasks of these unfinished runs may have failed. Returns the runs that the mirror lacks."""
    known = last_attempts(tx, since)
    changes = {
        key: {"unread_since": min(since[key], attempt.unread_since or since[key])}
        for key, attempt in known.items()
        if not attempt.run.finished
    }
    amend(tx, changes, wake=False)
    return since.keys() - known.keys()


def amend(
    tx: Transaction, changes: dict[RunKey, dict[str, Any]], *where: sa.ColumnElement[bool], wake: bool = True
) -> None:
    """Changes each run's latest attempt. All changes must name the same columns."""
    if not changes:
        return
    rows = ({"of_dag": key[0], "of_run": key[1], **values} for key, values in changes.items())
    tx.run_many(_AMEND.where(*where) if where else _AMEND, rows)
    if wake:
        wakeups.mark_changed(tx, {dag_id for dag_id, _ in changes})


def _is(table: sa.Table, key: RunKey) -> tuple[sa.ColumnElement[bool], ...]:
    return table.c.dag_id == key[0], table.c.run_id == key[1]


def _last_rows(tx: Transaction, keys: Collection[RunKey]) -> dict[RunKey, Any]:
    by_number = sorted(select_runs(tx, _BY_KEYS, keys), key=lambda row: row.number)
    return {(row[0], row[1]): row for row in by_number}


def _row(attempt: Attempt, read_at: datetime, live_since: datetime | None, known: bool) -> dict[str, Any]:
    run = attempt.run
    is_live = known or (live_since is not None and (run.ended or live_since) >= live_since)
    return {
        "dag_id": run.dag_id,
        "run_id": run.run_id,
        "number": attempt.number,
        "latest": True,
        "deleted": False,
        "run_type": run.run_type.value,
        "state": run.state.value,
        "due": run.due,
        "queued": run.queued,
        "started": run.started,
        "ended": run.ended,
        "data_until": run.data_until,
        "seconds": None if run.duration is None else run.duration.total_seconds(),
        "read_at": read_at,
        "lost": False,
        "unread_since": attempt.unread_since,
        "tasks_at": attempt.tasks_at,
        "pending": (TASKS if is_live else None) if run.finished else FOLLOW,
        "watched": False,
    }
