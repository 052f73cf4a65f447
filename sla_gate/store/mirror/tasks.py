"""The mirror's task instances."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from sla_gate.model import Task
from sla_gate.model.mirror import WAITING_STATES, task_after
from sla_gate.model.progress import RunKey
from sla_gate.store.mirror import runs, wakeups
from sla_gate.store.mirror.tables import attempts, tasks
from sla_gate.store.transaction import Transaction, among, of_airflow

ACTIVE_STATES = ("queued", "running")
TASK = TypeAdapter(Task)

_KEY = "dag_id", "run_id", "task_id", "map_index", "iteration"
_SELECT = sa.select(tasks.c.dag_id, tasks.c.run_id, tasks.c.task).where(of_airflow(tasks))
_OF_RUN = _SELECT.where(tasks.c.dag_id == sa.bindparam("dag_id"), tasks.c.run_id == sa.bindparam("run_id"))
_COUNT = _OF_RUN.with_only_columns(sa.func.count())
_BY_KEYS = _SELECT.where(among(tasks.c.dag_id, "dag_ids"), among(tasks.c.run_id, "run_ids"))
_FAILED = _BY_KEYS.where(tasks.c.state == "failed")
_WAITING = _BY_KEYS.where(sa.or_(*(tasks.c.state == state for state in WAITING_STATES)))
_ACTIVE = _SELECT.where(tasks.c.active == sa.true())
_DEACTIVATE = tasks.update().where(of_airflow(tasks), *(tasks.c[n] == sa.bindparam(f"of_{n}") for n in _KEY))


def by_run(read: Iterable[Task]) -> dict[RunKey, list[Task]]:
    grouped = defaultdict(list)
    for task in read:
        grouped[task.dag_id, task.run_id].append(task)
    return dict(grouped)


def of_run(tx: Transaction, dag_id: str, run_id: str) -> list[Task]:
    return [TASK.validate_json(row.task) for row in tx.run(_OF_RUN, dag_id=dag_id, run_id=run_id)]


def count(tx: Transaction, key: RunKey) -> int:
    return int(tx.run(_COUNT, dag_id=key[0], run_id=key[1]).scalar_one())


def failed_in(tx: Transaction, keys: Collection[RunKey]) -> dict[RunKey, list[Task]]:
    return _select(tx, _FAILED, keys)


def active(tx: Transaction) -> list[Task]:
    return [TASK.validate_json(row.task) for row in tx.run(_ACTIVE)]


def started_after_waiting(tx: Transaction, read: Collection[Task], least: timedelta) -> list[Task]:
    """Returns those that are on their first try, and that the mirror has as waiting for at least so long."""
    waiting_since = {
        (*key, task.key): task.waiting_since
        for key, of_run in _select(tx, _WAITING, by_run(read)).items()
        for task in of_run
        if not task.started
    }
    return [
        task
        for task in read
        if (since := waiting_since.get((task.dag_id, task.run_id, task.key)))
        and task.started
        and task.started - since >= least
    ]


def put(tx: Transaction, read: Iterable[Task], read_at: datetime) -> None:
    """Adds to what is known of each run."""
    _, changed = _merge(tx, by_run(read), read_at)
    wakeups.mark_changed(tx, {task.dag_id for task in changed})


def put_whole(tx: Transaction, read: Mapping[RunKey, Collection[Task]], read_at: datetime) -> None:
    """Replaces the tasks of each run with all that it has."""
    known, _ = _merge(tx, read, read_at)
    for key, before in known.items():
        _delete_missing(tx, before, read[key])
    runs.amend(tx, {key: {"unread_since": None, "tasks_at": read_at} for key in read})
    _done_with(tx, read)


def put_failures(tx: Transaction, key: RunKey, failed: Collection[Task], read_at: datetime) -> None:
    """Replaces the run's failed tasks: any that is not among these has been cleared."""
    _delete_missing(tx, failed_in(tx, [key]).get(key, ()), failed)
    put(tx, failed, read_at)
    mark_failures_read(tx, [key])


def mark_failures_read(tx: Transaction, keys: Collection[RunKey]) -> None:
    runs.amend(tx, {key: {"unread_since": None} for key in keys})
    _done_with(tx, keys)


def mark_inactive(tx: Transaction, left: Collection[Task]) -> None:
    """Notes that these tasks are no longer queued or running, so any of them may have failed."""
    tx.run_many(
        _DEACTIVATE, ({**{f"of_{n}": getattr(task, n) for n in _KEY}, "active": False} for task in left)
    )


def _done_with(tx: Transaction, keys: Collection[RunKey]) -> None:
    runs.amend(tx, {key: {"pending": None} for key in keys}, attempts.c.pending == runs.TASKS, wake=False)


def _merge(
    tx: Transaction, read: Mapping[RunKey, Collection[Task]], read_at: datetime
) -> tuple[dict[RunKey, list[Task]], list[Task]]:
    """Writes the tasks that changed. Returns those known before, and the changed ones.

    A finished run that gains a failed task is evaluated again.
    """
    known, owners, changed = _select(tx, _BY_KEYS, read), runs.last_attempts(tx, read), []
    is_active = any(task.state in ACTIVE_STATES for readings in read.values() for task in readings)
    listed = {(task.dag_id, task.run_id, task.key) for task in active(tx)} if known and is_active else set()
    for key, readings in read.items():
        before = {task.key: task for task in known.get(key, ())}
        run_started = owners[key].run.started if key in owners else None
        for reading in readings:
            task = task_after(before.get(reading.key), reading, run_started, read_at)
            is_back = task.state in ACTIVE_STATES and (*key, task.key) not in listed
            if is_back or task != before.get(reading.key):
                changed.append(task)
    tx.put(tasks, map(_row, changed))
    newly_failed = {
        (task.dag_id, task.run_id): {"watched": False, "clean": None} for task in changed if task.failed
    }
    runs.amend(tx, newly_failed, attempts.c.clean.is_not(None))
    wakeups.mark_failed(tx, {dag_id for dag_id, _ in newly_failed})
    return known, changed


def _select(tx: Transaction, query: sa.Executable, keys: Collection[RunKey]) -> dict[RunKey, list[Task]]:
    return by_run(TASK.validate_json(row.task) for row in runs.select_runs(tx, query, keys))


def _delete_missing(tx: Transaction, known: Iterable[Task], read: Iterable[Task]) -> None:
    keys = {task.key for task in read}
    for task in known:
        if task.key not in keys:
            tx.delete(tasks, *(tasks.c[name] == getattr(task, name) for name in _KEY))


def _row(task: Task) -> dict[str, Any]:
    return {
        "dag_id": task.dag_id,
        "run_id": task.run_id,
        "task_id": task.task_id,
        "map_index": task.map_index,
        "iteration": task.iteration,
        "state": task.state,
        "retried": task.tries > 1,
        "active": task.state in ACTIVE_STATES,
        "ended": task.ended,
        "task": TASK.dump_json(task, exclude_defaults=True).decode(),
    }
