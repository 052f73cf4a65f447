"""Which run of another DAG started a run or kept its task waiting, and the usual lag between the two."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median
from typing import Protocol

from sla_gate.detect.critical_path.times import (
    CLOCK_SKEW,
    DUE,
    RUN_END,
    RUNS_NEEDED,
    Mark,
    Point,
    RunTimes,
    Usual,
)
from sla_gate.detect.tasks import parents_in
from sla_gate.model import Run, RunState, RunType, Task, TaskGraph
from sla_gate.model.dependencies import Edge, EdgeKind, Wait

RUNS_SEARCHED = 3  # of an upstream DAG, for the one that started a run
TRIGGER_LAG = timedelta(minutes=1)  # Airflow 2 shows when a triggered run started, not when it was created


class RunSource(Protocol):
    """What is known of Airflow. Each answer is empty where nothing is."""

    def runs(self, dag_id: str, until: datetime) -> Sequence[Run]:
        """The DAG's last runs that were due by then."""

    def run(self, dag_id: str, run_id: str) -> Run | None: ...

    def tasks(self, run: Run) -> Sequence[Task]:
        """All of the run's tasks, or none."""

    def good_runs(self, run: Run) -> Sequence[tuple[Run, Sequence[Task]]]:
        """The runs to compare it with, and their tasks."""

    def graph(self, run: Run) -> TaskGraph: ...

    def tries(self, task: Task) -> Sequence[Task] | None:
        """Every try, the latest included. None if they could not be asked for."""

    def starters(self, run: Run) -> Sequence[Edge]:
        """The edges by which another DAG may have started it."""

    def waits(self, run: Run, task: Task) -> Sequence[Wait]:
        """What a sensor or a trigger task waits for in other DAGs."""


@dataclass(frozen=True)
class Position:
    times: RunTimes
    mark: Mark

    @property
    def time(self) -> datetime:
        return self.times.at(self.mark) or self.times.due

    @property
    def name(self) -> str:
        return ".".join(filter(None, [self.times.run.dag_id, self.mark.task_id]))


