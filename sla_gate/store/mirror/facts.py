"""Loads from the mirror what an evaluation needs, and stores what it leaves behind."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from sla_gate.detect.evaluation import WINDOW, DagFacts, WatchState, possible_repairs
from sla_gate.model import AttemptRecord, DeadlineRecord, Run, RunState, RunType
from sla_gate.model.mirror import Attempt
from sla_gate.model.problem import Problem
from sla_gate.store import incidents, problems
from sla_gate.store.mirror import dags, edges, runs, tables, tasks
from sla_gate.store.mirror.tables import attempts, deadlines
from sla_gate.store.transaction import Transaction, among, batches, of_airflow

LONGEST_KEPT = 50
LONGEST_WITHIN = timedelta(days=5)  # on a Monday, that holds two working days
DUES_WITHIN = timedelta(days=15)

STATE = TypeAdapter(WatchState)

_DAGS = tables.dags.select().where(of_airflow(tables.dags), among(tables.dags.c.dag_id, "dag_ids"))
_OF_DAG = sa.select(*runs.COLUMNS).where(of_airflow(attempts), attempts.c.dag_id == sa.bindparam("dag_id"))
_SUCCESSES = _OF_DAG.where(attempts.c.state == RunState.SUCCESS.value)
_NEWEST_FIRST = attempts.c.ended.desc()
_CHANGED = _OF_DAG.where(attempts.c.watched == sa.false())
_WINDOW = sa.union_all(
    sa.select(_OF_DAG.where(attempts.c.ended.is_not(None)).order_by(_NEWEST_FIRST).limit(WINDOW).subquery()),
    _CHANGED.where(attempts.c.ended.is_(None)),
    _CHANGED.where(attempts.c.ended >= sa.bindparam("since")),
)
_LAST_SUCCESS = _SUCCESSES.where(attempts.c.clean.is_not(False)).order_by(_NEWEST_FIRST).limit(1)
_LONGEST = (
    _SUCCESSES.where(attempts.c.ended >= sa.bindparam("since"), attempts.c.seconds.is_not(None))
    .order_by(attempts.c.seconds.desc())
    .limit(LONGEST_KEPT)
)
_GREEN_FROM = (
    _SUCCESSES.where(attempts.c.ended >= sa.bindparam("since"), attempts.c.due >= sa.bindparam("since"))
    .order_by(attempts.c.ended)
    .limit(1)
)
_DUES = _OF_DAG.with_only_columns(attempts.c.due).where(
    attempts.c.ended >= sa.bindparam("since"), attempts.c.run_type != RunType.BACKFILL.value
)


def _earliest(column: sa.Column[datetime], name: str) -> sa.Case[Any]:
    """Gives SQL that keeps the column's first time while a time is given, and clears it when none is."""
    given = sa.bindparam(name, type_=column.type)
    return sa.case((given.is_(None), None), else_=sa.func.coalesce(column, given))


_SAVE = (
    tables.dags.update()
    .where(of_airflow(tables.dags), tables.dags.c.dag_id == sa.bindparam("of_dag"))
    .values(
        deferred_since=_earliest(tables.dags.c.deferred_since, "deferred_at"),
    )
)


def load(tx: Transaction, dag_ids: Collection[str], now: datetime, began: datetime) -> Iterator[DagFacts]:
    """Yields each DAG's facts. They read tasks on demand, so they are valid only inside the transaction.

    `began` is the earliest time from which a DAG that has not been evaluated yet may count as watched.
    """
    rows = [row for batch in batches(dag_ids) for row in tx.run(_DAGS, dag_ids=batch)]
    links = edges.from_others(tx, dag_ids)
    newest = cache(partial(_newest_problems, tx, dag_ids))
    faults = cache(partial(dags.faults, tx))
    for row in rows:
        mirrored, state = dags.parse(row.dag_id, row.mirrored), parse_state(row.state)
        loads = mirrored.dag.active and not mirrored.dag.broken
        is_damaged = row.active and not mirrored.dag.active
        known = _attempts(tx, row.dag_id, state.watched_since or (now if state.evaluated else began))
        yield DagFacts(
            mirrored,
            state,
            known,
            cache(partial(tasks.of_run, tx, row.dag_id)),
            listed_at=None if is_damaged else row.listed_at,
            # One DAG of a file can fail to load while the others in it are well.
            fault=None if loads else faults().get(mirrored.dag.file),
            graph=dags.GRAPH.validate_json(row.graph) if row.graph else None,
            graph_at=row.graph_at,
            longest=cache(partial(_longest, tx, row.dag_id, now - LONGEST_WITHIN)),
            green_from=partial(_green_from, tx, row.dag_id),
            dues=cache(partial(_dues, tx, row.dag_id, (mirrored.last_due or now) - DUES_WITHIN)),
            open_keys=cache(partial(problems.open_keys_of_dag, tx, row.dag_id)),
            edges=links.get(row.dag_id, ()),
            problems=partial(_problems, tx, row.dag_id, known, newest),
            open_problems=partial(problems.open_of_dag, tx, row.dag_id),
            deferred_since=row.deferred_since,
        )


