"""Brings the mirror of Airflow's history up to date. Each batch is committed with its bookmark."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from sla_gate.airflow import Airflow
from sla_gate.collect.reconcile import FINISHED
from sla_gate.history.feed import Feed, OnProgress, all_rows
from sla_gate.model import Dag, Run, RunState, Task
from sla_gate.store import Store, Transaction, cursor
from sla_gate.store.mirror import dags, past, runs, tasks
from sla_gate.store.report_queries import Period

# Airflow cannot be asked for the tasks that were retried, so the newest successes are searched for them.
MOST_SUCCESSES_SEARCHED = 10_000

_FAILURES = "failed tasks"  # read last of the whole lists, so its bookmark stands for all


def refresh_mirror(airflow: Airflow, store: Store, keep: timedelta, progress: OnProgress) -> datetime:
    """Returns the time, on Airflow's clock, up to which the mirror is now whole."""
    _import_dags(airflow, store)
    now = airflow.now()
    with store.read() as tx:
        were_unfinished = past.unfinished(tx)
    # Read first, so that a run which ends meanwhile is in one list or the other.
    unfinished = all_rows(airflow.runs(states=(RunState.QUEUED, RunState.RUNNING)), "unfinished runs")
    with store.write() as tx:
        _put_runs(tx, unfinished, now)
    reading = airflow.now, store, now - keep, progress
    for finished, read_at in Feed("runs", partial(airflow.runs, states=FINISHED), *reading).batches():
        _import_runs(airflow, store, finished, read_at)
    with store.read() as tx:
        lost = (were_unfinished & past.unfinished(tx)) - {(run.dag_id, run.run_id) for run in unfinished}
    for key in lost:
        read_at, run = airflow.now(), airflow.run(*key)
        if run:
            _import_runs(airflow, store, (run,), read_at)
        else:
            with store.write() as tx:
                runs.mark_deleted(tx, key, read_at)
    # Every run that does nothing begins with a task that skips itself. Those that follow it are many more.
    skips = Feed("skipped tasks", partial(airflow.tasks, states=("skipped",), took_time=True), *reading)
    for skipped, read_at in skips.batches():
        with store.write() as tx:
            tasks.put(tx, skipped, read_at)
            past.forget_results(tx, tasks.by_run(skipped))
    for failed, read_at in Feed(_FAILURES, partial(airflow.tasks, states=("failed",)), *reading).batches():
        with store.write() as tx:
            tasks.put(tx, failed, read_at)
    successes = Feed("retries", partial(airflow.tasks, states=("success",)), *reading)
    for succeeded, read_at in successes.newest_batches(MOST_SUCCESSES_SEARCHED):
        with store.write() as tx:
            tasks.put(tx, (task for task in succeeded if task.tries > 1), read_at)
    return now


def imported_until(tx: Transaction) -> datetime | None:
    bookmark = past.bookmark(tx, _FAILURES)
    return bookmark[1] if bookmark else None


def mirrored_part(tx: Transaction, period: Period) -> Period:
    """The period, cut off where the import ends: past that, every deadline would seem missed."""
    return Period(period.since, min(period.until, imported_until(tx) or period.since))


def _import_dags(airflow: Airflow, store: Store) -> None:
    read_at, listing = airflow.now(), airflow.dags(inactive=True)
    with store.write() as tx:
        known, watch, listed = dags.known(tx), cursor.load(tx), {dag.dag_id: dag for dag in listing.items}
        unlisted = (dag for dag_id, dag in known.items() if listing.complete and dag_id not in listed)
        read = [*listed.values(), *(replace(dag, active=False) for dag in unlisted)]
        dags.put(tx, read, read_at, absent_until=watch.progress.inventory_at)
        if watch.progress.began and any(
            _matched_by(dag) != _matched_by(known.get(dag.dag_id)) for dag in read
        ):
            # The watch will not see this change itself, as the mirror already has it.
            watch.progress.dags_changed = True
            cursor.advance(tx, watch, cursor.version(tx), None)


def _matched_by(dag: Dag | None) -> object:
    return dag and (dag.active, dag.broken, dag.file, dag.tags, dag.owners)


def _put_runs(tx: Transaction, read: Iterable[Run], read_at: datetime) -> None:
    runs.put(tx, read, read_at, live_since=cursor.load(tx).progress.began)


def _import_runs(airflow: Airflow, store: Store, read: Collection[Run], read_at: datetime) -> None:
    # A task that failed while its run went on may have been cleared since. No list would say so.
    with store.read() as tx:
        ended = past.unfinished(tx) & {(run.dag_id, run.run_id) for run in read}
        in_doubt = tasks.failed_in(tx, ended)
    failed: dict[tuple[str, str], tuple[Task, ...]] = {
        key: all_rows(airflow.tasks(*key, states=("failed",)), "failed tasks") for key in in_doubt
    }
    with store.write() as tx:
        _put_runs(tx, read, read_at)
        for key, of_run in failed.items():
            tasks.put_failures(tx, key, of_run, read_at)
