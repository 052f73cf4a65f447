"""Which runs of other DAGs a run waits for. It looks one edge upstream, and evaluates nothing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from sla_gate.detect.context import DagContext
from sla_gate.detect.timetable import next_unserved
from sla_gate.detect.which_runs import failures_that_count
from sla_gate.model import RunState, RunType, Task
from sla_gate.model.dependencies import Condition, Edge, EdgeKind, Graph, RunWaits, Wait
from sla_gate.model.mirror import WAITING_STATES, Attempt
from sla_gate.model.progress import Need, Topic

READ_AGAIN_AFTER = timedelta(minutes=5)
RUNS_THAT_DISPROVE = 2
_NOT_STARTED = (None, *WAITING_STATES)


@dataclass(frozen=True)
class Awaited:
    dag_id: str
    run_id: str | None = None  # None for its next run
    task_ids: tuple[str, ...] = ()  # none for the whole run
    is_exact: bool = False  # no later run can take its place
    due: datetime | None = None  # of its next run, if not the one that Airflow announces
    as_of: datetime | None = None  # its tasks must be known as they were then, or later
    logical_date: datetime | None = field(default=None, compare=False)  # that a sensor names
    likely: bool = field(default=False, compare=False)
    is_ahead: bool = field(default=False, compare=False)  # the waiting has not begun yet


@dataclass(frozen=True)
class AwaitedGroup:
    needs_all: bool
    parts: tuple["AwaitedGroup | Awaited", ...] = ()


NOTHING = AwaitedGroup(needs_all=True)
OUTSIDE = Awaited("")  # something that no DAG delivers


def all_of(parts: Iterable[AwaitedGroup | Awaited]) -> AwaitedGroup:
    return AwaitedGroup(True, tuple(parts))


def any_of(parts: Iterable[AwaitedGroup | Awaited]) -> AwaitedGroup:
    return AwaitedGroup(False, tuple(parts))


def is_scheduled(context: DagContext) -> bool:
    return bool(context.dag.schedule)


@dataclass(frozen=True)
class Waiter:
    """One DAG, as the downstream end of its edges."""

    context: DagContext
    graph: Graph
    context_of: Callable[[str], DagContext | None]

    def edges(self, kind: EdgeKind) -> list[Edge]:
        dag_id = self.context.dag_id
        return [edge for edge in self.graph.into(dag_id) if edge.kind is kind and edge.upstream != dag_id]

    @property
    def is_started_by_a_dag(self) -> bool:
        starters = self.edges(EdgeKind.ASSET) or self.edges(EdgeKind.TRIGGER) or self.context.rule.depends_on
        return bool(starters) and not is_scheduled(self.context)

    def before_start(self, due: datetime | None) -> AwaitedGroup:
        """What the DAG's next run needs in order to start, and then to finish."""
        scheduled, due = is_scheduled(self.context), due or self.context.now
        sensors = (replace(self._presumed(e.upstream, None, due), is_ahead=True) for e in self._sensors)
        declared = (replace(one, is_ahead=scheduled) for one in self.declared(None, due))
        return all_of([*([] if scheduled else self._starters()), *sensors, *declared])

    def while_running(self, attempt: Attempt) -> AwaitedGroup:
        run = attempt.run
        if run.state is RunState.QUEUED:
            awaited = [self._presumed(edge.upstream, attempt, run.due) for edge in self._sensors]
            return all_of(replace(one, is_ahead=True) for one in (*awaited, *self.declared(attempt, run.due)))
        tasks = self.context.tasks(attempt)
        sensors = [task for task in tasks if task.is_sensor]
        has_passed = bool(attempt.tasks_at and sensors) and all(task.done for task in sensors)
        return all_of(
            [*self._waiting(attempt, tasks), *([] if has_passed else self.declared(attempt, run.due))]
        )

    def behind_failure(self, attempt: Attempt) -> AwaitedGroup:
        """Returns what a failed run was waiting for, if every task that failed was only waiting."""
        failed = failures_that_count(attempt.failed, self.context.rule)
        if not failed:  # `dagrun_timeout` skips the tasks that are under way
            failed = [t for t in self.context.tasks(attempt) if t.started and t.state == "skipped"]
        last = max((task.ended or attempt.run.attempt for task in failed), default=attempt.run.attempt)
        read = self._reading(attempt)
        if not (read and (read.read_at >= last or {t.task_id for t in failed} <= _task_ids(read))):
            read = None
            if failed and all(map(self._may_wait_for_a_dag, failed)):
                self.context.need(Topic.WAITS, attempt.run.run_id, urgent=True)
        parts: list[Awaited] = []
        for task in {task.task_id: task for task in failed}.values():
            awaited = self._of_task(attempt, task.task_id, read)
            if not awaited and task.is_sensor:
                awaited = self.declared(attempt, attempt.run.due)
            if not awaited:
                return NOTHING
            parts += [replace(one, as_of=min(last, self.context.now)) for one in awaited]
        return all_of(parts)

    def declared(self, attempt: Attempt | None, due: datetime) -> list[Awaited]:
        upstreams = (dag_id for dag_id in self.context.rule.depends_on if dag_id != self.context.dag_id)
        presumed = (self._presumed(dag_id, attempt, due, stand_ins=True) for dag_id in upstreams)
        return [replace(one, is_exact=False, likely=False) for one in presumed]

    @property
    def _sensors(self) -> list[Edge]:
        return self.edges(EdgeKind.SENSOR)

    def _may_wait_for_a_dag(self, task: Task) -> bool:
        edges = (*self._sensors, *self.graph.out_of([self.context.dag_id]))
        return task.waits_for_a_dag or any(
            edge.task_id == task.task_id and edge.kind in (EdgeKind.SENSOR, EdgeKind.TRIGGER)
            for edge in edges
        )

    def _reading(self, attempt: Attempt) -> RunWaits | None:
        read = self.graph.dependencies(self.context.dag_id).runs.get(attempt.run.run_id)
        return read if read and read.read_at >= min(attempt.run.attempt, self.context.now) else None

    def _waiting(self, attempt: Attempt, tasks: Sequence[Task]) -> list[Awaited]:
        context, read = self.context, self._reading(attempt)
        unfinished = {task.task_id for task in tasks if not task.done}
        done = {task.task_id for task in tasks} - unfinished
        # A sensor in reschedule mode is scheduled and queued again for each poke.
        started = {
            task.task_id for task in tasks if task.state not in _NOT_STARTED or (task.state and task.started)
        }
        candidates = {edge.task_id for edge in self._sensors} | _task_ids(read)
        candidates |= {task.task_id for task in tasks if not task.done and self._may_wait_for_a_dag(task)}
        if (candidates := candidates - done) and (not read or context.now - read.read_at >= READ_AGAIN_AFTER):
            context.need(Topic.WAITS, attempt.run.run_id, urgent=not read)
        if read and candidates - _task_ids(read):
            context.require_tasks(attempt, read.read_at)  # a sensor has passed, or has not started
        awaited: list[Awaited] = []
        for task_id in sorted(candidates):
            if task_id in _task_ids(read):
                awaited += self._of_task(attempt, task_id, read)
            elif attempt.tasks_at and task_id not in started:
                awaited += [replace(one, is_ahead=True) for one in self._of_task(attempt, task_id, None)]
            elif not read or (attempt.tasks_at and attempt.tasks_at > read.read_at):
                awaited += self._of_task(attempt, task_id, None)
        return awaited

    def _of_task(self, attempt: Attempt, task_id: str, read: RunWaits | None) -> list[Awaited]:
        if read:
            return [self._of_wait(attempt, wait, read) for wait in read.waits if wait.task_id == task_id]
        upstreams = (edge.upstream for edge in self._sensors if edge.task_id == task_id)
        return [self._presumed(upstream, attempt, attempt.run.due) for upstream in upstreams]

    def _of_wait(self, attempt: Attempt, wait: Wait, read: RunWaits) -> Awaited:
        upstream = self.context_of(wait.dag_id)
        created = (one.run.created for one in (upstream.runs if upstream else ()))
        if wait.is_known and not wait.run_id and any(at > read.read_at for at in created):
            self.context.need(Topic.WAITS, attempt.run.run_id, urgent=True)  # it may exist by now
        elif wait.is_known:
            return Awaited(
                wait.dag_id, wait.run_id, wait.task_ids, is_exact=True, logical_date=wait.logical_date
            )
        return replace(self._presumed(wait.dag_id, attempt, attempt.run.due), task_ids=wait.task_ids)

    def _presumed(
        self, dag_id: str, attempt: Attempt | None, due: datetime, *, stand_ins: bool = False
    ) -> Awaited:
        """The last upstream run that is due no later than this one, unless an earlier run has used it."""
        upstream = self.context_of(dag_id)
        if upstream and self._judge_unneeded(upstream):
            return OUTSIDE
        if upstream is None or ((coming := next_unserved(upstream)) and coming <= due):
            return Awaited(dag_id, likely=True)
        earlier = (one.run for one in self._owed if one != attempt and one.run.due < due)
        used_until = max((run.ended for run in earlier if run.ended), default=None)
        runs = [
            one.run
            for one in _delivering(upstream)
            if (stand_ins or upstream.is_owed(one))
            and not (used_until and one.run.ended and one.run.ended <= used_until)
        ]
        run = max((run for run in runs if run.due <= due), key=lambda run: run.covers, default=None)
        if stand_ins or run is None:
            run = max(runs, key=lambda run: run.covers, default=None)
        read = self.graph.dependencies(self.context.dag_id).runs.values()
        task_ids = {
            id_ for one in read for wait in one.waits if wait.dag_id == dag_id for id_ in wait.task_ids
        }
        return Awaited(dag_id, run.run_id if run else None, tuple(sorted(task_ids)), True, likely=True)

    @cached_property
    def _owed(self) -> list[Attempt]:
        return [one for one in self.context.runs if self.context.is_owed(one)]

    def _judge_unneeded(self, upstream: DagContext) -> bool:
        """Whether the DAG has gone on working since a paused or removed upstream last ran."""
        if upstream.facts.mirrored.available:
            return False
        if not (upstream.runs or upstream.require_past()):
            self.context.needs[Need(Topic.PAST, dag_id=upstream.dag_id)] = False
        last = max((one.run.ended or one.run.attempt for one in upstream.runs), default=None)
        return (
            sum(last is None or one.run.attempt > last for one in self.context.good_runs)
            >= RUNS_THAT_DISPROVE
        )

    def _starters(self) -> list[AwaitedGroup]:
        """Returns what can start the DAG: an update of its assets, or any task that triggers it."""
        if self.context.dag.asset:  # any of its producers may update it
            return [any_of(map(self._next_delivery, self.edges(EdgeKind.ASSET)))]
        starters: list[AwaitedGroup | Awaited] = [*map(self._next_delivery, self.edges(EdgeKind.TRIGGER))]
        known = self.graph.dependencies(self.context.dag_id)
        if known.read_at is None:
            self.context.need(Topic.EDGES, urgent=True)
        if (condition := known.condition) and self.context.dag.on_assets:
            keeps = condition.can_be_partly_met
            starters.append(
                self._of_condition(condition, self._queued() if keeps else frozenset(), keeps=keeps)
            )
        return [any_of(starters)] if starters else []

    def _queued(self) -> frozenset[str]:
        """Returns the assets whose updates Airflow has queued for the DAG.

        It asks for them before a producer is blamed, since an update made by hand shows in no run.
        """
        context, known = self.context, self.graph.dependencies(self.context.dag_id)
        read_at = known.queued_at
        is_current = read_at is not None and read_at >= (self._last_start or read_at)
        producers = filter(None, (self.context_of(edge.upstream) for edge in self.edges(EdgeKind.ASSET)))
        is_due = not (read_at and is_current) or context.now - read_at >= READ_AGAIN_AFTER
        if is_due and any(map(_looks_broken, producers)):
            context.need(Topic.QUEUED_ASSETS, urgent=not is_current)
        return known.queued if is_current else frozenset()

    def _of_condition(self, part: Condition | str, queued: frozenset[str], *, keeps: bool) -> AwaitedGroup:
        if isinstance(part, Condition):
            return AwaitedGroup(
                part.needs_all, tuple(self._of_condition(p, queued, keeps=keeps) for p in part.parts)
            )
        if part in queued:
            return NOTHING
        producers = (edge for edge in self.edges(EdgeKind.ASSET) if edge.asset == part)
        return any_of(self._next_delivery(edge, keeps=keeps) for edge in producers)

    @cached_property
    def _last_start(self) -> datetime | None:
        return max((one.run.queued or one.run.due for one in self._owed), default=None)

    def _next_delivery(self, edge: Edge, *, keeps: bool = False) -> Awaited:
        """The upstream run that is to start the DAG. With `keeps`, Airflow remembers an earlier update."""
        upstream, since = self.context_of(edge.upstream), self._last_start
        if upstream is None or self._judge_unneeded(upstream):
            return OUTSIDE

        def is_unused(one: Attempt) -> bool:
            if since is None or one.run.attempt > since:
                return True
            if one.run.state is RunState.SUCCESS or (one.run.ended or self.context.now) <= since:
                return False
            tasks = (task for task in upstream.tasks(one) if task.task_id == edge.task_id)
            return bool(one.failed) and not any(task.state == "success" for task in tasks)

        runs = [one.run for one in _delivering(upstream) if is_unused(one)]
        kept = [run for run in runs if run.state is RunState.SUCCESS] if keeps and since else []
        run = max(kept or runs, key=lambda run: run.attempt, default=None)
        return Awaited(edge.upstream, run.run_id if run else None, (edge.task_id,))


def _looks_broken(context: DagContext) -> bool:
    has_failed = any(one.failed or one.run.state is RunState.FAILED for one in context.runs[-1:])
    return has_failed or not context.facts.mirrored.available


def _task_ids(read: RunWaits | None) -> set[str]:
    return {wait.task_id for wait in read.waits} if read else set()


def _delivering(upstream: DagContext) -> list[Attempt]:
    """Returns the runs that can be waited for: no backfill, and no manual run that failed."""
    return [
        one
        for one in upstream.runs
        if one.run.run_type is not RunType.BACKFILL
        and (upstream.is_owed(one) or one.run.state is not RunState.FAILED)
    ]
