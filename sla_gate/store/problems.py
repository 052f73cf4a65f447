"""The stored problems."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter, ValidationError

from sla_gate.model import Incident, Kind, Run
from sla_gate.model.problem import ListedProblem, Problem, ProblemState
from sla_gate.model.progress import RunKey
from sla_gate.store.tables import incidents, problems
from sla_gate.store.transaction import Transaction, among, batches, of_airflow

MOST_LISTED = 100  # of one incident

_PROBLEM = TypeAdapter(Problem)
_row = problems.c
_SELECT = sa.select(_row.id, _row.problem, _row.opened_at).where(of_airflow(problems))
_BY_KEY = _SELECT.where(among(_row.key, "keys"))
_OF_DAG = _SELECT.where(_row.dag_id == sa.bindparam("dag_id"))
_BY_RUN = _OF_DAG.where(among(_row.run_id, "run_ids"))
_NEWEST_FIRST = _row.since.desc()
_OF_INCIDENT = _SELECT.where(
    _row.incident_id == sa.bindparam("id"), _row.state == sa.bindparam("state")
).order_by(_NEWEST_FIRST)
_UNREPAIRED = _row.state.in_([ProblemState.OPEN.value, ProblemState.SUPERSEDED.value])
_REPAIRABLE = sa.union(_BY_RUN.where(_UNREPAIRED), _OF_DAG.where(_UNREPAIRED, among(_row.covers, "covers")))
_UNDIAGNOSED = (
    _SELECT.where(_row.diagnose_at.is_not(None))
    .order_by(_row.diagnose_at)
    .limit(sa.bindparam("most", type_=sa.Integer))
)
_LISTED = sa.select(*_row["incident_id", "dag_id", "run_id", "task_id", "state", "error", "since"]).where(
    of_airflow(problems)
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredProblems:
    """The tracker's `Problems`, within one transaction."""

    tx: Transaction

    def find(self, dag_id: str | None, keys: Collection[str], run_ids: Collection[str]) -> list[Problem]:
        rows = {row for batch in batches(keys) for row in self.tx.run(_BY_KEY, keys=batch)}
        rows |= {
            row for batch in batches(run_ids) for row in self.tx.run(_BY_RUN, dag_id=dag_id, run_ids=batch)
        }
        found = parse(sorted(rows, key=lambda row: (row.opened_at, row.id)))
        return sorted(found, key=lambda problem: problem.ending is None)

    def of(self, incident_id: str, state: ProblemState, most: int | None = None) -> list[Problem]:
        return parse(self.tx.run(_newest(most), id=incident_id, state=state.value))

    def superseded_runs(self, incident_id: str) -> list[RunKey]:
        rows = [
            row
            for column in (_row.incident_id, _row.shared_id)
            for row in self.tx.run(
                _LISTED.where(column == incident_id, _row.state == ProblemState.SUPERSEDED.value).order_by(
                    _NEWEST_FIRST
                )
            )
        ]
        return [(row.dag_id, row.run_id) for row in rows]

    def put(self, changed: Iterable[Problem]) -> None:
        self.tx.put(problems, map(_columns, changed))


def open_of_dag(tx: Transaction, dag_id: str, kind: Kind | None = None) -> list[Problem]:
    query = _OF_DAG.where(
        _row.state == ProblemState.OPEN.value, _row.kind == kind.value if kind else sa.true()
    )
    return parse(tx.run(query, dag_id=dag_id))


def open_keys_of_dag(tx: Transaction, dag_id: str) -> set[str]:
    query = _OF_DAG.with_only_columns(_row.key).where(_row.state == ProblemState.OPEN.value)
    return {key for (key,) in tx.run(query, dag_id=dag_id)}


def repairable_by(tx: Transaction, dag_id: str, runs: Iterable[Run]) -> list[Problem]:
    """Returns the open or superseded problems about these runs, or about the same data."""
    return [
        problem
        for batch in batches(runs)
        for problem in parse(
            tx.run(
                _REPAIRABLE,
                dag_id=dag_id,
                run_ids=[r.run_id for r in batch],
                covers=[r.covers for r in batch],
            )
        )
    ]


