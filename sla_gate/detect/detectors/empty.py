"""`empty`: a green run in which no task succeeded, or which left out a task that it always runs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import dropwhile, islice

from sla_gate.detect.context import DagContext
from sla_gate.detect.describe import MOST_TASKS, occurrence, run_facts
from sla_gate.detect.evaluation import RUNS_WITH_TASKS
from sla_gate.detect.rhythm import DAY, on_like_days
from sla_gate.detect.which_runs import Work, before
from sla_gate.detect.work import ended_far_sooner, judge_work
from sla_gate.humanize import join_names
from sla_gate.model import Detail, Fact, Finding, Kind, Run, RunState, RunType, Task
from sla_gate.model.mirror import Attempt

OFTEN = 3  # so many empty runs between good ones make that usual
LIKE_DAYS = 2
SAME_TIME_WITHIN = timedelta(hours=1)
RUNS_NEEDED = 7  # a task is usual once it has succeeded in so many runs, and so on every day of a week


@dataclass(frozen=True)
class RunEmpty(Detail, tag="run_empty"):
    run: Run
    task_count: int
    left_out: tuple[str, ...] = ()  # usual tasks; none if no task succeeded at all
    left_out_count: int = 0

    def summary(self, finding: Finding) -> str:
        if self.left_out:
            names = join_names(self.left_out, count=self.left_out_count)
            tasks = "task" if self.left_out_count == 1 else "tasks"
            what = f"it left out {tasks} {names}, which it usually runs"
        else:
            what = "none of its tasks succeeded" if self.task_count else "it had no tasks"
        return f"{self.run.dag_id} shows success in Airflow, but {what}."

    def facts(self, finding: Finding) -> Iterator[Fact]:
        yield from run_facts(self.run)


def detect(context: DagContext) -> None:
    for attempt in context.changed:
        if attempt.latest and attempt.run.state is RunState.SUCCESS and context.is_owed(attempt):
            work = judge_work(context, attempt)
            if work is Work.EMPTY and _judge_often_empty(context, attempt) is False:
                _find_unless_usual(context, attempt, [])
            elif work is Work.DONE and (left_out := _judge_left_out(context, attempt)):
                _find_unless_usual(context, attempt, left_out)


def empty_run(run: Run, task_count: int, now: datetime, left_out: Sequence[str] = ()) -> Finding:
    return Finding(
        Kind.EMPTY,
        Kind.EMPTY.severity,
        RunEmpty(run, task_count, tuple(left_out[:MOST_TASKS]), len(left_out)),
        since=run.ended or now,
        dag_id=run.dag_id,
        run_id=run.run_id,
        task_ids=tuple(left_out),
        occurrence=occurrence(run),
        due=run.due,
        covers=run.covers,
    )


def _find_unless_usual(context: DagContext, attempt: Attempt, left_out: Sequence[str]) -> None:
    """Reports the run, unless the runs at this time of earlier days did no more."""
    if (tasks := _require_tasks_of_like_days(context, attempt)) is None:
        return
    if tasks:
        usual = {task.task_id for task in tasks if task.state == "success"}
        if not usual or (left_out and usual.isdisjoint(left_out)):
            return
        left_out = [task_id for task_id in left_out if task_id in usual]
    context.find(empty_run(attempt.run, len(context.facts.tasks(attempt.run.run_id)), context.now, left_out))


def _judge_often_empty(context: DagContext, attempt: Attempt) -> bool | None:
    """Judges whether empty runs were usual before the current streak. None while that is not known."""
    green = [
        one
        for one in context.runs
        if one.run.state is RunState.SUCCESS and one.run.run_type is not RunType.BACKFILL and not one.failed
    ]
    earlier = before(attempt.run, sorted(green, key=lambda one: one.run.ended or one.run.due))
    if not _require_earlier_tasks(context, attempt, earlier):
        return None
    were_empty = [judge_work(context, one) is Work.EMPTY for one in reversed(earlier)]
    return sum(were_empty if all(were_empty) else dropwhile(bool, were_empty)) >= OFTEN


def _judge_left_out(context: DagContext, attempt: Attempt) -> list[str] | None:
    """Returns the usual tasks that the run left out. None while that is not known."""
    if attempt.tasks_at is None:
        return []
    tasks = context.tasks(attempt)
    succeeded = {task.task_id for task in tasks if task.state == "success"}
    skipped = {task.task_id for task in tasks if task.state in ("skipped", "removed")} - succeeded
    may_have_dropped = ended_far_sooner(context, attempt)
    earlier = before(attempt.run, context.good_runs)
    if not (skipped or may_have_dropped):
        return []
    if not _require_earlier_tasks(context, attempt, earlier):
        return None
    ran = [
        {task.task_id for task in context.tasks(one) if task.state == "success"}
        for one in reversed(earlier[-RUNS_WITH_TASKS:])
        if one.tasks_at and one.latest
    ]
    absent = set().union(*ran) - {task.task_id for task in tasks} if may_have_dropped else set()
    left_out = [task_id for task_id in sorted(skipped | absent) if _is_usual(task_id, [r for r in ran if r])]
    if (graph := context.require_graph(attempt) if left_out else {}) is None:
        context.hold(attempt)
        return None
    return [task_id for task_id in left_out if task_id in graph]


def _require_tasks_of_like_days(context: DagContext, attempt: Attempt) -> list[Task] | None:
    """Returns the tasks of the runs at this time of earlier days. None while those are not known.

    The recent runs of a frequent DAG may all lie within office hours. If they cover a whole day, no earlier
    day is needed.
    """
    recent = before(attempt.run, context.good_runs)[-RUNS_WITH_TASKS:]
    if recent and attempt.run.due - recent[0].run.due >= DAY:
        return []
    like_days = islice(on_like_days(attempt.run.due, context.rule.zone), LIKE_DAYS)
    # Before its first weekend has been seen, the day before is the best that is known.
    like = _green_at(context, like_days) or _green_at(context, [attempt.run.due - DAY])
    if [one for one in like if not context.require_tasks(one)]:
        context.hold(attempt)
        return None
    return [task for one in like for task in context.tasks(one)]


def _green_at(context: DagContext, moments: Iterable[datetime]) -> list[Attempt]:
    return [
        one
        for then in moments
        if (one := context.facts.green_from(then)) and one.latest and one.run.due < then + SAME_TIME_WITHIN
    ]


def _is_usual(task_id: str, newest_first: Sequence[set[str]]) -> bool:
    """Whether the task ran in every run up to a short streak without it. A long streak is the new usual."""
    before_streak = list(dropwhile(lambda ran: task_id not in ran, newest_first))
    streak = len(newest_first) - len(before_streak)
    return streak < RUNS_NEEDED <= len(before_streak) and all(task_id in ran for ran in before_streak)


def _require_earlier_tasks(context: DagContext, attempt: Attempt, earlier: Sequence[Attempt]) -> bool:
    known = context.require_past(urgent=True) and (
        all(one.tasks_at or not one.latest for one in earlier[-RUNS_WITH_TASKS:])
        or context.require_past_tasks(urgent=True)
    )
    if not known:
        context.hold(attempt)
    return known
