"""When a run and its tasks became ready, started and ended, and how far apart those moments usually are."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from graphlib import CycleError, TopologicalSorter
from statistics import median
from typing import NamedTuple

from sla_gate.detect.forecast.profile import STARTS_ON_FIRST_PARENT, UNDER_WAY, by_task_id
from sla_gate.model import Run, RunState, RunType, Task, TaskGraph

RUNS_NEEDED = 5
CLOCK_SKEW = timedelta(seconds=5)  # between the hosts that stamp Airflow's times


class Point(Enum):
    READY = auto()  # a task's parents have ended, or a run is due
    START = auto()
    END = auto()


class Mark(NamedTuple):
    """A moment in the life of a task or, without `task_id`, of its run."""

    point: Point
    task_id: str | None = None


DUE, RUN_START, RUN_END = (Mark(point) for point in Point)


def has_begun(task: Task) -> bool:
    """Whether its times are those of its last try. A task that awaits another try shows the one before."""
    is_resuming = task.started is not None and task.state is not None and not task.tries
    return task.finished or task.state in UNDER_WAY or is_resuming


def has_earlier_tries(task: Task) -> bool:
    return task.tries > has_begun(task)


class RunTimes:
    """The times of one run. The instances of a mapped task count as one task."""

    def __init__(
        self, run: Run, tasks: Iterable[Task], graph: TaskGraph, parents: Mapping[str, Sequence[str]]
    ) -> None:
        self.run, self.graph, self.parents = run, graph, parents
        self.instances = by_task_id(task for task in tasks if task.state != "removed")
        self.starts: dict[str | None, datetime] = {}
        self.ends: dict[str | None, datetime] = {}
        for task_id, group in self.instances.items():
            if starts := [task.started for task in group if task.started and has_begun(task)]:
                self.starts[task_id] = min(starts)
            ends = [task.ended for task in group if task.ended]
            if ends and all(map(self._is_over, group)):
                self.ends[task_id] = max(ends)
                self.starts.setdefault(task_id, min(ends))
        # Clearing a run gives it a new start, and leaves the tasks that had succeeded as they were.
        if starts := [*self.starts.values(), *filter(None, [run.started])]:
            self.starts[None] = min(starts)
        if run.state is RunState.SUCCESS and run.ended:
            self.ends[None] = run.ended
        due = run.created if run.run_type is RunType.BACKFILL else run.due
        self.due = min(due, self.starts.get(None, due))

    def at(self, mark: Mark) -> datetime | None:
        point, task_id = mark
        if point is Point.END:
            return self.ends.get(task_id)
        if task_id is None:
            return self.due if point is Point.READY else self.starts.get(None)
        parent = self.awaited_parent(task_id)
        ready = self.ends[parent] if parent else self.starts.get(None)
        if point is Point.READY:
            return ready
        start = self.starts.get(task_id)
        # In a mapped group, the first instances start before their last parent has ended.
        return max(start, ready) if start and ready else start

    def awaited_parent(self, task_id: str) -> str | None:
        """The parent whose end let the task start."""
        end = self.ends.get(task_id)
        ended = [
            parent
            for parent in self.parents.get(task_id, ())
            if parent in self.ends and (end is None or self.ends[parent] <= end + CLOCK_SKEW)
        ]
        if task_id in self.graph and self.graph[task_id].trigger_rule in STARTS_ON_FIRST_PARENT:
            ran = [parent for parent in ended if self.last_instance(parent).state != "skipped"]
            return min(ran or ended, key=self.ends.__getitem__, default=None)
        return max(ended, key=self.ends.__getitem__, default=None)

    def last_to_end(self, task_ids: Iterable[str]) -> str | None:
        """Of tasks that ended together, a child comes after its parent."""
        ended = [task_id for task_id in task_ids if task_id in self.ends]
        parents = {parent for task_id in ended for parent in self.parents.get(task_id, ())}
        return max(ended, key=lambda task_id: (self.ends[task_id], task_id not in parents), default=None)

    def last_instance(self, task_id: str) -> Task:
        """The instance that ended last, or one that has not ended."""
        group = self.instances[task_id]
        return max(group, key=lambda task: (not self._is_over(task), has_begun(task), task.ended or self.due))

    def ancestors(self, task_id: str) -> set[str]:
        found, frontier = set[str](), [task_id]
        while frontier:
            parents = set(self.parents.get(frontier.pop(), ())) - found
            found |= parents
            frontier += parents
        return found

    def complete(self, usual: "Usual", now: datetime, awaited_end: Callable[[str], datetime | None]) -> None:
        """Gives what has not ended its usual length, or the time that it has taken if that is longer."""

        def after(first: Mark, last: Mark) -> datetime:
            return max(now, (self.at(first) or now) + timedelta(seconds=usual.between(first, last) or 0))

        self.starts.setdefault(None, after(DUE, RUN_START))
        for task_id in self._parents_first():
            if task_id in self.ends or task_id not in self.instances:
                continue
            ready, start, end = (Mark(point, task_id) for point in Point)
            self.starts.setdefault(task_id, after(ready, start))
            task = self.last_instance(task_id)
            if task.is_sensor:
                finish = after(DUE if self.run.run_type is RunType.SCHEDULED else ready, end)
            elif has_begun(task) and not task.finished:
                finish = after(start, end)
            else:
                finish = max(now, self.at(start) or now) + timedelta(seconds=usual.between(start, end) or 0)
            self.ends[task_id] = max(finish, self.at(start) or now, awaited_end(task_id) or now)
        last = self.last_to_end(self.instances)
        self.ends[None] = max(now, self.ends[last]) if last else after(RUN_START, RUN_END)

    def _parents_first(self) -> list[str]:
        try:
            return list(
                TopologicalSorter({**dict.fromkeys(self.instances, ()), **self.parents}).static_order()
            )
        except CycleError:  # no reason to say nothing of a DAG with a loop
            return list(self.instances)

    def _is_over(self, task: Task) -> bool:
        """Whether the task needs no more time. What failed in a failed run is still to be done."""
        return task.done if self.run.state is RunState.FAILED else task.finished


@dataclass(frozen=True)
class Usual:
    """The good runs of one DAG."""

    runs: Sequence[RunTimes]

    @property
    def is_known(self) -> bool:
        return len(self.runs) >= RUNS_NEEDED

    def between(self, first: Mark, last: Mark) -> float | None:
        """The median of the seconds between two marks. A run that lacks either spent no time there."""
        if not self.is_known:
            return None
        pairs = ((times.at(first), times.at(last)) for times in self.runs)
        return median(max((end - start).total_seconds(), 0) if start and end else 0 for start, end in pairs)

    def is_retried(self, task_id: str) -> bool:
        """Whether the task usually takes more than one try."""
        instances = (times.instances.get(task_id, ()) for times in self.runs)
        return 2 * sum(any(map(has_earlier_tries, group)) for group in instances) > len(self.runs)

    def was_cleared(self, task: Task) -> bool:
        """Whether it is allowed more tries than it usually is, as a task is after a clear."""
        allowed = (one.max_tries for times in self.runs for one in times.instances.get(task.task_id, ()))
        return task.max_tries > min(allowed, default=task.max_tries)