def about_runs(tx: Transaction, incident: Incident) -> list[Problem]:
    """Returns the incident's problems that are about a run. A shared error has those of its members."""
    column = _row.shared_id if incident.kind is Kind.SHARED_ERROR else _row.incident_id
    return parse(tx.run(_SELECT.where(column == incident.id, _row.run_id.is_not(None))))


def next_to_diagnose(tx: Transaction, most: int) -> list[Problem]:
    """The open problems whose logs are to be read again soonest."""
    return parse(tx.run(_UNDIAGNOSED, most=most))


def listed(
    tx: Transaction, chosen: Collection[Incident], most: int = MOST_LISTED
) -> dict[str, list[ListedProblem]]:
    """Returns each incident's problems, open first and then newest. A shared error has its members'."""
    found: dict[str, list[ListedProblem]] = {incident.id: [] for incident in chosen}
    small = {one.id for one in chosen if one.count <= most and one.kind is not Kind.SHARED_ERROR}
    for batch in batches(small):
        for problem in _listed(tx, _LISTED.where(_row.incident_id.in_(batch))):
            found[problem.incident_id].append(problem)
    for incident in (one for one in chosen if one.id not in small):
        of_it = _LISTED.where(
            (_row.shared_id if incident.kind is Kind.SHARED_ERROR else _row.incident_id) == incident.id
        )
        for state in ProblemState:
            found[incident.id] += _listed(
                tx, of_it.where(_row.state == state.value).order_by(_NEWEST_FIRST).limit(most)
            )
    return {
        incident_id: sorted(of_it, key=lambda one: (one.state is ProblemState.OPEN, one.since), reverse=True)[
            :most
        ]
        for incident_id, of_it in found.items()
    }


def superseded_failures(tx: Transaction, dag_id: str, most: int = MOST_LISTED) -> list[ListedProblem]:
    """The DAG's failed runs that later runs have passed, and that nobody has repaired. Newest first."""
    query = _LISTED.where(
        _row.dag_id == dag_id, _row.state == ProblemState.SUPERSEDED.value, _row.kind == Kind.FAILED.value
    )
    return _listed(tx, query.order_by(_row.covers.desc()).limit(most))


def prune(tx: Transaction, before: datetime) -> None:
    """Deletes the problems that are no longer needed. Call it after the incidents were pruned."""
    tx.delete(problems, ~sa.exists().where(incidents.c.id == _row.incident_id))
    tx.delete(
        problems,
        _row.opened_at < before,
        _row.run_id.is_not(None),
        _row.state.in_([ProblemState.REPAIRED.value, ProblemState.SUPERSEDED.value]),
    )


@cache
def _newest(most: int | None) -> sa.Select[Any]:
    return _OF_INCIDENT.limit(most)


def _listed(tx: Transaction, query: sa.Select[Any]) -> list[ListedProblem]:
    return [
        ListedProblem(incident_id, dag_id, run_id, task_id, ProblemState(state), error, since)
        for incident_id, dag_id, run_id, task_id, state, error, since in tx.run(query)
    ]


def parse(rows: Iterable[sa.Row[Any]]) -> list[Problem]:
    parsed = []
    for row in rows:
        try:
            parsed.append(_PROBLEM.validate_json(row.problem))
        except (ValidationError, KeyError):
            # One damaged row must not stop the alerts of every other DAG.
            logger.error("Problem %s cannot be read.", row.id)
    return parsed


def _columns(problem: Problem) -> dict[str, Any]:
    finding, diagnosis = problem.finding, problem.finding.diagnosis
    return {
        "id": problem.id,
        "key": problem.key,
        "incident_id": problem.incident_id,
        "shared_id": problem.shared_id,
        "kind": finding.kind.value,
        "dag_id": finding.dag_id,
        "run_id": finding.run_id,
        "task_id": next(iter(finding.task_ids), None),
        "state": problem.state.value,
        "error": diagnosis and (diagnosis.error or diagnosis.headline),
        "error_key": diagnosis and diagnosis.error_key,
        "since": finding.since,
        "covers": finding.covers,
        "opened_at": problem.opened_at,
        "diagnose_at": diagnosis.retry_at if diagnosis and problem.ending is None else None,
        "problem": _PROBLEM.dump_json(problem, exclude_defaults=True).decode(),
    }
