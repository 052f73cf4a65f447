"""What Airflow would have shown of a run or its tasks at an earlier moment."""

from dataclasses import replace
from datetime import datetime

from sla_gate.model import Run, RunState, Task
from sla_gate.model.mirror import Attempt


def moments_of(attempt: Attempt) -> list[datetime]:
    """When the attempt looked different than just before."""
    run = attempt.run
    return list(filter(None, (run.started, run.ended, *(task.ended for task in attempt.failed))))


def attempt_at(attempt: Attempt, moment: datetime) -> Attempt:
    run = attempt.run
    if run.ended and run.ended <= moment:
        return attempt
    if run.started and run.started <= moment:
        then = replace(run, state=RunState.RUNNING, ended=None)
    else:
        then = replace(run, state=RunState.QUEUED, started=None, ended=None)
    failed = tuple(task for task in attempt.failed if task_at(task, run, moment).failed)
    return Attempt(then, attempt.number, attempt.latest, failed=failed)


def task_at(task: Task, run: Run, moment: datetime) -> Task:
    if (ended := task.ended or run.ended) and ended <= moment:
        return task
    if task.started and task.started <= moment:
        return replace(task, state="running", ended=None, waiting_since=None)
    return replace(task, state=None, started=None, ended=None, waiting_since=None)
