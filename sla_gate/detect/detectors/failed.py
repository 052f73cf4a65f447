"""`failed`: a run failed, or one of its tasks used up its retries."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from sla_gate.detect.context import RECHECK, DagContext
from sla_gate.detect.limits import sla_of
from sla_gate.detect.run_findings import failed_run
from sla_gate.detect.task_graph import dooms_run
from sla_gate.detect.which_runs import Work, failures_that_count, is_teardown
from sla_gate.detect.work import work_of
from sla_gate.model import Finding, RunState, RunType, Severity, Task
from sla_gate.model.mirror import Attempt

# These are incidents of their own, so that they never absorb the failure of an owed run.
MANUAL = "manual run"
TEARDOWN = "teardown"
# A failure is found again for this long after its evaluation, in case the rules have changed since.
FOUND_AGAIN_FOR = timedelta(days=2)


def detect(context: DagContext) -> None:
    for attempt in context.unfinished:
        if not context.is_gated(attempt) and (failed := failures_that_count(attempt.failed, context.rule)):
            _while_running(context, attempt, failed)
    for attempt in context.unevaluated:
        _finished(context, attempt)
    if (last := context.latest_result) and _looks_failed(context, last):
        _from_before(context, last)


def _looks_failed(context: DagContext, attempt: Attempt) -> bool:
    return attempt.run.state is RunState.FAILED or bool(failures_that_count(attempt.failed, context.rule))


def _while_running(context: DagContext, attempt: Attempt, failed: Sequence[Task]) -> None:
    """A failure that the run may survive gets the grace, so that one message can say how the run ended."""
    graph = context.graph(attempt)
    doomed = graph is not None and dooms_run(graph, (task.task_id for task in failed))
    finding = _finding(context, attempt, failed, doomed=doomed)
    if finding and (doomed or context.reached(finding.since + context.visibility.grace)):
        context.find(finding)
        context.keep_tasks_fresh(attempt, 5 * RECHECK)


def _finished(context: DagContext, attempt: Attempt, anew: str = "") -> None:
    if not _looks_failed(context, attempt):
        return
    failed = failures_that_count(attempt.failed, context.rule)
    # The list of all failed tasks goes by timestamps, which may be off. Only a first alert cannot wait.
    if not failed and not context.has_tasks(attempt) and attempt.evaluated:
        return
    if work_of(context, attempt) is not Work.UNKNOWN and (finding := _finding(context, attempt, failed)):
        context.find(replace(finding, dedup_key=f"{finding.dedup_key}{anew}"))


def _from_before(context: DagContext, last: Attempt) -> None:
    # Its incident was ended when the DAG stopped being watched, so it is news again.
    is_news_again = context.state.rewatched and context.is_past(last)
    anew = f" watched again {context.watched_since.timestamp()}" if is_news_again else ""
    if not last.evaluated:
        if context.has_past():
            context.has_tasks(last)
            _finished(context, last, anew)
    elif context.now - max(last.run.ended or context.now, context.watched_since) < FOUND_AGAIN_FOR:
        _finished(context, last, anew)


def _finding(
    context: DagContext, attempt: Attempt, failed: Sequence[Task], *, doomed: bool = False
) -> Finding | None:
    run, needed = attempt.run, context.rule.after_failures
    in_a_row = _in_a_row(context, attempt) if needed > 1 else None
    if in_a_row and in_a_row < needed:
        return None
    sla = sla_of(context, run) if run.finished and context.rule.sla != "auto" else None
    finding = failed_run(run, failed, sla, context.now, doomed=doomed, in_a_row=in_a_row)
    if run.run_type is RunType.MANUAL and not context.is_owed(attempt):
        return replace(finding, severity=Severity.WARNING, subject=MANUAL, covers=min(run.covers, run.due))
    graph = context.facts.graph or {}
    if finding.severity is Severity.WARNING and failed and all(is_teardown(graph, t.task_id) for t in failed):
        return replace(finding, subject=TEARDOWN)
    return finding


def _in_a_row(context: DagContext, attempt: Attempt) -> int:
    context.has_past()
    until, working = (
        attempt.run.ended or context.now,
        {(one.run.run_id, one.number) for one in context.working},
    )
    earlier = [
        one
        for one in context.facts.attempts
        if one is not attempt and one.run.ended and one.run.ended <= until
    ]
    count = 1
    for other in sorted(earlier, key=lambda one: one.run.ended or until, reverse=True):
        if (other.run.run_id, other.number) in working:
            break
        count += context.is_owed(other) == context.is_owed(attempt)
    return count
