"""`stuck`: a run or a task waits in a queue that is not moving."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from sla_gate.detect.blocked_reason import Reason, estimate_end_of_wait, obstacle, why_not_started
from sla_gate.detect.context import RECHECK, DagContext
from sla_gate.detect.describe import named
from sla_gate.detect.task_list import Holdup, TaskList
from sla_gate.humanize import format_duration, plural
from sla_gate.model import Detail, Fact, Finding, Kind, Pool, RunState, RunType, Task
from sla_gate.model.mirror import Attempt


@dataclass(frozen=True)
class RunsQueued(Detail, tag="runs_queued"):
    count: int
    queued_since: datetime
    reason: Reason

    def summary(self, finding: Finding) -> str:
        which = "a run has" if self.count == 1 else f"{self.count:,} runs are waiting, and the first has"
        waited = format_duration(finding.now - self.queued_since)
        return f"{finding.dag_id} is stuck: {which} been queued for {waited}."

    def facts(self, finding: Finding) -> Iterator[Fact]:
        yield Fact("Run", finding.run_id or "")
        yield Fact("Why", str(self.reason), is_cause=True)


@dataclass(frozen=True)
class TasksWaiting(Detail, tag="tasks_waiting"):
    waiting: TaskList  # the longest first
    waiting_since: datetime
    reason: Reason | None
    pool: Pool | None
    pool_exists: bool

    def summary(self, finding: Finding) -> str:
        tasks, count = self.waiting.tasks, self.waiting.count
        return (
            f"{finding.dag_id} is stuck: {named(tasks, count)} {'has' if count == 1 else 'have'} been "
            f"{tasks[0].state or 'waiting'} for {format_duration(finding.now - self.waiting_since)}."
        )

    def facts(self, finding: Finding) -> Iterator[Fact]:
        yield Fact("Run", finding.run_id or "")
        yield Fact("Why", str(self.reason or self._why()), is_cause=True)

    def _why(self) -> str:
        task = self.waiting.tasks[0]
        if task.state == "queued":
            return "It was handed to the executor, and no worker has taken it."
        if self.pool and self.pool.full:
            return f"Its pool {self.pool.name} is full, with {plural(self.pool.slots, 'slot')}."
        if not self.pool_exists:
            return f"Its pool {task.pool} does not exist."
        return "Airflow shows no reason. A concurrency limit or a full executor may be holding it."


def detect(context: DagContext) -> None:
    if context.is_left_paused:
        return
    unfinished = [one for one in context.unfinished if one.run.run_type is not RunType.BACKFILL]
    running = (one for one in unfinished if one.run.state is RunState.RUNNING)
    # One incident stands for the DAG, and a stuck task is the likelier cause of a queue of runs.
    if not any(_detect_waiting_tasks(context, attempt) for attempt in running):
        _detect_queued_runs(context, [one for one in unfinished if one.run.state is RunState.QUEUED])


def _detect_queued_runs(context: DagContext, queued: list[Attempt]) -> None:
    if not queued:
        return
    waiting_since, run_id = min(
        (max(one.run.queued or one.run.due, one.run.due), one.run.run_id) for one in queued
    )
    movements = [moment for one in context.runs for moment in (one.run.started, one.run.ended) if moment]
    start = max([waiting_since, *movements, *filter(None, [context.facts.mirrored.available_since])])
    since = start + context.rule.start_within
    if context.wait_until(since) and context.wait_until(
        since := max(since, estimate_end_of_wait(context) or since)
    ):
        detail = RunsQueued(len(queued), waiting_since, why_not_started(context))
        context.find_absence(
            Finding(Kind.STUCK, Kind.STUCK.severity, detail, since, context.dag_id, run_id=run_id)
        )


def _detect_waiting_tasks(context: DagContext, attempt: Attempt) -> bool:
    """Reports the run's stuck tasks, and returns true if it has some, or may have."""
    limit, tasks = context.rule.start_within, context.tasks(attempt)
    overdue = sorted(
        (task for task in tasks if task.waiting_since and context.wait_until(task.waiting_since + limit)),
        key=lambda task: task.waiting_since or context.now,
    )
    lately = context.now - limit
    # Within a run, the scheduler refills a pool as the run's own tasks leave it.
    busy = {t.pool for t in tasks if t.state == "running" or (t.finished and t.ended and t.ended > lately)}
    stuck = [task for task in overdue if not _is_in_line(context, task, busy)]
    if overdue:
        context.wake(context.now + RECHECK)
        context.keep_tasks_fresh(attempt, RECHECK if stuck else limit)
    if not stuck:
        return False
    first, pools = stuck[0], context.visibility.pools
    waiting_since = first.waiting_since or context.now
    holdup = Holdup(stuck)
    detail = TasksWaiting(
        holdup.listed,
        waiting_since,
        obstacle(context),
        pools.get(first.pool),
        first.pool in pools or not pools,
    )
    finding = Finding(
        Kind.STUCK,
        Kind.STUCK.severity,
        detail,
        waiting_since + limit,
        context.dag_id,
        run_id=attempt.run.run_id,
    )
    is_current = context.require_tasks(attempt, max(finding.since, context.now - RECHECK))
    context.find_absence(holdup.named_in(finding), confirmed=is_current)
    return True


def _is_in_line(context: DagContext, task: Task, busy: set[str]) -> bool:
    """Whether the queue that it waits in is moving.

    Tasks that start without waiting prove nothing of the executor's queue: they may have other workers.
    """
    if context.dag.paused:
        return False
    visibility, lately = context.visibility, context.now - context.rule.start_within
    pool = visibility.pools.get(task.pool)
    pool_moves = visibility.pool_starts.get(task.pool, lately) > lately
    backlog_moves = (visibility.backlog_moved_at or lately) > lately
    if task.state == "queued":
        has_just_got_a_slot = task.queued is not None and task.queued > context.now - RECHECK
        return backlog_moves or (
            pool_moves and (task.pool in busy or (has_just_got_a_slot and _is_full(pool)))
        )
    if task.pool in busy:
        return True
    if pool and pool.full:
        return pool_moves
    return backlog_moves and (pool is not None or not visibility.pools)


def _is_full(pool: Pool | None) -> bool:
    return pool is not None and pool.full
