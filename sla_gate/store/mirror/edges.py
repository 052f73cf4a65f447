"""The mirror's edges between DAGs, and what it knows of each DAG's dependencies."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import astuple
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from sla_gate.model.dependencies import DagDependencies, Edge, EdgeKind, descendants
from sla_gate.store.mirror import wakeups
from sla_gate.store.mirror.tables import dags, dependencies, edges
from sla_gate.store.transaction import Transaction, batches

DEPENDENCIES = TypeAdapter(DagDependencies)

_COLUMNS = "upstream", "downstream", "kind", "task_id", "asset"


class StoredGraph:
    """Reads each part of the graph once, when it is first asked for. It is valid inside the transaction."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._into: dict[str, list[Edge]] = {}
        self._out_of: dict[str, list[Edge]] = {}
        self._dependencies: dict[str, DagDependencies] = {}

    def load(self, dag_ids: Collection[str]) -> None:
        """Reads ahead for these DAGs, which is quicker than asking for each."""
        self._fill(self._into, "downstream", dag_ids)
        self._fill(self._out_of, "upstream", dag_ids)
        linked = (dag_id for dag_id in dag_ids if self._into[dag_id] or self._out_of[dag_id])
        self._dependencies |= dependencies_of(self._tx, set(linked).difference(self._dependencies))

    def declare(self, dag_id: str, declared: Collection[Edge]) -> None:
        """Shows the DAG's `depends_on` as it is about to be stored."""
        for edge in {edge for edge in self.into(dag_id) if edge.kind is EdgeKind.DECLARED} ^ set(declared):
            self.load([edge.upstream])
            for known in (self._into[dag_id], self._out_of[edge.upstream]):
                (known.append if edge in declared else known.remove)(edge)

    def into(self, dag_id: str) -> Sequence[Edge]:
        self._fill(self._into, "downstream", [dag_id])
        return self._into[dag_id]

    def out_of(self, dag_ids: Collection[str]) -> list[Edge]:
        self._fill(self._out_of, "upstream", dag_ids)
        return [edge for dag_id in dag_ids for edge in self._out_of[dag_id]]

    def dependencies(self, dag_id: str) -> DagDependencies:
        if dag_id not in self._dependencies:
            self._dependencies[dag_id] = dependencies_of(self._tx, [dag_id])[dag_id]
        return self._dependencies[dag_id]

    def _fill(self, known: dict[str, list[Edge]], end: str, dag_ids: Collection[str]) -> None:
        if missing := {dag_id for dag_id in dag_ids if dag_id not in known}:
            known |= {dag_id: [] for dag_id in missing}
            for edge in sorted(map(_edge, self._tx.select_among(edges.c[end], missing))):
                known[getattr(edge, end)].append(edge)


def select(tx: Transaction, kind: EdgeKind, made_by: Collection[str] | None = None) -> set[Edge]:
    """Returns the edges that these DAGs make: triggers as the upstream, and all others as the downstream."""
    of_kind, maker = (
        edges.c.kind == kind.value,
        edges.c["upstream" if kind is EdgeKind.TRIGGER else "downstream"],
    )
    rows = tx.select(edges, of_kind) if made_by is None else tx.select_among(maker, made_by, of_kind)
    return set(map(_edge, rows))


def replace(
    tx: Transaction, kind: EdgeKind, read: Iterable[Edge], made_by: Collection[str] | None = None
) -> set[Edge]:
    """Replaces the edges of one kind that these DAGs make, or all of them. Returns those that changed."""
    before, after = select(tx, kind, made_by), {edge for edge in read if edge.kind is kind}
    for edge in before - after:
        tx.delete(edges, *(edges.c[name] == value for name, value in _row(edge).items()))
    tx.add_new(edges, map(_row, after - before))
    changed = before ^ after
    wakeups.mark_changed(tx, {dag_id for edge in changed for dag_id in (edge.upstream, edge.downstream)})
    return changed


def add(tx: Transaction, found: Iterable[Edge]) -> None:
    tx.add_new(edges, map(_row, found))


def from_others(tx: Transaction, dag_ids: Collection[str]) -> dict[str, list[Edge]]:
    """Returns the edges from other DAGs, for each of these that has any."""
    found: dict[str, list[Edge]] = {}
    for row in tx.select_among(edges.c.downstream, dag_ids, edges.c.upstream != edges.c.downstream):
        found.setdefault(row.downstream, []).append(_edge(row))
    return found


def dependencies_of(tx: Transaction, dag_ids: Collection[str]) -> dict[str, DagDependencies]:
    stored = {row.dag_id: row.dependencies for row in tx.select_among(dependencies.c.dag_id, dag_ids)}
    return {dag_id: _parse(stored.get(dag_id)) for dag_id in dag_ids}


def all_dependencies(tx: Transaction) -> dict[str, DagDependencies]:
    return {row.dag_id: _parse(row.dependencies) for row in tx.select(dependencies)}


def put_dependencies(tx: Transaction, changed: Mapping[str, DagDependencies]) -> None:
    rows = (
        {"dag_id": dag_id, "dependencies": DEPENDENCIES.dump_json(one, exclude_defaults=True).decode()}
        for dag_id, one in changed.items()
    )
    tx.put(dependencies, rows)


def put_troubles(tx: Transaction, troubles: Mapping[str, str]) -> set[str]:
    """Returns the DAGs whose trouble has changed."""
    before = {row.dag_id: row.trouble for row in tx.select_among(dependencies.c.dag_id, troubles)}
    changed = {dag_id for dag_id, trouble in troubles.items() if trouble != (before.get(dag_id) or "")}
    tx.put(dependencies, ({"dag_id": dag_id, "trouble": troubles[dag_id]} for dag_id in changed))
    return changed


def wake_downstream(tx: Transaction, dag_ids: Collection[str]) -> None:
    for batch in batches(descendants(StoredGraph(tx), dag_ids)):
        wakeups.wake_all(tx, dags.c.dag_id.in_(batch))


def due_among(tx: Transaction, dag_ids: Collection[str], now: datetime) -> list[str]:
    return [row.dag_id for row in tx.select_among(dags.c.dag_id, dag_ids, dags.c.wake_at <= now)]


def _edge(row: sa.Row[Any]) -> Edge:
    return Edge(row.upstream, row.downstream, EdgeKind(row.kind), row.task_id, row.asset)


def _row(edge: Edge) -> dict[str, str]:
    return dict(zip(_COLUMNS, map(str, astuple(edge)), strict=True))


def _parse(text: str | None) -> DagDependencies:
    """Parses a DAG's dependencies. Damaged ones count as unread."""
    try:
        return DEPENDENCIES.validate_json(text or "{}")
    except ValueError:
        return DagDependencies()
