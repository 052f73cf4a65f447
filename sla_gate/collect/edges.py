"""Reads the edges of the DAGs that are new or have changed. An idle Airflow is asked nothing."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import islice

from sla_gate.airflow import Airflow, AirflowError, LoginRefused, Refused, Unreachable
from sla_gate.clock import is_due
from sla_gate.collect.queue import Commit, Priority, Reading
from sla_gate.collect.writer import MirrorWriter, reaches_end
from sla_gate.config import RuleSet
from sla_gate.model.dependencies import Assets, Condition, DagDependencies, Edge, EdgeKind
from sla_gate.model.mirror import MirroredDag
from sla_gate.model.progress import Topic
from sla_gate.redaction import redact
from sla_gate.store import Transaction
from sla_gate.store.mirror import dags, edges
from sla_gate.store.mirror.assets import put_list

# Airflow's list of DAGs does not show that a task was added, so a DAG that runs is read again this often.
READ_AGAIN_AFTER = timedelta(hours=1)
LISTS_LAST = timedelta(minutes=10)  # those of all assets and all links, while any DAG runs
DAGS_AT_ONCE = 500
STEP = timedelta(seconds=3)

_BY_TASKS = EdgeKind.SENSOR, EdgeKind.TRIGGER


@dataclass
class _Read:
    at: datetime
    assets: Assets | None = None
    all_task_edges: Sequence[Edge] | None = None
    task_edges: dict[str, Sequence[Edge]] = field(default_factory=dict)
    conditions: dict[str, Condition | None] = field(default_factory=dict)
    dags: dict[str, MirroredDag] = field(default_factory=dict)  # those that were read whole


class EdgeReader:
    """Its progress is each DAG's `read_at`, so it resumes after a restart."""

    def __init__(self, airflow: Airflow, writer: MirrorWriter) -> None:
        self.assets: Assets | None = None
        self._airflow, self._writer = airflow, writer
        self._wanted: dict[str, MirroredDag] = {}
        self._changed: set[str] = set()
        self._planned_for: datetime | None = None
        self._assets_at: datetime | None = None
        self._shortcut_at: datetime | None = None
        self._has_shortcut = False
        self._lists_are_due = False
        self._began = airflow.now()

    def due(self) -> Iterator[Reading]:
        self._plan()
        if self._wanted or self._lists_are_due:
            # Until the first links are known, an alert may name the wrong root.
            priority = Priority.URGENT if self._writer.cursor.first_poll else Priority.ROUTINE
            read = partial(self._read, list(islice(self._wanted.values(), DAGS_AT_ONCE)))
            yield Reading(Topic.EDGES.value, read, priority, is_optional=True, in_background=True)

    def read_one(self, dag_id: str) -> Commit:
        with self._writer.store.read() as tx:
            return self._read(list(dags.load(tx, [dag_id]).values()))

    def _plan(self) -> None:
        """Once after each round through Airflow's DAGs."""
        if self._planned_for == self._writer.progress.inventory_at:
            return
        self._planned_for = self._writer.progress.inventory_at
        with self._writer.store.read() as tx:
            listed, known = dags.everything(tx), edges.all_dependencies(tx)
        never_read = DagDependencies()
        ran_at = max(filter(None, (one.last_created for one in listed.values())), default=None)
        if ran_at and _is_old(self._shortcut_at, self._airflow.now()):
            self._lists_are_due = ran_at > (self._shortcut_at or self._began)
        for mirrored in sorted(listed.values(), key=lambda one: (one.dag.paused, not one.dag.on_assets)):
            dag_id, read = mirrored.dag.dag_id, known.get(mirrored.dag.dag_id, never_read)
            if dag_id in self._wanted or not mirrored.dag.active:
                continue
            if read.definition != _definition(mirrored):
                self._assets_at = self._shortcut_at = None
            elif not _has_run_since(mirrored, read):
                continue
            self._wanted[dag_id] = mirrored

    def _read(self, batch: Sequence[MirroredDag]) -> Commit:
        """Stops when its time is up, or at the first DAG that fails. Raises only if it has read nothing."""
        read, api = _Read(self._airflow.now()), self._airflow.dependencies
        if _is_old(self._shortcut_at, read.at):
            read.all_task_edges = api.all_task_edges()
            self._has_shortcut = read.all_task_edges is not None
            if self._lists_are_due and self.assets:
                self._current_assets(read)
        for mirrored in batch:
            dag_id = mirrored.dag.dag_id
            try:
                # What a login may not read counts as empty.
                with suppress(LoginRefused, Refused):
                    if not self._has_shortcut:
                        read.task_edges[dag_id] = api.task_edges(dag_id)
                with suppress(LoginRefused, Refused):
                    if mirrored.dag.on_assets:
                        read.conditions[dag_id] = api.condition(dag_id, self._current_assets(read))
            except AirflowError:
                self._wanted[dag_id] = self._wanted.pop(dag_id, mirrored)  # it must not hold up the others
                if read.dags or (read.all_task_edges and self._shortcut_at is None):
                    break
                raise
            read.dags[dag_id] = mirrored
            if self._airflow.now() - read.at >= STEP:
                break
        return partial(self._commit, read)

    def _current_assets(self, read: _Read) -> Assets:
        if self.assets and not _is_old(self._assets_at, read.at):
            return self.assets
        if read.assets is None:
            read.assets = read_assets(self._airflow)
        return read.assets

    def _commit(self, read: _Read, tx: Transaction) -> None:
        if _is_old(self._shortcut_at, read.at):
            self._shortcut_at, self._lists_are_due = read.at, False
        self._wanted = {dag_id: one for dag_id, one in self._wanted.items() if dag_id not in read.dags}
        if read.assets and self.assets and read.assets.by_alias.keys() - self.assets.by_alias.keys():
            # A condition that names an alias has no asset before its first update.
            self._wanted |= {dag_id: one for dag_id, one in dags.everything(tx).items() if one.dag.on_assets}
        if read.assets:
            self.assets, self._assets_at = read.assets, read.at
            if self._writer.progress.assets_at is None:  # no rule has them listed, and the board shows them
                put_list(tx, read.assets.by_id.values(), RuleSet(), read.at, None)
        self._changed |= {edge.downstream for edge in _store(tx, read, self.assets)}
        if not self._wanted:
            edges.wake_downstream(tx, self._changed)
            self._changed = set()


