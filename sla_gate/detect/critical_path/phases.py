"""What a task was doing between two of its times, as far as Airflow's record shows it."""

from collections.abc import Sequence
from datetime import datetime

from sla_gate.detect.critical_path.times import CLOCK_SKEW
from sla_gate.humanize import join_names
from sla_gate.model import Run, Task
from sla_gate.model.airflow import DEFAULT_POOL
from sla_gate.model.critical_path import Phase

RETRIED = Phase.RETRYING, ""
TRIES_LOST = Phase.RETRYING, "retrying or queued"
CLEARED = Phase.FAILED, "failed until it was cleared"
START_LOST = Phase.UNKNOWN, "waiting or queued; clearing the run has overwritten its first start"

_DEFERRED = {"deferred": "waiting while deferred", "awaiting_input": "waiting for a person's answer"}


def of_try(task: Task) -> tuple[Phase, str]:
    """Names the time from a try's start to its end. One that was queued after its start had been deferred."""
    was_deferred = task.started and task.queued and task.queued > task.started + CLOCK_SKEW
    detail = _DEFERRED.get("deferred" if was_deferred else task.state or "")
    return (Phase.WAITING, detail) if detail else (Phase.RUNNING, "")


def after_try(earlier: Task, next_start: datetime, run: Run, task: Task) -> tuple[Phase, str]:
    """Names the time from an earlier try's start to the next one's.

    Airflow does not mark a clear. But a retry needs a try left, and leaves the run's start as it was.
    """
    if task.failed and earlier.started == task.started:
        return Phase.FAILED, "which failed"
    if earlier.state == "success":
        return Phase.FAILED, "done once and then cleared"
    run_began_anew = (earlier.ended or next_start) < run.attempt <= next_start + CLOCK_SKEW
    return CLEARED if run_began_anew or earlier.tries >= earlier.max_tries else RETRIED


def queued_for(task: Task, ready: datetime, start: datetime) -> str:
    """Says what a ready task waited for. Airflow hands it to a worker once its pool has a slot."""
    has_pool, queued = task.pool != DEFAULT_POOL, task.queued
    slot = f"the pool {task.pool}" if has_pool else "a free slot"
    if task.state == "scheduled":
        return f"waiting for {slot}"
    if queued is None or not ready - CLOCK_SKEW <= queued <= start:
        return f"waiting for {slot} or a worker"
    if queued - ready > start - queued:
        return f"waiting for {slot}"
    return f"waiting for a worker in {slot}" if has_pool else "waiting for a worker"


def sensing(dag_ids: Sequence[str]) -> str:
    return f"waiting for {join_names(dag_ids, most=2) or 'what it senses'}"
