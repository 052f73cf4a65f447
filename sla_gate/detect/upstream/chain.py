"""Follows what runs wait for, from DAG to DAG, up to the roots."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from sla_gate.detect.context import DagContext
from sla_gate.detect.describe import MOST_TASKS, task_ids
from sla_gate.detect.tasks import dooms_run, have_succeeded
from sla_gate.detect.timetable import next_unserved
from sla_gate.detect.upstream.awaited import Awaited, AwaitedGroup, Waiter, is_scheduled
from sla_gate.detect.upstream.estimate import (
    NEVER,
    Estimate,
    RootDelay,
    Span,
    combined,
    estimate_span,
    next_by_rhythm,
    work_began,
)
from sla_gate.detect.which_runs import failures_that_count
from sla_gate.model import RunState, Task
from sla_gate.model.dependencies import Graph
from sla_gate.model.mirror import Attempt
from sla_gate.model.upstream import Trouble, Upstream

MOST_VIA = 10
OVERDUE_FACTOR = 2  # of the usual duration
_DEPTH_AT_ONCE = 25  # well within Python's limit on recursion
_DEFAULT_OWNER = "airflow"


class _TooDeepError(Exception):
    def __init__(self, path: Sequence[Awaited]) -> None:
        self.path = path


class Chain:
    """The state of all chains at one moment. Each run is worked out once, however many wait for it."""

    def __init__(self, graph: Graph, context_of: Callable[[str], DagContext | None], now: datetime) -> None:
        self.graph, self.context_of, self._now = graph, context_of, now
        self._known: dict[Awaited, Estimate] = {}
        self._path: list[Awaited] = []
        self._open: set[Awaited] = set()

    def waiter(self, context: DagContext) -> Waiter:
        return Waiter(context, self.graph, self.context_of)

    def estimate(self, awaited: AwaitedGroup | Awaited) -> Estimate:
        """Estimates when the awaited runs deliver. A long chain is done in stretches, from its far end."""
        suspended: list[Awaited] = []
        while True:
            self._path, self._open = [], set(suspended[:-1])
            try:
                if not suspended:
                    return self._of(awaited)
                self._of_run(suspended[-1])
                suspended.pop()
            except _TooDeepError as error:
                suspended[-1:] = error.path

    def held_up_by(self, context: DagContext, attempt: Attempt | None) -> AwaitedGroup:
        """What an unfinished run waits for, or with None the next one."""
        waiter = self.waiter(context)
        running = [one for one in context.unfinished if one.run.state is RunState.RUNNING]
        most = context.dag.max_active_runs
        if attempt not in running and most and len(running) >= most:
            attempt = running[0]  # it holds the slot
        return waiter.while_running(attempt) if attempt else waiter.before_start(next_unserved(context))

    def _of(self, awaited: AwaitedGroup | Awaited) -> Estimate:
        if isinstance(awaited, AwaitedGroup):
            return combined(
                [self._of(part) for part in awaited.parts], self._now, needs_all=awaited.needs_all
            )
        estimate = self._of_run(awaited)
        return replace(estimate, causes=tuple(_seen_through(awaited, cause) for cause in estimate.causes))

    def _of_run(self, awaited: Awaited) -> Estimate:
        if known := self._known.get(awaited):
            return known
        if awaited in self._open or (context := self.context_of(awaited.dag_id)) is None:
            return Estimate(self._now, is_expected=False)
        if len(self._path) >= _DEPTH_AT_ONCE:
            raise _TooDeepError([*self._path, awaited])
        self._path.append(awaited)
        self._open.add(awaited)
        estimate = self._work_out(context, awaited)
        self._open.remove(self._path.pop())
        needs = (
            (replace(need, dag_id=need.dag_id or context.dag_id), urgent)
            for need, urgent in context.needs.items()
        )
        self._known[awaited] = estimate.needing(needs)
        return self._known[awaited]

    def _work_out(self, context: DagContext, awaited: Awaited) -> Estimate:
        attempt = next((one for one in context.runs if one.run.run_id == awaited.run_id), None)
        if attempt is None:
            return self._not_created(context, awaited)
        run, failed = attempt.run, failures_that_count(attempt.failed, context.rule)
        tasks = _require_awaited_tasks(context, attempt, awaited, failed)
        if have_succeeded(tasks, run):
            return Estimate(max(task.ended or run.attempt for task in tasks), is_done=True)
        if _judge_failed(context, attempt, tasks, failed):
            since = run.ended or (failed[0].ended if failed else None) or run.attempt
            return self._ended(context, awaited, attempt, _root(context, Trouble.FAILED, since, failed))
        if tasks and all(task.state == "skipped" for task in tasks):
            since = run.ended or run.attempt
            return self._ended(context, awaited, attempt, _root(context, Trouble.SKIPPED, since, tasks))
        return Estimate(run.ended, is_done=True) if run.ended else self._under_way(context, awaited, attempt)

    def _ended(self, context: DagContext, awaited: Awaited, attempt: Attempt, root: Upstream) -> Estimate:
        """Estimates for a run that will not deliver, though a later one may."""
        waiter = self.waiter(context)
        span, finish = estimate_span(waiter, awaited.task_ids), NEVER
        if not awaited.is_exact:
            later = self._of_run(Awaited(context.dag_id, task_ids=awaited.task_ids))
            finish = later.finish if later.is_expected else NEVER
        waits = Estimate(self._now)
        if root.trouble is Trouble.FAILED:
            waits = self._of(waiter.behind_failure(attempt)).then(self._now, span)
        causes = [replace(cause, finish=finish) for cause in waits.causes if is_at_fault(cause, self._now)]
        own = RootDelay(replace(root, run_id=attempt.run.run_id), finish, span.usual)
        return Estimate(finish, tuple(causes) or (own,), needs=waits.needs)

    def _under_way(self, context: DagContext, awaited: Awaited, attempt: Attempt) -> Estimate:
        waiter, run = self.waiter(context), attempt.run
        span = estimate_span(waiter, awaited.task_ids)
        if unavailable := _unavailable(context, span, run.run_id):
            return unavailable
        waits = self._of(self.held_up_by(context, attempt))
        estimate = waits.then(self._now, span)
        if any(not cause.is_ahead for cause in waits.causes):
            return estimate
        began = work_began(waiter, attempt) if run.started else run.queued or run.due
        began = max(began, waits.finish) if waits.is_done else began
        finish = max(self._now, began + span.quick) if waits.is_done and run.started else estimate.finish
        earlier = [one.run for one in context.facts.attempts if one.run.ended and context.is_owed(one)]
        last = max(earlier, key=lambda one: one.ended or one.due, default=None)
        trouble = Trouble.RETRYING if last and last.state is RunState.FAILED else Trouble.RUNNING
        root = replace(_root(context, trouble, run.attempt), run_id=run.run_id)
        # A delay that lies ahead of it, at a sensor that has not started, is not its own.
        alone = self._now + span.quick if any(one.finish >= finish for one in estimate.causes) else finish
        own = RootDelay(root, alone, timedelta(), began + OVERDUE_FACTOR * (span.usual or timedelta()))
        steady_until = finish if waits.is_done and run.started else min(estimate.steady_until, finish)
        return Estimate(finish, (own, *estimate.causes), False, steady_until, waits.needs)

    def _not_created(self, context: DagContext, awaited: Awaited) -> Estimate:
        waiter, now = self.waiter(context), self._now
        span = estimate_span(waiter, awaited.task_ids)
        if unavailable := _unavailable(context, span):
            return unavailable
        due = awaited.due or next_unserved(context)
        group = waiter.before_start(due) if awaited.due else self.held_up_by(context, None)
        waits = self._of(group)
        if due is None and not waiter.is_started_by_a_dag:
            due = next_by_rhythm(context)
        is_expected = bool(due) or (waiter.is_started_by_a_dag and waits.is_expected)
        estimate = replace(waits.then(max(now, due or now), span), is_expected=is_expected)
        if any(not cause.is_ahead for cause in waits.causes):
            return estimate
        if due and now >= due + context.rule.start_within:
            root, estimate = _root(context, Trouble.MISSING, due), replace(estimate, is_expected=False)
        elif not is_scheduled(context):
            last_due = context.runs[-1].run.due if context.runs else context.watched_since
            root = _root(context, Trouble.IDLE, last_due)
        else:
            return estimate
        return replace(estimate, causes=(RootDelay(root, estimate.finish, span.usual), *estimate.causes))


def is_at_fault(cause: RootDelay, now: datetime) -> bool:
    """Whether the root is to blame for a failure downstream. One that runs as usual is not."""
    is_usual = cause.root.trouble is Trouble.RUNNING and now < (cause.overdue_at or now)
    return not (cause.is_ahead or is_usual)


def _require_awaited_tasks(
    context: DagContext, attempt: Attempt, awaited: Awaited, failed: Sequence[Task]
) -> list[Task]:
    """Returns the awaited tasks that are known, and asks for them where the run's state leaves a doubt."""
    run = attempt.run
    if (awaited.task_ids and (run.finished or failed)) or run.state is RunState.FAILED:
        last_failure = max((task.ended or run.attempt for task in failed), default=None)
        context.require_tasks(attempt, last_failure, urgent=run.state is not RunState.SUCCESS)
    if awaited.as_of and not run.finished:  # a sensor may see a task fail before the watch does
        context.require_tasks(attempt, awaited.as_of)
    tasks = [task for task in context.tasks(attempt) if _is_among(task, awaited.task_ids)]
    is_outdated = run.finished and not attempt.tasks_at  # they were last seen while it ran
    return [task for task in tasks if task.failed] if is_outdated else tasks