class LinkedRuns:
    """Reads each run once, and completes those that have not ended by `now`."""

    def __init__(self, source: RunSource, now: datetime) -> None:
        self._source, self._now = source, now
        self._times: dict[Run, RunTimes] = {}
        self._usual: dict[Run, Usual] = {}

    def times(self, run: Run) -> RunTimes:
        if run not in self._times:
            graph = self._source.graph(run)
            times = self._times[run] = RunTimes(run, self._source.tasks(run), graph, parents_in(graph))
            if run.state is not RunState.SUCCESS:
                times.complete(
                    self.usual(times), self._now, lambda task_id: self._awaited_end(times, task_id)
                )
        return self._times[run]

    def usual(self, times: RunTimes) -> Usual:
        if times.run not in self._usual:
            history = self._source.good_runs(times.run)
            self._usual[times.run] = Usual([RunTimes(*past, times.graph, times.parents) for past in history])
        return self._usual[times.run]

    def starter(self, times: RunTimes) -> Position | None:
        """The last update of an asset, or the trigger task, that came after the run before it."""
        run = times.run
        if run.run_type in (RunType.SCHEDULED, RunType.BACKFILL):
            return None
        others = (one.due for one in self._source.runs(run.dag_id, run.due) if one.run_id != run.run_id)
        previous = max((due for due in others if due < times.due), default=None)
        found = (
            position
            for edge in self._source.starters(run)
            if (edge.kind is EdgeKind.ASSET) == (run.run_type is RunType.DATA)
            for position in self._deliveries(edge, times.due, previous)
        )
        return max(found, key=lambda position: position.time, default=None)

    def awaited(self, times: RunTimes, task_id: str) -> Position | None:
        """The last to end of what the task waited for, if that ended while it was waiting."""
        ready, end = times.at(Mark(Point.READY, task_id)) or times.due, times.ends.get(task_id)
        if times.awaited_parent(task_id) is None and ready < times.run.attempt:
            ready = times.due  # clearing has overwritten the run's first start
        task = times.last_instance(task_id)
        found = (
            position
            for wait in self._source.waits(times.run, task)
            if (position := self._target(wait, times.due, end or self._now))
            and ready < position.time
            and (end is None or position.time <= end + CLOCK_SKEW)
            # A trigger task that has not been seen to wait may not be meant to.
            and (task.is_sensor or task.finished or (task.started or self._now) + TRIGGER_LAG < self._now)
        )
        return max(found, key=lambda position: position.time, default=None)

    def usual_lag(self, upstream: Position, downstream: Position) -> float | None:
        """The usual seconds from one to the other, which include any slack between the two DAGs."""
        up, down = self.usual(upstream.times), self.usual(downstream.times)
        if {upstream.times.run.run_type, downstream.times.run.run_type} == {RunType.SCHEDULED}:
            first, last = up.between(DUE, upstream.mark), down.between(DUE, downstream.mark)
            apart = (downstream.times.due - upstream.times.due).total_seconds()
            return None if first is None or last is None else max(apart + last - first, 0)
        lags = list(_lags(_moments(up, upstream.mark), _moments(down, downstream.mark)))
        return median(lags) if len(lags) >= RUNS_NEEDED else None

    def _awaited_end(self, times: RunTimes, task_id: str) -> datetime | None:
        position = self.awaited(times, task_id)
        return position.time if position else None

    def _deliveries(self, edge: Edge, due: datetime, previous: datetime | None) -> Iterator[Position]:
        is_trigger = edge.kind is EdgeKind.TRIGGER
        mark = Mark(Point.START if is_trigger else Point.END, edge.task_id or None)
        runs = [
            run
            for run in self._source.runs(edge.upstream, due)
            if not (previous and run.ended and run.ended + TRIGGER_LAG < previous)
        ]
        for run in sorted(runs, key=lambda run: run.attempt)[-RUNS_SEARCHED:]:
            times = self.times(run)
            at, tasks = times.at(mark), times.instances.get(edge.task_id, ())
            if at is None or at > due + CLOCK_SKEW:
                continue
            if is_trigger:  # one task may start many runs
                has_run = any(task.started and task.state != "skipped" for task in tasks)
                if has_run and times.ends.get(edge.task_id, due) + TRIGGER_LAG >= due:
                    yield Position(times, mark)
            elif any(task.state == "success" for task in tasks) if tasks else run.state is RunState.SUCCESS:
                yield from [Position(times, mark)] if previous is None or at > previous else []

    def _target(self, wait: Wait, due: datetime, until: datetime) -> Position | None:
        if wait.is_known:
            run = self._source.run(wait.dag_id, wait.run_id) if wait.run_id else None
        else:  # presumably the last run that was due no later than the one that waits
            runs = [
                run for run in self._source.runs(wait.dag_id, until) if run.run_type is not RunType.BACKFILL
            ]
            run = max(runs, key=lambda run: (run.due <= due + CLOCK_SKEW, run.due), default=None)
        if run is None:
            return None
        times = self.times(run)
        if not wait.task_ids:
            return Position(times, RUN_END)
        groups = tuple(name for name in wait.task_ids if name.endswith("."))
        wanted = (name for name in times.instances if name in wait.task_ids or name.startswith(groups))
        last = times.last_to_end(wanted)
        return Position(times, Mark(Point.END, last)) if last else None


def _moments(usual: Usual, mark: Mark) -> list[datetime]:
    return sorted(filter(None, (times.at(mark) for times in usual.runs)))


def _lags(upstream: Sequence[datetime], downstream: Sequence[datetime]) -> Iterator[float]:
    """Pairs each moment upstream with the next one downstream, unless another upstream lies between."""
    for index, moment in enumerate(upstream):
        following = bisect_left(downstream, moment - CLOCK_SKEW)
        if following < len(downstream) and bisect_right(upstream, downstream[following]) <= index + 1:
            yield max((downstream[following] - moment).total_seconds(), 0)
