"""The time that a learnt limit does not count: what a run lost in a queue, or behind another DAG."""

from datetime import timedelta
from statistics import median_high

from sla_gate.detect.auto_sla import LONGEST_QUEUE
from sla_gate.detect.context import RECHECK, DagContext
from sla_gate.detect.which_runs import before
from sla_gate.model.airflow import DEFAULT_POOL
from sla_gate.model.mirror import WAITING_STATES, Attempt

RUNS_COMPARED = 3
_WAITING = *WAITING_STATES, "up_for_retry"


def judge_time_waited(context: DagContext, attempt: Attempt, limit: timedelta) -> timedelta | None:
    """Returns what is to be added to the limit. None while the tasks that would show it are read."""
    run, moved_at = attempt.run, context.visibility.backlog_moved_at
    has_queued = bool(moved_at and moved_at >= run.attempt) or any(
        task.pool != DEFAULT_POOL for task in context.tasks(attempt)
    )
    if not (attempt.latest and (has_queued or context.facts.sensors)):
        return timedelta()
    if (waited := _judge_unusual_wait(context, attempt)) is None:
        return None
    if has_queued:
        waited += min(_time_in_queue(context, attempt), LONGEST_QUEUE)
    over_at = run.attempt + limit + waited
    is_over = (run.ended or context.now) >= over_at
    return (
        None
        if is_over and not context.require_tasks(attempt, max(over_at, context.now - RECHECK))
        else waited
    )


def _judge_unusual_wait(context: DagContext, attempt: Attempt) -> timedelta | None:
    """Returns how much longer than the runs before it the run waited for other DAGs."""
    if not (waited := _time_behind_dags(context, attempt)):
        return timedelta()
    earlier = [one for one in before(attempt.run, context.good_runs) if one.latest][-RUNS_COMPARED:]
    if not earlier:
        return timedelta()
    if [one for one in earlier if not context.require_tasks(one)]:
        return None
    return max(waited - median_high(_time_behind_dags(context, one) for one in earlier), timedelta())


def _time_behind_dags(context: DagContext, attempt: Attempt) -> timedelta:
    """Returns the time up to the last pass of a sensor on another DAG, from the last work before that."""
    sensors = context.facts.sensors
    ends = [(task.ended, task) for task in context.tasks(attempt) if task.ended and task.done]
    passed = max((end for end, task in ends if task.task_id in sensors), default=None)
    if passed is None:
        return timedelta()
    worked = (end for end, task in ends if end <= passed and task.task_id not in sensors)
    return passed - max(worked, default=attempt.run.attempt)


def _time_in_queue(context: DagContext, attempt: Attempt) -> timedelta:
    """Returns how long none of its tasks was under way, up to when they were read."""
    if attempt.tasks_at is None:
        return timedelta()
    tasks, waited, busy_until = context.facts.tasks(attempt.run.run_id), timedelta(), attempt.run.attempt
    for task in sorted(tasks, key=lambda task: task.started or context.now):
        if task.started is None:
            continue
        # Each poke overwrites a sensor's start. Of a retried task, only the last try's times are known.
        if not task.is_sensor:
            began = max(task.started, task.queued or task.started) if task.tries > 1 else task.started
            waited += max(began - busy_until, timedelta())
            busy_until = max(busy_until, began)
        is_under_way = not task.finished and task.state not in (*_WAITING, None)
        busy_until = max(busy_until, attempt.tasks_at if is_under_way else task.ended or task.started)
    if any(task.state in _WAITING for task in tasks):
        waited += max(attempt.tasks_at - busy_until, timedelta())
    return waited
