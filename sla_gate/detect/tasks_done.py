"""Whether some tasks of a run are done."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from fnmatch import fnmatchcase

from sla_gate.model import Run, RunState, Task

_WITH_THE_RUN = timedelta(seconds=5)  # Airflow ends the tasks and the run a moment apart


def matching(tasks: Sequence[Task], pattern: str) -> list[Task]:
    return [task for task in tasks if fnmatchcase(task.task_id, pattern)]


def was_cut_off(task: Task, run: Run) -> bool:
    """When a run times out or is marked failed, Airflow skips its unfinished tasks."""
    if task.state != "skipped" or run.state is not RunState.FAILED:
        return False
    return task.ended is None or task.ended >= (run.ended or task.ended) - _WITH_THE_RUN


def is_done(task: Task, run: Run) -> bool:
    return task.done and not was_cut_off(task, run)


def not_done_by(tasks: Sequence[Task], run: Run, moment: datetime) -> list[Task]:
    return [task for task in tasks if not is_done(task, run) or (task.ended and task.ended > moment)]


def have_succeeded(tasks: Sequence[Task], run: Run) -> bool:
    """All are done, and not all were skipped."""
    return all(is_done(task, run) for task in tasks) and any(task.state == "success" for task in tasks)
