"""Withholds what shows only that a DAG waits its turn, behind a DAG that is within its learnt limit."""

from collections.abc import Callable, Iterable
from datetime import datetime

from sla_gate.detect.auto_sla import LONGEST_QUEUE, RUNS_NEEDED
from sla_gate.detect.context import DagContext
from sla_gate.detect.detectors.slow import learnt_limit
from sla_gate.detect.detectors.stale import NotStarted
from sla_gate.detect.detectors.stuck import TasksWaiting
from sla_gate.detect.limits import learnt_sla
from sla_gate.detect.upstream.blame import KIND_OF
from sla_gate.detect.upstream.chain import Chain
from sla_gate.model import Finding, Kind, Pool, Task
from sla_gate.model.progress import Need, Topic

ActiveTasks = Callable[[], Iterable[Task]]  # those of all DAGs


def withhold_usual_waits(context: DagContext, chain: Chain, active: ActiveTasks) -> None:
    """Call it after `blame`. What is open already stays so."""

    def is_usual(finding: Finding) -> bool:
        match finding.detail:
            case TasksWaiting(pool=Pool(full=True) as pool, reason=None):
                return _is_held_as_usual(context, chain, pool, active)
            case NotStarted(last_run=last):
                return not _was_passed_over(context, chain, last) and _is_on_its_way(context, chain, finding)
        return bool(learnt_limit(context, finding)) and _is_on_its_way(context, chain, finding)

    findings = context.evaluation.findings
    findings[:] = [one for one in findings if one.problem_key in context.problems or not is_usual(one)]


def _was_passed_over(context: DagContext, chain: Chain, last_run: datetime) -> bool:
    """Whether a DAG that should start this one has done its work since, to no effect."""
    lately = context.now - context.rule.start_within
    return any(
        one.run.attempt > last_run and one.run.ended and one.run.ended < lately
        for edge in chain.graph.into(context.dag_id)
        if (upstream := chain.context_of(edge.upstream))
        for one in upstream.good_runs
    )


def _is_on_its_way(context: DagContext, chain: Chain, finding: Finding) -> bool:
    """Whether what it waits for has just come, or comes from a DAG that would be reported if late."""
    attempt = context.last_attempts.get(finding.run_id or "")
    if (attempt and attempt.run.finished) or context.now >= finding.since + LONGEST_QUEUE:
        return False
    if finding.upstream is None:
        awaited = chain.estimate(chain.held_up_by(context, attempt))
        return awaited.is_done and context.now < awaited.finish + context.rule.start_within
    if (kind := KIND_OF.get(finding.upstream.trouble)) not in (Kind.SLOW, Kind.STALE):
        return False
    # A root that nothing starts may have a later limit than the DAGs behind it, or none.
    if kind is Kind.STALE and context.now >= finding.since + context.rule.start_within:
        return False
    root = chain.context_of(finding.upstream.dag_id)
    return bool(
        root
        and root.rule.sla == "auto"
        and root.rule.severity_of(kind)
        and len(root.good_runs) >= RUNS_NEEDED
        and all(problem.ending for problem in root.problems.values())
    )


def _is_held_as_usual(context: DagContext, chain: Chain, pool: Pool, active: ActiveTasks) -> bool:
    """Whether a slot of the full pool is held by a task that may well take that long."""
    holders = (task for task in active() if task.pool == pool.name and task.state == "running")
    return any(
        task.started and _is_within_limit(context, holder, task.started)
        for task in holders
        if (holder := chain.context_of(task.dag_id))
    )


def _is_within_limit(context: DagContext, holder: DagContext, started: datetime) -> bool:
    """True while the holder's past is read."""
    if not holder.require_past():
        context.needs[Need(Topic.PAST, dag_id=holder.dag_id)] = True
        return True
    return len(holder.good_runs) >= RUNS_NEEDED and context.now < started + learnt_sla(holder)
