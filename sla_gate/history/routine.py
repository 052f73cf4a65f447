"""Finds the runs that no detector can say anything about, so that a replay need not evaluate each one."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import islice, pairwise

from sla_gate.detect import auto_sla
from sla_gate.detect.context import DagContext
from sla_gate.detect.work import shortest_trusted
from sla_gate.model import Kind, RunState, RunType
from sla_gate.model.mirror import Attempt

# A stretch is at most this share of the known runs, so what is learnt from them can move only so far.
MOST_SHARE = 0.1
# A run that starts so many times its DAG's longest duration ahead of a deadline needs no forecast.
FAR_AHEAD = 3


def routine_until(context: DagContext, upcoming: Iterable[Attempt]) -> datetime | None:
    """Returns when the routine runs ahead end: those that come on time, singly, and take their usual time."""
    rule, last_due = context.rule, context.facts.mirrored.last_due
    took = [duration for one in context.good_runs if (duration := one.run.duration)]
    is_plain = context.dag.schedule and not (rule.schedule or rule.tasks or context.unfinished)
    if not (is_plain and last_due and len(took) >= 2 * auto_sla.RUNS_NEEDED):
        return None
    count = int(len(took) * MOST_SHARE)
    # The strictest that the detectors' limits can become while `count` runs replace the oldest.
    shortest = shortest_trusted(sorted(took)[len(took) // 2 + count])
    staying = (duration.total_seconds() for duration in took[count + 1 :])
    longest = auto_sla.least_auto_sla(staying) if rule.sla == "auto" else rule.sla
    room = max(took) * FAR_AHEAD if rule.severity_of(Kind.WILL_BE_LATE) else timedelta()
    deadline = min((one.calendar.after(context.now) for one in rule.deadlines), default=None)
    last_end, until = context.good_runs[-1].run.ended or context.now, None
    step = (context.facts.mirrored.expected or last_due) - last_due
    for attempt, following in islice(pairwise(upcoming), count):
        run = attempt.run
        if not (run.started and run.ended and _is_plain_success(attempt) and last_due < run.due):
            break
        needed = max(run.ended, run.started + room)
        if (
            min(following.run.due, following.run.created) <= run.ended
            or run.ended - run.started < shortest
            or (longest and run.ended - run.started >= longest)
            or run.started - run.due >= rule.start_within
            or (rule.finish_within and needed - run.due >= rule.finish_within)
            or (rule.fresh_within and run.ended - last_end >= rule.fresh_within)
            or (deadline and (needed >= deadline or run.due - last_due != step))
        ):
            break
        last_due, last_end, until = run.due, run.ended, run.ended
    return until


def _is_plain_success(attempt: Attempt) -> bool:
    run = attempt.run
    is_first = attempt.number == 1 and run.run_type is RunType.SCHEDULED
    did_work = not attempt.skipped if attempt.did_work is None else attempt.did_work
    return is_first and run.state is RunState.SUCCESS and not attempt.failed and did_work
