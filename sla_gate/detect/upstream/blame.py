"""Names the root in each finding about a run that waits for another DAG."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from sla_gate.detect.context import RECHECK, DagContext
from sla_gate.detect.detectors.failed import TEARDOWN
from sla_gate.detect.upstream.awaited import Awaited, Group, all_of, is_scheduled
from sla_gate.detect.upstream.chain import Chain, is_at_fault
from sla_gate.detect.upstream.estimate import Estimate, RootDelay
from sla_gate.model import Finding, Key, Kind, RunState
from sla_gate.model.mirror import Attempt
from sla_gate.model.progress import Reading
from sla_gate.model.upstream import Trouble, Upstream

MOST_EXPLAINED = 3  # findings of one incident
EDGES_LAST = timedelta(hours=1)  # for a DAG with a finding

_MAY_BE_EFFECTS = frozenset(
    {Kind.FAILED, Kind.MISSED, Kind.LATE, Kind.STALE, Kind.STUCK, Kind.SLOW, Kind.WILL_BE_LATE}
)
_KIND_OF = {
    Trouble.FAILED: Kind.FAILED,
    Trouble.RETRYING: Kind.FAILED,
    Trouble.BROKEN: Kind.DAG_UNAVAILABLE,
    Trouble.PAUSED: Kind.DAG_UNAVAILABLE,
    Trouble.SKIPPED: Kind.EMPTY,
    Trouble.MISSING: Kind.MISSED,
    Trouble.RUNNING: Kind.SLOW,
    Trouble.IDLE: Kind.STALE,
}


def blame(context: DagContext, chain: Chain) -> None:
    evaluation = context.evaluation
    if context.facts.mirrored.available:
        evaluation.findings = _newest_explained(context, chain, evaluation.findings)
        evaluation.revisions = _newest_explained(context, chain, evaluation.revisions)
    if any(finding.upstream for finding in (*evaluation.findings, *evaluation.revisions)):
        context.wake(context.now + RECHECK)  # so that what it says of the root stays true


def caused(finding: Finding, cause: RootDelay) -> Finding:
    key: Key = _KIND_OF[cause.root.trouble], cause.root.dag_id, ""
    root = replace(cause.root, via=tuple(dag_id for dag_id in cause.root.via if dag_id != finding.dag_id))
    return replace(finding, caused_by=key, upstream=root, catching_up_until=cause.overdue_at)


def ask(context: DagContext, estimate: Estimate, *, may_wait: bool = True) -> None:
    """Makes the readings that the estimate lacks this DAG's own needs."""
    for need, is_urgent in estimate.needs:
        own = replace(need, dag_id="") if need.dag_id == context.dag_id else need
        context.needs[own] = (is_urgent and may_wait) or context.needs.get(own, False)


def _newest_explained(context: DagContext, chain: Chain, findings: Sequence[Finding]) -> list[Finding]:
    """A backlog may have thousands of late runs. They are one incident, which the newest describes."""
    explained, counts = list(findings), Counter[Key]()
    for index, finding in sorted(enumerate(findings), key=lambda item: item[1].weight, reverse=True):
        counts[finding.key] += 1
        if counts[finding.key] <= MOST_EXPLAINED:
            explained[index] = _explained(context, chain, finding)
    return explained


def _explained(context: DagContext, chain: Chain, finding: Finding) -> Finding:
    if finding.kind not in _MAY_BE_EFFECTS or finding.subject == TEARDOWN:
        return finding
    attempt = _attempt_of(context, finding)
    if attempt is None and not is_scheduled(context):
        _keep_edges_fresh(context, chain, finding)
    is_failure = finding.kind is Kind.FAILED or bool(attempt and attempt.run.state is RunState.FAILED)
    if is_failure and attempt:
        return _explained_failure(context, chain, finding, attempt)
    if attempt.run.finished if attempt else finding.run_id:
        return finding
    if finding.kind is Kind.STUCK and attempt and attempt.run.state is RunState.RUNNING:
        return finding  # its tasks wait for a worker or a pool
    if causes := _causes(context, chain, finding, chain.held_up_by(context, attempt)):
        return caused(finding, causes[0])
    if attempt and context.facts.has_incident and chain.graph.into(context.dag_id):
        own = chain.estimate(Awaited(context.dag_id, attempt.run.run_id))
        return replace(finding, catching_up_until=own.overdue_at(context.dag_id))
    return finding


def _explained_failure(context: DagContext, chain: Chain, finding: Finding, attempt: Attempt) -> Finding:
    waiter = chain.waiter(context)
    if causes := _causes(context, chain, finding, waiter.behind_failure(attempt)):
        # A failed run does not catch up by itself.
        explained = replace(caused(finding, causes[0]), catching_up_until=None)
        return explained if is_at_fault(causes[0], context.now) else replace(explained, caused_by=None)
    # `depends_on` cannot show that the failure follows from the upstream's, so that is only named.
    declared = _causes(context, chain, finding, all_of(waiter.declared(attempt, attempt.run.due)))
    if declared and declared[0].root.trouble is Trouble.FAILED:
        return replace(finding, upstream=replace(declared[0].root, likely=True))
    return finding


def _attempt_of(context: DagContext, finding: Finding) -> Attempt | None:
    """The run that the finding is about, or that will end it. None if that run does not exist yet."""
    if finding.run_id:
        return next((one for one in context.runs if one.run.run_id == finding.run_id), None)
    last = next((one for one in reversed(context.runs) if context.is_owed(one)), None)
    if last and finding.kind is Kind.STALE:
        return None if last.run.state is RunState.SUCCESS else last
    return last if last and finding.is_deadline and last.run.due >= finding.since else None


def _causes(context: DagContext, chain: Chain, finding: Finding, awaited: Group) -> list[RootDelay]:
    estimate = chain.estimate(awaited)
    # A missed deadline is sent whatever its cause, so it waits for no reading.
    ask(context, estimate, may_wait=not finding.is_deadline)
    causes = (_out_of_cycle(context, cause) for cause in estimate.causes if not cause.is_ahead)
    return [cause for cause in causes if cause.root.dag_id != context.dag_id]


def _out_of_cycle(context: DagContext, cause: RootDelay) -> RootDelay:
    """A cycle that has stopped has no root. Each DAG names the next, and the oldest incident is sent."""
    root = cause.root
    if root.dag_id == context.dag_id and root.trouble is Trouble.IDLE and root.via:
        return replace(cause, root=Upstream(root.via[0], Trouble.IDLE, root.since))
    return cause


def _keep_edges_fresh(context: DagContext, chain: Chain, finding: Finding) -> None:
    """Only edges show what should have started a DAG. A run's sensors show what it waits for without them."""
    read_at = chain.graph.dependencies(context.dag_id).read_at
    if read_at and not context.facts.has_incident and context.now - read_at >= EDGES_LAST:
        context.need(Reading.EDGES, urgent=not finding.is_deadline)
