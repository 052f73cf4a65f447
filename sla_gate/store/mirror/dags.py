"""The mirror's DAGs, their task graphs and import errors."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from sla_gate.model import Dag, ImportFault, Run, TaskGraph, TaskNode
from sla_gate.model.mirror import MirroredDag
from sla_gate.store.mirror import wakeups
from sla_gate.store.mirror.tables import dags, import_errors, names_an_asset
from sla_gate.store.transaction import Transaction, among, batches, of_airflow

MIRRORED = TypeAdapter(MirroredDag)
GRAPH = TypeAdapter(dict[str, TaskNode])

_SELECT = sa.select(dags.c.dag_id, dags.c.mirrored, dags.c.listed_at).where(of_airflow(dags))
_BY_ID = _SELECT.where(among(dags.c.dag_id, "dag_ids"))
_IS_ASSET = names_an_asset(dags.c.dag_id)
_NOT_LISTED = _SELECT.where(dags.c.active, ~_IS_ASSET, dags.c.listed_at < sa.bindparam("moment"))
_UNLISTED = sa.select(dags.c.dag_id).where(of_airflow(dags), dags.c.listed_at.is_(None))


def load(tx: Transaction, dag_ids: Iterable[str]) -> dict[str, MirroredDag]:
    return {row.dag_id: _parse(row) for row in _rows(tx, dag_ids)}


def everything(tx: Transaction) -> dict[str, MirroredDag]:
    """Every DAG that Airflow has shown, those that have left it included."""
    query = sa.select(dags.c.dag_id, dags.c.mirrored).where(tx.ours(dags), dags.c.listed_at.is_not(None))
    return {row.dag_id: _parse(row) for row in tx.connection.execute(query.where(~_IS_ASSET))}


def known(tx: Transaction) -> dict[str, Dag]:
    return {dag_id: mirrored.dag for dag_id, mirrored in everything(tx).items()}


def of_assets(tx: Transaction) -> dict[str, Dag]:
    """The rows that stand for assets, which `everything` and `known` leave out."""
    return {row.dag_id: _parse(row).dag for row in tx.run(_SELECT.where(_IS_ASSET))}


def find(tx: Transaction, dag_id: str) -> Dag | None:
    return next((_parse(row).dag for row in _rows(tx, [dag_id]) if row.listed_at), None)


def put(
    tx: Transaction, listed: Collection[Dag], now: datetime, absent_until: datetime | None = None
) -> bool:
    """Stores the DAGs, and returns whether more than a due time changed.

    With `absent_until`, a DAG that the mirror lacks counts as new.
    """
    rows, changed = {row.dag_id: row for row in _rows(tx, (dag.dag_id for dag in listed))}, {}
    is_news = False
    for dag in listed:
        row = rows.get(dag.dag_id)
        before = _parse(row) if row else MirroredDag(dag)
        mirrored = before
        is_new = not (row and row.listed_at)
        if absent_until and dag.active and not before.ever_active:
            mirrored = replace(mirrored, known_since=now, absent_until=absent_until)
        elif absent_until and dag.broken and is_new:
            # It was deployed and broke between two inventories, so none of them shows when it was absent.
            mirrored = replace(mirrored, known_since=now)
        mirrored = mirrored.listed(dag, now)
        is_news |= is_new or replace(before.dag, next_due=dag.next_due) != dag
        if is_new or mirrored != before:
            changed[dag.dag_id] = mirrored
    save(tx, changed)
    wakeups.update(tx, (dag.dag_id for dag in listed), listed_at=now)
    return is_news


def note_runs(tx: Transaction, runs: Collection[Run], now: datetime) -> None:
    """Marks the due times of these runs as served. A DAG can appear and fail between two inventories."""
    mirrored = load(tx, {run.dag_id for run in runs})
    for run in sorted(runs, key=lambda run: run.due):
        before = mirrored.get(run.dag_id) or MirroredDag(Dag(run.dag_id, active=False))
        mirrored[run.dag_id] = before.served_by(run, now)
    save(tx, mirrored)


def add_unlisted(tx: Transaction, dag_ids: Collection[str]) -> None:
    """Adds DAGs of which only the id is known so far."""
    missing = set(dag_ids) - load(tx, dag_ids).keys()
    save(tx, {dag_id: MirroredDag(Dag(dag_id, active=False)) for dag_id in missing})


def amend(tx: Transaction, dag_id: str, **fields: Any) -> None:
    save(tx, {key: replace(mirrored, **fields) for key, mirrored in load(tx, [dag_id]).items()})


def save(tx: Transaction, changed: Mapping[str, MirroredDag]) -> None:
    rows = (
        {
            "dag_id": dag_id,
            "mirrored": MIRRORED.dump_json(mirrored, exclude_defaults=True).decode(),
            "active": mirrored.dag.active,
        }
        for dag_id, mirrored in changed.items()
    )
    tx.put(dags, rows)
    wakeups.mark_changed(tx, changed)


def not_listed_since(tx: Transaction, moment: datetime) -> list[Dag]:
    """The DAGs that count as active, and that a round which began at `moment` did not show."""
    return [_parse(row).dag for row in tx.run(_NOT_LISTED, moment=moment)]


def wake_unlisted(tx: Transaction) -> None:
    wakeups.mark_changed(tx, tx.run(_UNLISTED).scalars().all())


def put_graph(tx: Transaction, dag_id: str, graph: TaskGraph, now: datetime) -> None:
    text = GRAPH.dump_json(dict(graph), exclude_defaults=True).decode()
    wakeups.update(tx, [dag_id], graph=text, graph_at=now)
    wakeups.mark_changed(tx, [dag_id])


def faults(tx: Transaction) -> dict[str, ImportFault]:
    return {row.file: ImportFault(row.file, row.error) for row in tx.select(import_errors)}


def put_faults(tx: Transaction, read: Iterable[ImportFault]) -> bool:
    """Replaces all import errors, and returns whether any changed."""
    before, after = faults(tx), {fault.file: fault for fault in read}
    if before == after:
        return False
    tx.delete(import_errors)
    tx.put(import_errors, ({"file": fault.file, "error": fault.error} for fault in after.values()))
    files = {file for file in before.keys() | after.keys() if before.get(file) != after.get(file)}
    wakeups.mark_changed(tx, (dag_id for dag_id, dag in known(tx).items() if dag.file in files))
    return True


def _rows(tx: Transaction, dag_ids: Iterable[str]) -> list[Any]:
    return [row for batch in batches(dag_ids) for row in tx.run(_BY_ID, dag_ids=batch)]


def _parse(row: Any) -> MirroredDag:
    return parse(row.dag_id, row.mirrored)


def parse(dag_id: str, text: str) -> MirroredDag:
    """Parses a row. Of a damaged one only the id is kept, so Airflow is asked for the DAG again."""
    try:
        return MIRRORED.validate_json(text)
    except ValueError:
        return MirroredDag(Dag(dag_id, active=False))