def read_assets(airflow: Airflow) -> Assets:
    if not reaches_end(listing := airflow.dependencies.assets()):
        raise Unreachable("Airflow gave only part of its assets.")
    return Assets(listing.items)


def _store(tx: Transaction, read: _Read, assets: Assets | None) -> set[Edge]:
    """Returns the edges that changed. A URI may hold a secret, so it is stored redacted."""
    known = edges.dependencies_of(tx, read.dags)
    for dag_id, mirrored in read.dags.items():
        condition = read.conditions.get(dag_id)
        known[dag_id] = replace(
            known[dag_id],
            read_at=read.at,
            definition=_definition(mirrored),
            had_run=mirrored.last_created is not None,
            condition=condition and condition.renamed(redact),
        )
    edges.put_dependencies(tx, known)
    changed: set[Edge] = set()
    for kind in _BY_TASKS:
        if read.all_task_edges is not None:
            changed |= edges.replace(tx, kind, read.all_task_edges)
        found = (edge for of_dag in read.task_edges.values() for edge in of_dag)
        changed |= edges.replace(tx, kind, found, read.task_edges)
    # A new list of assets may change the producers of any DAG's assets.
    known = edges.all_dependencies(tx) if read.assets else known
    masked = assets.redacted if assets else Assets(())
    conditions = {dag_id: one.condition for dag_id, one in known.items() if one.read_at}
    # Until a DAG's own condition has been read, the list says which assets it waits for.
    listed = [
        (dag_id, Condition(False, (asset.uri,)))
        for asset in (masked.by_id.values() if read.assets else ())
        for dag_id in asset.consumers
        if dag_id not in conditions
    ]
    by_assets = [
        edge
        for dag_id, one in (*conditions.items(), *listed)
        if one
        for edge in masked.edges_into(dag_id, one)
    ]
    return changed | edges.replace(tx, EdgeKind.ASSET, by_assets, {*conditions, *dict(listed)})


def _definition(mirrored: MirroredDag) -> str:
    dag = mirrored.dag
    return f"{dag.file} {dag.schedule} {dag.on_assets}"


def _has_run_since(mirrored: MirroredDag, read: DagDependencies) -> bool:
    """A DAG's first run is the first that can show which DAGs its tasks name."""
    if mirrored.last_created is None or read.read_at is None:
        return False
    return mirrored.last_created > read.read_at + (READ_AGAIN_AFTER if read.had_run else timedelta())


def _is_old(read_at: datetime | None, now: datetime) -> bool:
    return is_due(read_at, LISTS_LAST, now)
