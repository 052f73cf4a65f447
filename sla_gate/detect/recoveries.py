"""What may end a DAG's incidents: a run for the same or later data, whose tasks show that it did its work."""

from collections.abc import Iterable
from dataclasses import replace

from sla_gate.detect.context import DagContext
from sla_gate.detect.detectors.failed import MANUAL
from sla_gate.detect.evaluation import Recovery
from sla_gate.detect.limits import clock_start
from sla_gate.detect.run_findings import good_run
from sla_gate.detect.timetable import next_unserved
from sla_gate.detect.which_runs import Work, failures_that_count
from sla_gate.detect.work import work_of
from sla_gate.model import Finding, Kind, RunState
from sla_gate.model.mirror import Attempt


def offer_recoveries(context: DagContext) -> None:
    if not (context.facts.has_incident or context.evaluation.findings):
        return
    green = [one for one in context.runs if one.run.state is RunState.SUCCESS and not context.is_gated(one)]
    deleted = [one for one in context.facts.attempts if one.deleted]
    if not (green or deleted) or not context.sees_runs():
        return
    # A rerun for an old date ends an incident about that date, which the run for the latest data cannot.
    by_data = _first_working(
        context, sorted(green, key=lambda one: (one.run.covers, one.run.ended), reverse=True)
    )
    by_time = _first_working(
        context, sorted(green, key=lambda one: (one.run.ended, one.run.covers), reverse=True)
    )
    for attempt in filter(None, dict.fromkeys((by_data, by_time))):
        context.evaluation.recoveries += _recoveries(context, attempt)
    for attempt in deleted:
        summary = f"{context.dag_id}: run {attempt.run.run_id} was deleted before it ended."
        kinds = frozenset({Kind.SLOW, Kind.WILL_BE_LATE})
        context.evaluation.recoveries.append(
            Recovery(kinds, attempt.run.covers, context.now, summary, run_id=attempt.run.run_id)
        )


def _first_working(context: DagContext, candidates: Iterable[Attempt]) -> Attempt | None:
    for attempt in candidates:
        # A run that can end nothing is not worth a request.
        if not context.facts.has_incident and not any(
            _may_end(attempt, f) for f in context.evaluation.findings
        ):
            return None
        work = work_of(context, attempt, prove=True)
        if work in (Work.DONE, Work.UNKNOWN):
            return attempt if work is Work.DONE else None
    return None


def _may_end(attempt: Attempt, finding: Finding) -> bool:
    run = attempt.run
    return finding.covers is not None and run.covers >= finding.covers


def _recoveries(context: DagContext, attempt: Attempt) -> list[Recovery]:
    recovery = good_run(attempt.run)
    if _is_catching_up(context, attempt):
        recovery = replace(recovery, kinds=recovery.kinds - {Kind.LATE})
    if not failures_that_count(attempt.failed, context.rule):
        return [recovery]
    # Only its teardown failed. That warning stays.
    failures = (
        replace(recovery, kinds=frozenset({Kind.FAILED}), subject=subject) for subject in ("", MANUAL)
    )
    return [replace(recovery, kinds=recovery.kinds - {Kind.FAILED}), *failures]


def _is_catching_up(context: DagContext, attempt: Attempt) -> bool:
    """Each run of a catch-up is late and then succeeds; that is one incident, not thousands."""
    run, limit, start = attempt.run, context.rule.finish_within, clock_start(context, attempt)
    if not (limit and start and context.dag.schedule and run.ended and run.ended > start + limit):
        return False
    following = next_unserved(context)
    behind = following is None or following + limit <= context.now
    return behind and not context.reached(run.ended + context.rule.start_within)
