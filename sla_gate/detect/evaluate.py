"""Evaluates one DAG: facts, rule and time go in, and findings come out. It changes nothing."""

from dataclasses import replace

from sla_gate.config import DagRule
from sla_gate.detect.context import RETRY, DagContext
from sla_gate.detect.detectors import (
    bad_tags,
    dag_unavailable,
    deadline,
    empty,
    failed,
    late,
    missed,
    slow,
    stale,
    stuck,
    task_limits,
    will_be_late,
)
from sla_gate.detect.evaluation import Evaluation, Visibility
from sla_gate.detect.facts import DagFacts
from sla_gate.detect.recoveries import offer_recoveries
from sla_gate.detect.run_results import record_results
from sla_gate.model import Kind
from sla_gate.model.progress import Reading

DETECTORS = (
    bad_tags,
    dag_unavailable,
    failed,
    empty,
    missed,
    deadline,
    late,
    stale,
    stuck,
    slow,
    task_limits,
    will_be_late,
)
# These last for as long as they are found. The other kinds wait for a run that recovers.
CONDITIONS = frozenset({Kind.DAG_UNAVAILABLE, Kind.MISSED, Kind.STALE, Kind.STUCK, Kind.WATCH_DEGRADED})


def context_for(facts: DagFacts, rule: DagRule, visibility: Visibility) -> DagContext:
    dag = facts.mirrored.dag
    state = replace(
        facts.state,
        dormant=facts.state.dormant and dag.paused,
        was_available=facts.state.was_available or facts.mirrored.available,
    )
    return DagContext(facts, rule, visibility, state, Evaluation(dag.dag_id, rule, dag=dag))


def evaluate_dag(facts: DagFacts, rule: DagRule, visibility: Visibility) -> DagContext:
    context = context_for(facts, rule, visibility)
    for detector in DETECTORS:
        detector.detect(context)
    offer_recoveries(context)
    record_results(context)
    _settle_conditions(context)
    return context


def _settle_conditions(context: DagContext) -> None:
    """A condition that is no longer found has ended only if all that would show it has been read."""
    lacks_past = any(need.reading is Reading.PAST for need in context.needs)
    if context.visibility.degraded and context.facts.has_incident:
        context.wake(context.now + RETRY)
    elif not context.facts.has_incident or (context.sees_runs() and not lacks_past):
        context.evaluation.settled |= CONDITIONS if context.visibility.polled else set()
