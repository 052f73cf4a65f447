"""Names the root in each finding about a run that waits for another DAG."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

from sla_gate.detect.context import RECHECK, DagContext
from sla_gate.detect.upstream.awaited import Awaited, AwaitedGroup, all_of, is_scheduled
from sla_gate.detect.upstream.chain import Chain, is_at_fault
from sla_gate.detect.upstream.estimate import Estimate, RootDelay
from sla_gate.model import Finding, Key, Kind, RunState
from sla_gate.model.finding import TEARDOWN
from sla_gate.model.mirror import Attempt
from sla_gate.model.progress import Topic
from sla_gate.model.upstream import Trouble, Upstream

MOST_EXPLAINED = 3  # runs of one kind and subject
EDGES_LAST = timedelta(hours=1)  # for a DAG with a finding

_MAY_BE_EFFECTS = frozenset(
    {Kind.FAILED, Kind.MISSED, Kind.LATE, Kind.STALE, Kind.STUCK, Kind.SLOW, Kind.WILL_BE_LATE}
)
KIND_OF = {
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
    if not context.facts.mirrored.available:
        return
    findings = context.evaluation.findings
    # A backlog may have thousands of late runs. The older ones wait for what the newest do.
    counts, newer = Counter[Key](), dict[Key, Finding]()
    for index, finding in sorted(enumerate(findings), key=lambda item: item[1].weight, reverse=True):
        counts[finding.key] += 1
        if counts[finding.key] <= MOST_EXPLAINED or finding.kind is Kind.FAILED:
            findings[index] = newer[finding.key] = _still_caused(context, _explained(context, chain, finding))
        else:
            findings[index] = _like(newer[finding.key], finding)
    if any(finding.upstream for finding in context.evaluation.open_findings):
        context.wake(context.now + RECHECK)  # so that what it says of the root stays true


def _like(other: Finding | None, finding: Finding) -> Finding:
    """The finding with the other one's explanation, or with none."""
    if other is None:
        return replace(finding, caused_by=None, upstream=None, catching_up_until=None)
    return replace(
        finding, caused_by=other.caused_by, upstream=other.upstream, catching_up_until=other.catching_up_until
    )


def caused(finding: Finding, cause: RootDelay) -> Finding:
    key: Key = KIND_OF[cause.root.trouble], cause.root.dag_id, ""
    root = replace(cause.root, via=tuple(dag_id for dag_id in cause.root.via if dag_id != finding.dag_id))
    return replace(finding, caused_by=key, upstream=root, catching_up_until=cause.overdue_at)


def ask(context: DagContext, estimate: Estimate, *, may_wait: bool = True) -> None:
    """Makes the readings that the estimate lacks this DAG's own needs."""
    for need, is_urgent in estimate.needs:
        own = replace(need, dag_id="") if need.dag_id == context.dag_id else need
        context.needs[own] = (is_urgent and may_wait) or context.needs.get(own, False)


def _explained(context: DagContext, chain: Chain, finding: Finding) -> Finding:
    if finding.kind not in _MAY_BE_EFFECTS or finding.subject == TEARDOWN:
        return finding
    attempt = _attempt_of(context, finding)
    if attempt is None and not is_scheduled(context):
        _keep_edges_fresh(context, chain, finding)
    if finding.kind is Kind.FAILED and not (attempt and (attempt.failed or attempt.run.finished)):
        # It was cleared, or is too old to be looked at. It keeps its cause while the rerun has its time.
        return _catching_up(context, chain, finding, attempt)
    if attempt and (finding.kind is Kind.FAILED or attempt.run.state is RunState.FAILED):
        return _explained_failure(context, chain, _like(None, finding), attempt)
    if attempt.run.finished if attempt else finding.run_id:
        return finding
    if finding.kind is Kind.STUCK and attempt and attempt.run.state is RunState.RUNNING:
        return finding  # its tasks wait for a worker or a pool
    awaited = chain.held_up_by(context, attempt)
    if causes := _causes(context, chain, finding, awaited):
        if finding.is_deadline and _came_after(chain, causes[0].root, finding):
            known = context.problems.get(finding.problem_key)
            return _like(known.finding if known else None, finding)
        return caused(finding, causes[0])
    return _catching_up(context, chain, _with_absent_run(finding, awaited), attempt)


