"""`slow`: a run has been running for longer than its `sla`."""

from sla_gate.detect.context import DagContext
from sla_gate.detect.limits import sla_of
from sla_gate.detect.run_findings import slow_run
from sla_gate.detect.task_list import holdup_of_run
from sla_gate.detect.which_runs import Work
from sla_gate.detect.work import work_of
from sla_gate.model.mirror import Attempt


def detect(context: DagContext) -> None:
    if context.rule.sla is None:
        return
    for attempt in () if context.is_left_paused else context.unfinished:
        run, sla = attempt.run, sla_of(context, attempt.run)
        if sla and run.started and not context.is_gated(attempt) and context.reached(run.started + sla):
            holdup = holdup_of_run(context, attempt, run.started + sla)
            if finding := slow_run(run, sla, context.now, holdup.listed):
                context.find_absence(holdup.named_in(finding))
    for attempt in context.unevaluated:
        _finished(context, attempt)
    if (last := context.latest_result) and not last.evaluated and context.rule.sla != "auto":
        _finished(context, last)


def _finished(context: DagContext, attempt: Attempt) -> None:
    sla = sla_of(context, attempt.run)
    if finding := sla and slow_run(attempt.run, sla, context.now):
        (context.find if work_of(context, attempt) is Work.DONE else context.revise)(finding)
