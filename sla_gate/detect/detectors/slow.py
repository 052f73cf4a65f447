"""`slow`: a run has been running for longer than its `sla`."""

from datetime import timedelta

from sla_gate.detect.auto_sla import LEAST_MARGIN, SLOW_IN_A_ROW, far_over
from sla_gate.detect.context import DagContext
from sla_gate.detect.describe import occurrence
from sla_gate.detect.limits import require_sla, runs_often
from sla_gate.detect.run_findings import RunSlow, slow_run
from sla_gate.detect.task_list import trace_run_holdup
from sla_gate.detect.time_waited import judge_time_waited
from sla_gate.detect.which_runs import Work
from sla_gate.detect.work import judge_work
from sla_gate.model import Finding, Kind, Run, RunType
from sla_gate.model.mirror import Attempt
from sla_gate.model.problem import Ending, ProblemState


def detect(context: DagContext) -> None:
    if context.rule.sla is None:
        return
    for attempt in () if context.is_left_paused else context.unfinished:
        if not context.leave_to_gate(attempt) and (sla := _judge_sla(context, attempt)):
            holdup = trace_run_holdup(context, attempt, attempt.run.attempt + sla)
            if finding := slow_run(attempt.run, sla, context.now, holdup.listed):
                context.find_absence(holdup.named_in(finding))
    for attempt in context.changed:
        _finished(context, attempt)
    if (last := context.latest_result) and not last.evaluated and context.rule.sla != "auto":
        _finished(context, last)


def judge_over_sla(context: DagContext, run: Run) -> bool:
    sla = _require_sla(context, run)
    return bool(sla and slow_run(run, sla, context.now))


def learnt_limit(context: DagContext, finding: Finding) -> timedelta | None:
    """Returns the limit that the finding's run is over, if that is a learnt one."""
    if context.rule.sla == "auto" and isinstance(finding.detail, RunSlow) and not finding.notify_now:
        return finding.detail.sla
    return None


def is_in_a_streak(context: DagContext) -> bool:
    """Whether a slow run's own end proves nothing, since the next one is under way or about to be."""
    return context.rule.sla == "auto" and runs_often(context)


def in_time_after_all(context: DagContext, finding: Finding, own: Attempt) -> Ending | None:
    """Ends a slowness if the run ended in time while Airflow was unreadable, or its SLA was raised."""
    run = own.run
    if not isinstance(finding.detail, RunSlow) or finding.notify_now or finding.occurrence != occurrence(run):
        return None
    sla = finding.detail.sla if context.rule.sla == "auto" else require_sla(context, run)
    if sla and slow_run(run, sla, context.now):
        return None
    summary = f"{run.dag_id}: run {run.run_id} {'ended' if run.finished else 'is'} within its SLA after all."
    return Ending(ProblemState.REPAIRED, summary, is_final=run.finished)


def _finished(context: DagContext, attempt: Attempt) -> None:
    sla = _judge_sla(context, attempt)
    finding = sla and slow_run(attempt.run, sla, context.now)
    # A run that did not do its work is reported as that, unless it was found slow before.
    if finding and (judge_work(context, attempt) is Work.DONE or finding.problem_key in context.problems):
        context.find(finding)


def _require_sla(context: DagContext, run: Run) -> timedelta | None:
    """Returns the run's SLA. A learnt one that was broken holds until the runs are within it again."""
    broken = _broken_limits(context) if run.run_type is not RunType.BACKFILL else {}
    return broken.get(occurrence(run)) or min(broken.values(), default=None) or require_sla(context, run)


def _broken_limits(context: DagContext) -> dict[str | None, timedelta]:
    """Returns the learnt limits of the open problems, by their occurrence."""
    found = context.open_findings(Kind.SLOW) if context.rule.sla == "auto" else ()
    return {one.occurrence: limit for one in found if (limit := learnt_limit(context, one))}


def _judge_sla(context: DagContext, attempt: Attempt) -> timedelta | None:
    """Returns the SLA if the run is to be reported as over it. A learnt one makes allowances."""
    run, sla = attempt.run, _require_sla(context, attempt.run)
    if not (sla and run.started):
        return None
    broken = _broken_limits(context)
    if context.rule.sla != "auto" or occurrence(run) in broken:
        return sla if _wait_until_run_for(context, run, sla) else None
    if run.ended and run.ended <= run.started + LEAST_MARGIN:
        return None
    if broken or not runs_often(context):
        return sla if _wait_until_worked_for(context, attempt, sla) else None
    if _wait_until_worked_for(context, attempt, far_over(sla)):
        return sla
    # A streak is judged by its first run's limit, which the slow runs after it have not raised.
    streak = [one for one in context.runs if context.is_owed(one) and one.run.due <= run.due][-SLOW_IN_A_ROW:]
    if (
        len(streak) < SLOW_IN_A_ROW
        or attempt not in streak
        or not (sla := require_sla(context, streak[0].run))
    ):
        return None
    is_long = all(_wait_until_run_for(context, one.run, sla) for one in streak)
    return (
        sla if is_long and all(_wait_until_worked_for(context, one, sla, attempt) for one in streak) else None
    )


def _wait_until_run_for(context: DagContext, run: Run, length: timedelta) -> bool:
    if run.started is None:
        return False
    return run.ended > run.started + length if run.ended else context.wait_until(run.started + length)


def _wait_until_worked_for(
    context: DagContext, attempt: Attempt, length: timedelta, judged: Attempt | None = None
) -> bool:
    """Returns true once it has run that long, besides its waits, which it asks for."""
    if not _wait_until_run_for(context, attempt.run, length):
        return False
    if (waited := judge_time_waited(context, attempt, length)) is None:
        context.hold(judged or attempt)
        return False
    return _wait_until_run_for(context, attempt.run, length + waited)
