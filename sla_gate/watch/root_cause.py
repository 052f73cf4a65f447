"""Looks across DAGs for one batch of evaluations: what each waits for, and what waits for it."""

import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from itertools import islice

from sla_gate.config import DagRule, RuleSet
from sla_gate.detect.context import DagContext
from sla_gate.detect.detectors import held_up
from sla_gate.detect.evaluate import context_for
from sla_gate.detect.evaluation import DagFacts, Visibility
from sla_gate.detect.upstream.blame import blame
from sla_gate.detect.upstream.chain import Chain
from sla_gate.detect.upstream.impact import add_impact, may_hold_up_others
from sla_gate.detect.upstream.in_turn import withhold_usual_waits
from sla_gate.model import Dag, Kind, RunState
from sla_gate.model.dependencies import Edge, EdgeKind, descendants
from sla_gate.model.finding import ALONG_THE_CHAIN
from sla_gate.store import Transaction
from sla_gate.store.mirror import dags, edges, tasks
from sla_gate.store.mirror import facts as stored_facts

# These bound how long a root's alert waits for its list of what is at risk. Each DAG downstream is then
# evaluated on its own, however many there are.
MOST_DOWNSTREAM_LISTED = 2000
MOST_DOWNSTREAM_CHECKED = 100

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Links:
    """What an evaluation leaves to be stored about a DAG that has edges."""

    declared: frozenset[Edge] | None  # None if they have not changed
    trouble: str


class RootCauses:
    """Valid inside the transaction."""

    def __init__(self, tx: Transaction, rules: RuleSet, visibility: Visibility, began: datetime) -> None:
        self._tx, self._rules, self._visibility, self._began = tx, rules, visibility, began
        self._graph = edges.StoredGraph(tx)
        self._facts: dict[str, DagFacts | None] = {}
        self._contexts: dict[str, DagContext | None] = {}
        self._declared: dict[str, frozenset[Edge]] = {}
        self._roots: set[str] = set()
        self._active_tasks = cache(partial(tasks.active, tx))
        self._chain = Chain(self._graph, self._context_of, visibility.now)

    def load(self, dag_ids: Collection[str]) -> list[DagFacts]:
        """The facts of DAGs that are to be evaluated."""
        self._load(dag_ids)
        loaded = [facts for dag_id in dag_ids if (facts := self._facts[dag_id])]
        for dag in (facts.mirrored.dag for facts in loaded):
            declared = frozenset(
                Edge(one, dag.dag_id, EdgeKind.DECLARED, "") for one in self._rule(dag).depends_on
            )
            if declared != {edge for edge in self._graph.into(dag.dag_id) if edge.kind is EdgeKind.DECLARED}:
                self._declared[dag.dag_id] = declared
                self._graph.declare(dag.dag_id, declared)
        self._load_upstream(facts.mirrored.dag for facts in loaded)
        return loaded

    def explain(self, context: DagContext) -> None:
        """A fault in here leaves the findings as they are, so that they are still sent."""
        try:
            blame(context, self._chain)
            withhold_usual_waits(context, self._chain, self._active_tasks)
            held_up.detect(context, self._chain)
            findings = context.evaluation.open_findings
            self._roots |= {finding.upstream.dag_id for finding in findings if finding.upstream}
            if any(map(may_hold_up_others, findings)) and self._graph.out_of([context.dag_id]):
                self._add_impact(context)
        except Exception:
            log.exception("Could not follow the dependencies of %s.", context.dag_id)
            context.keep(Kind.WILL_BE_LATE, ALONG_THE_CHAIN)

    def roots_due(self, besides: Collection[str]) -> list[str]:
        """A root's incident must open no later than its effects, or those would be sent."""
        roots, self._roots = self._roots.difference(besides), set()
        return edges.due_among(self._tx, roots, self._visibility.now)

    def links(self, facts: DagFacts) -> Links | None:
        dag_id = facts.mirrored.dag.dag_id
        has_links = dag_id in self._declared or self._graph.out_of([dag_id])
        return Links(self._declared.get(dag_id), _trouble(facts)) if has_links else None

    def _add_impact(self, context: DagContext) -> None:
        downstream = list(islice(descendants(self._graph, [context.dag_id]), MOST_DOWNSTREAM_LISTED))
        if len(downstream) > MOST_DOWNSTREAM_CHECKED:
            known = dags.load(self._tx, downstream)
            timed = {dag_id for dag_id, mirrored in known.items() if self._rule(mirrored.dag).has_deadline}
            downstream.sort(key=lambda dag_id: dag_id not in timed)
        self._load(checked := downstream[:MOST_DOWNSTREAM_CHECKED])
        add_impact(context, self._chain, checked, is_partial=len(checked) < len(downstream))

    def _load(self, dag_ids: Iterable[str]) -> None:
        if missing := [dag_id for dag_id in dag_ids if dag_id not in self._facts]:
            self._facts |= dict.fromkeys(missing)
            loaded = stored_facts.load(self._tx, missing, self._visibility.now, self._began)
            self._facts |= {facts.mirrored.dag.dag_id: facts for facts in loaded}
            self._graph.load(missing)

    def _load_upstream(self, evaluated: Iterable[Dag]) -> None:
        """What the forecasts will ask for, a level at a time and not a DAG at a time."""
        level = {dag.dag_id for dag in evaluated if self._rule(dag).has_deadline}
        while level := {e.upstream for one in level for e in self._graph.into(one)}.difference(self._facts):
            self._load(level)

    def _rule(self, dag: Dag) -> DagRule:
        return self._rules.for_dag(dag) or _UNWATCHED

    def _context_of(self, dag_id: str) -> DagContext | None:
        """A context of its own, apart from the DAG's evaluation. None if Airflow has not shown the DAG."""
        if dag_id not in self._contexts:
            self._load([dag_id])
            self._contexts[dag_id] = None
            if (facts := self._facts[dag_id]) and facts.listed_at:
                self._contexts[dag_id] = context_for(facts, self._rule(facts.mirrored.dag), self._visibility)
        return self._contexts[dag_id]


_UNWATCHED = DagRule()


def save_links(tx: Transaction, links: Mapping[str, Links]) -> None:
    declared = {dag_id: one.declared for dag_id, one in links.items() if one.declared is not None}
    found = (edge for of_dag in declared.values() for edge in of_dag)
    changed = {edge.downstream for edge in edges.replace(tx, EdgeKind.DECLARED, found, declared)}
    changed |= edges.put_troubles(tx, {dag_id: one.trouble for dag_id, one in links.items()})
    edges.wake_downstream(tx, changed)


def _trouble(facts: DagFacts) -> str:
    """Empty for a healthy DAG. A delay is not in it: the DAGs downstream wake themselves for that."""
    if not facts.mirrored.available:
        return "unavailable"
    runs = [one for one in facts.attempts if one.latest]
    last = max((one for one in runs if one.run.ended), key=lambda one: one.run.attempt, default=None)
    current = [one for one in runs if one is last or not one.run.finished]
    if not any(one.failed or one.run.state is RunState.FAILED or one.did_work is False for one in current):
        return ""
    return repr([(one.run.run_id, one.number, one.run.state.value, len(one.failed)) for one in current[:5]])