def _judge_failed(
    context: DagContext, attempt: Attempt, tasks: Sequence[Task], failed: Sequence[Task]
) -> bool:
    if attempt.run.state is RunState.FAILED or any(t.state in ("failed", "upstream_failed") for t in tasks):
        return True
    if attempt.run.finished or not failed or any(task.state for task in tasks):
        return False
    graph = context.require_graph(attempt)
    return graph is not None and dooms_run(graph, task_ids(failed))


def _is_among(task: Task, names: Sequence[str]) -> bool:
    """A name that ends in a dot is a task group."""
    return any(
        task.task_id.startswith(name) if name.endswith(".") else task.task_id == name for name in names
    )


def _unavailable(context: DagContext, span: Span, run_id: str | None = None) -> Estimate | None:
    mirrored = context.facts.mirrored
    if mirrored.available:
        return None
    is_paused = context.dag.paused and context.dag.active and not context.dag.broken
    since = mirrored.unavailable_since or context.now
    root = replace(_root(context, Trouble.PAUSED if is_paused else Trouble.BROKEN, since), run_id=run_id)
    return Estimate(NEVER, (RootDelay(root, NEVER, span.usual),))


def owners_of(context: DagContext) -> tuple[str, ...]:
    return tuple(owner for owner in context.dag.owners if owner != _DEFAULT_OWNER)


def _root(context: DagContext, trouble: Trouble, since: datetime, tasks: Sequence[Task] = ()) -> Upstream:
    named = task_ids(tasks)[:MOST_TASKS]
    return Upstream(context.dag_id, trouble, since, task_ids=named, owners=owners_of(context))


def _seen_through(awaited: Awaited, cause: RootDelay) -> RootDelay:
    root = cause.root
    via = root.via if root.dag_id == awaited.dag_id else (awaited.dag_id, *root.via)[:MOST_VIA]
    root = replace(root, via=via, likely=root.likely or awaited.likely)
    return replace(cause, root=root, is_ahead=cause.is_ahead or awaited.is_ahead)