def _still_caused(context: DagContext, finding: Finding) -> Finding:
    """While the runs catch up after a trouble, that stays the cause, and not the DAG whose turn it is."""
    known = context.problems.get(finding.problem_key)
    if not (known and known.finding.caused_by) or finding.is_deadline or finding.kind is Kind.FAILED:
        return finding
    was_until = known.finding.catching_up_until
    until = finding.catching_up_until or (was_until and min(was_until, context.now))
    has_new_cause = finding.upstream and finding.upstream.trouble is not Trouble.RUNNING
    if has_new_cause or until is None or context.now >= until + context.rule.start_within:
        return finding
    return replace(finding, caused_by=known.finding.caused_by, catching_up_until=until)


def _catching_up(context: DagContext, chain: Chain, finding: Finding, attempt: Attempt | None) -> Finding:
    if attempt and finding.problem_key in context.problems and chain.graph.into(context.dag_id):
        own = chain.estimate(Awaited(context.dag_id, attempt.run.run_id))
        return replace(finding, catching_up_until=own.overdue_at(context.dag_id))
    return finding


def _came_after(chain: Chain, root: Upstream, deadline: Finding) -> bool:
    """Whether the root's run was due only after the deadline, and so cannot be why that was missed."""
    upstream = chain.context_of(root.dag_id)
    attempt = upstream.last_attempts.get(root.run_id or "") if upstream else None
    return (attempt.run.due if attempt else root.since) > deadline.since


def _with_absent_run(finding: Finding, awaited: AwaitedGroup) -> Finding:
    """Names a run that a sensor waits for and that does not exist, although its DAG is well."""
    for one in awaited.parts:
        if isinstance(one, Awaited) and one.logical_date and one.run_id is None:
            return replace(finding, upstream=Upstream(one.dag_id, Trouble.NO_SUCH_RUN, one.logical_date))
    return finding


def _explained_failure(context: DagContext, chain: Chain, finding: Finding, attempt: Attempt) -> Finding:
    waiter = chain.waiter(context)
    awaited = waiter.behind_failure(attempt)
    if causes := _causes(context, chain, finding, awaited):
        # A failed run does not catch up by itself.
        explained = replace(caused(finding, causes[0]), catching_up_until=None)
        return explained if is_at_fault(causes[0], context.now) else replace(explained, caused_by=None)
    # `depends_on` cannot show that the failure follows from the upstream's, so that is only named.
    declared = _causes(context, chain, finding, all_of(waiter.declared(attempt, attempt.run.due)))
    if declared and declared[0].root.trouble is Trouble.FAILED:
        return replace(finding, upstream=replace(declared[0].root, likely=True))
    return _with_absent_run(finding, awaited)


def _attempt_of(context: DagContext, finding: Finding) -> Attempt | None:
    """The run that the finding is about, or that will end it. None if that run does not exist yet."""
    if finding.run_id:
        return next((one for one in context.runs if one.run.run_id == finding.run_id), None)
    last = next((one for one in reversed(context.runs) if context.is_owed(one)), None)
    if last and finding.kind is Kind.STALE:
        return None if last.run.state is RunState.SUCCESS else last
    return last if last and finding.is_deadline and last.run.due >= finding.since else None


def _causes(context: DagContext, chain: Chain, finding: Finding, awaited: AwaitedGroup) -> list[RootDelay]:
    estimate = chain.estimate(awaited)
    # A missed deadline is sent whatever its cause, so it waits for no reading.
    ask(context, estimate, may_wait=not finding.is_deadline)
    causes = (_out_of_cycle(context, cause) for cause in estimate.causes if not cause.is_ahead)
    return [cause for cause in causes if cause.root.dag_id != context.dag_id]


def _out_of_cycle(context: DagContext, cause: RootDelay) -> RootDelay:
    """Blames the next DAG in a cycle that has stopped, which has no root. The oldest incident is sent."""
    root = cause.root
    if root.dag_id == context.dag_id and root.trouble is Trouble.IDLE and root.via:
        return replace(cause, root=Upstream(root.via[0], Trouble.IDLE, root.since))
    return cause


def _keep_edges_fresh(context: DagContext, chain: Chain, finding: Finding) -> None:
    """Asks for the edges again if they are old: only they show what should have started the DAG."""
    read_at = chain.graph.dependencies(context.dag_id).read_at
    if read_at and finding.problem_key not in context.problems and context.now - read_at >= EDGES_LAST:
        context.need(Topic.EDGES, urgent=not finding.is_deadline)