def parse_state(text: str | None) -> WatchState:
    """Parses a DAG's state. A damaged one starts afresh, and the stored problems prevent repeat alerts."""
    try:
        return STATE.validate_json(text or "{}")
    except ValueError:
        return WatchState()


def outcome(
    dag_id: str,
    state: WatchState,
    now: datetime,
    *,
    wake_at: datetime | None = None,
    limit_at: datetime | None = None,
    has_needs: bool = False,
    deferred: bool = False,
) -> dict[str, Any]:
    """Builds a row for `save`."""
    return {
        "of_dag": dag_id,
        "state": STATE.dump_json(state, exclude_defaults=True).decode(),
        "wake_at": wake_at,
        "limit_at": limit_at,
        "needs_at": now if has_needs else None,
        "deferred_at": now if deferred else None,
    }


def save(tx: Transaction, outcomes: Iterable[dict[str, Any]]) -> None:
    tx.run_many(_SAVE, outcomes)


def _newest_problems(tx: Transaction, dag_ids: Collection[str]) -> dict[str | None, list[Problem]]:
    by_dag: dict[str | None, list[Problem]] = {}
    for state in incidents.tracked(tx, dag_ids):
        by_dag.setdefault(state.incident.dag_id, []).extend(state.problems.values())
    return by_dag


def _problems(
    tx: Transaction,
    dag_id: str,
    known: Iterable[Attempt],
    newest: Callable[[], Mapping[str | None, list[Problem]]],
) -> list[Problem]:
    return [*problems.repairable_by(tx, dag_id, possible_repairs(known)), *newest().get(dag_id, ())]


def _attempts(tx: Transaction, dag_id: str, watched_since: datetime) -> list[Attempt]:
    values = {"dag_id": dag_id, "since": watched_since}
    rows = {(row[1], row[9]): row for row in tx.run(_WINDOW, **values).all()}
    if len(rows) >= WINDOW and not any(row[2] == RunState.SUCCESS.value for row in rows.values()):
        rows |= {(row[1], row[9]): row for row in tx.run(_LAST_SUCCESS, **values)}
    found = sorted(map(runs.parse, rows.values()), key=lambda one: (one.run.due, one.run.run_id, one.number))
    failed = tasks.failed_in(tx, {(dag_id, one.run.run_id) for one in found})
    return [
        replace(one, failed=tuple(failed[key]))
        if one.latest and (key := (dag_id, one.run.run_id)) in failed
        else one
        for one in found
    ]


def _longest(tx: Transaction, dag_id: str, since: datetime) -> list[Run]:
    return [runs.parse(row).run for row in tx.run(_LONGEST, dag_id=dag_id, since=since).all()]


def _green_from(tx: Transaction, dag_id: str, since: datetime) -> Attempt | None:
    return next(map(runs.parse, tx.run(_GREEN_FROM, dag_id=dag_id, since=since).all()), None)


def _dues(tx: Transaction, dag_id: str, since: datetime) -> list[datetime]:
    return list(tx.run(_DUES, dag_id=dag_id, since=since).scalars())


def save_attempts(tx: Transaction, records: Iterable[AttemptRecord], *, watched: bool) -> None:
    """Stores the results of attempts, except over those that the live watch gave."""
    rows = [
        {
            "of_dag": record.run.dag_id,
            "of_run": record.run.run_id,
            "of_number": record.number,
            "clean": record.did_work,
            "sla_seconds": _seconds(record.sla),
            "sla_is_auto": record.sla_is_auto,
            "finish_within_seconds": _seconds(record.finish_within),
            "result": record.result and record.result.value,
            "cause": record.cause,
            "watched": watched,
        }
        for record in records
    ]
    update = attempts.update().where(
        tx.ours(attempts),
        attempts.c.dag_id == sa.bindparam("of_dag"),
        attempts.c.run_id == sa.bindparam("of_run"),
        attempts.c.number == sa.bindparam("of_number"),
        ~attempts.c.watched,
    )
    if rows:
        tx.connection.execute(update, rows)


def save_deadlines(tx: Transaction, records: Iterable[DeadlineRecord], *, watched: bool) -> None:
    """Stores the results of deadlines. Only the live watch may change those that it gave."""
    rows = (
        {
            "dag_id": record.dag_id,
            "subject": record.subject,
            "deadline": record.deadline,
            "run_id": record.run_id,
            "result": record.result.value,
            "cause": record.cause,
            "watched": watched,
        }
        for record in records
    )
    tx.put(deadlines, rows, over=None if watched else ~deadlines.c.watched)


def _seconds(duration: timedelta | None) -> float | None:
    return None if duration is None else duration.total_seconds()
