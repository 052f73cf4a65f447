"""Walks back from a run's end along what it waited for, and sets each step beside its usual length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from heapq import nlargest

from sla_gate.detect.critical_path import phases
from sla_gate.detect.critical_path.links import LinkedRuns, Position, RunSource
from sla_gate.detect.critical_path.times import (
    CLOCK_SKEW,
    DUE,
    RUN_END,
    RUN_START,
    RUNS_NEEDED,
    Mark,
    Point,
    RunTimes,
    has_begun,
    has_earlier_tries,
)
from sla_gate.humanize import plural
from sla_gate.model import Run, RunType, Task
from sla_gate.model.critical_path import LEAST_SECONDS, Explanation, PathStep, Phase

MOST_OFF_PATH = 3


def explain(source: RunSource, run: Run, now: datetime) -> Explanation:
    """Explains a run up to its end or, if it is still going, up to `now`."""
    until = run.ended or now
    runs = LinkedRuns(source, until)
    walk = _Walk(source, runs, Position(runs.times(run), RUN_END))
    path = walk.steps()
    late_by = _late_by(runs, walk.end, path)
    if path and late_by is not None and run.run_type is RunType.SCHEDULED:
        path = _with_late_start(path, walk.position.times.run, late_by)
    off_path = _off_path(runs, walk.end.times, path)
    return Explanation(
        run.dag_id, run.run_id, run.state, until, late_by, tuple(path), off_path, tuple(walk.notes)
    )


@dataclass(frozen=True)
class _Slack:
    """A step that usually waits for something else as well, and so makes up for delays before it."""

    index: int
    times: RunTimes
    shared: frozenset[str | None]  # the tasks whose delays would have held up that other thing too


class _Walk:
    """Each move goes back to an earlier mark, and adds the steps between, last first."""

    def __init__(self, source: RunSource, runs: LinkedRuns, end: Position) -> None:
        self._source, self._runs = source, runs
        self.end = self.position = end
        self.notes: dict[str, None] = {}
        self._cursor = end.time
        self._steps: list[PathStep] = []
        self._slacks: list[_Slack] = []

    def steps(self) -> list[PathStep]:
        seen = set()
        while self.position not in seen:
            seen.add(self.position)
            self._move()
        for slack in reversed(self._slacks):
            self._make_up(slack)
        return [step for step in reversed(self._steps) if step.seconds or step.usual_seconds]

    def _move(self) -> None:
        times, (point, task_id) = self.position.times, self.position.mark
        if not (usual := self._runs.usual(times)).is_known:
            self._note(
                f"{times.run.dag_id} has {plural(len(usual.runs), 'good run')} to compare with, "
                f"and usual times take {RUNS_NEEDED}."
            )
        if self.position.mark == RUN_END:
            self._from_end(times)
        elif self.position.mark == RUN_START:
            was_cleared = (times.run.started or self._cursor) > self._cursor + CLOCK_SKEW
            self._back_to(DUE, *(phases.START_LOST if was_cleared else (Phase.WAITING, "waiting to start")))
        elif task_id is None:
            if starter := self._runs.starter(times):
                self._cross_to(starter, f"waiting to be started after {starter.name}")
        elif point is Point.END:
            self._from_task_end(times, task_id)
        elif point is Point.START:
            self._from_task_start(times, task_id)
        else:
            self._from_parents(times, times.awaited_parent(task_id), times.parents.get(task_id, ()))

    def _from_end(self, times: RunTimes) -> None:
        if last := times.last_to_end(times.instances):
            self._from_parents(times, last, list(times.instances))
        else:
            self._note(f"No times are known for the tasks of run {times.run.run_id} of {times.run.dag_id}.")
            self._back_to(RUN_START, Phase.UNKNOWN)

    def _from_parents(self, times: RunTimes, parent: str | None, parents: Sequence[str]) -> None:
        if parent is None:
            self._back_to(RUN_START, Phase.WAITING, "waiting for its other parents")
            return
        usual = self._runs.usual(times)
        usually_last = max(parents, key=lambda name: usual.between(RUN_START, Mark(Point.END, name)) or 0)
        if usually_last != parent:
            self._slacks.append(
                _Slack(len(self._steps), times, frozenset({None, *times.ancestors(usually_last)}))
            )
        detail = "waiting for Airflow to end the run" if self.position.mark == RUN_END else ""
        self._back_to(
            Mark(Point.END, parent),
            Phase.WAITING,
            f"usually waiting for {usually_last}" if usually_last != parent else detail,
        )

    def _from_task_end(self, times: RunTimes, task_id: str) -> None:
        task = times.last_instance(task_id)
        if awaited := self._runs.awaited(times, task_id):
            self._cross_to(awaited, f"waiting to notice the end of {awaited.name}")
        elif task.is_sensor:
            # Airflow shows only the last poke of a rescheduled sensor, so its wait counts from its parents.
            self._slacks.append(_Slack(len(self._steps), times, frozenset()))
            others = sorted({wait.dag_id for wait in self._source.waits(times.run, task)})
            self._back_to(Mark(Point.READY, task_id), Phase.WAITING, phases.sensing(others))
        elif has_earlier_tries(task) or task.failed or self._runs.usual(times).is_retried(task_id):
            self._through_tries(times, task)
        else:
            self._back_to(Mark(Point.START, task_id), *phases.of_try(task))

    def _through_tries(self, times: RunTimes, task: Task) -> None:
        ready, start = Mark(Point.READY, task.task_id), Mark(Point.START, task.task_id)
        usual, since = self._runs.usual(times), Position(times, ready).time
        if usual.is_retried(task.task_id):  # the good runs show only their last tries, so it is one step
            self._back_to(ready, Phase.RETRYING if has_earlier_tries(task) else Phase.RUNNING)
            return
        read = self._source.tries(task) if has_earlier_tries(task) else [task]
        # A try from before its parent's end belongs to an earlier pass through a run that was cleared whole.
        is_root = times.awaited_parent(task.task_id) is None
        tries = {
            one.started: one
            for one in reversed(read or ())
            if one.started and (is_root or one.started >= since - CLOCK_SKEW)
        }
        if not tries:
            why = "sla-gate has not read" if read is None else "Airflow has overwritten"
            self._note(f"{why} the times of the earlier tries of {self.position.name}.")
            if usual.was_cleared(task):  # that also moved the start of its run
                self._back_to(DUE if is_root else ready, *phases.CLEARED)
            else:
                self._back_to(ready, *phases.TRIES_LOST)
            return
        starts, length = sorted(tries), usual.between(start, self.position.mark)
        never = 0 if usual.is_known else None
        if has_begun(task) and not (task.failed and times.ends[task.task_id] != task.ended):
            last = tries[starts.pop()]
            self._add(last.started or since, length, *phases.of_try(last))
        else:
            self._add(self._cursor - _span(length), length, Phase.RUNNING)
        for started in reversed(starts):
            self._add(started, never, *phases.after_try(tries[started], self._cursor, times.run, task))
        if len(times.instances[task.task_id]) > 1:
            self._add(Position(times, start).time, never, Phase.RUNNING)
        self.position = Position(times, start)

    def _from_task_start(self, times: RunTimes, task_id: str) -> None:
        ready = Mark(Point.READY, task_id)
        if task_id in times.graph:
            first = min(times.instances[task_id], key=lambda task: task.started or self._cursor)
            tries = self._source.tries(first) if has_earlier_tries(first) else ()
            first = next((one for one in tries or () if one.started == self._cursor), first)
            self._back_to(
                ready, Phase.QUEUED, phases.queued_for(first, Position(times, ready).time, self._cursor)
            )
        else:
            self._note(f"{self.position.name} is not in the DAG as it is now, so its parents are not known.")
            self._back_to(ready, Phase.UNKNOWN)

    def _back_to(self, mark: Mark, phase: Phase, detail: str = "") -> None:
        earlier = Position(self.position.times, mark)
        self._add(
            earlier.time, self._runs.usual(earlier.times).between(mark, self.position.mark), phase, detail
        )
        self.position = earlier

    def _cross_to(self, upstream: Position, detail: str) -> None:
        self._slacks.append(_Slack(len(self._steps), self.position.times, frozenset()))
        self._add(upstream.time, self._runs.usual_lag(upstream, self.position), Phase.WAITING, detail)
        self.position = upstream

    def _add(self, start: datetime, usual: float | None, phase: Phase, detail: str = "") -> None:
        """Adds the step that ends where the last one added starts."""
        run, start = self.position.times.run, min(start, self._cursor)
        seconds, self._cursor = (self._cursor - start).total_seconds(), start
        step = PathStep(
            run.dag_id, run.run_id, self.position.mark.task_id, phase, start, seconds, usual, 0, detail
        )
        self._steps.append(replace(step, lost_seconds=step.difference))

    def _make_up(self, slack: _Slack) -> None:
        """Takes the slack that was used off the delays that used it, in proportion."""
        steps, run, branch = self._steps, slack.times.run, []
        for index in range(slack.index + 1, len(steps)):
            step = steps[index]
            if (step.dag_id, step.run_id) == (run.dag_id, run.run_id) and step.task_id in slack.shared:
                break
            branch += [index] if step.lost_seconds > 0 else []
        lost = sum(steps[index].lost_seconds for index in branch)
        if (used := min(-steps[slack.index].lost_seconds, lost)) > 0:
            for index in branch:
                steps[index] = replace(
                    steps[index], lost_seconds=steps[index].lost_seconds * (1 - used / lost)
                )
            steps[slack.index] = replace(
                steps[slack.index], lost_seconds=steps[slack.index].lost_seconds + used
            )

    def _note(self, text: str) -> None:
        self.notes[text] = None


def _span(seconds: float | None) -> timedelta:
    return timedelta(seconds=seconds or 0)


def _late_by(runs: LinkedRuns, end: Position, path: Sequence[PathStep]) -> float | None:
    """Returns how late the run is. One that another DAG started has no due time, so its steps are summed."""
    if (usual := runs.usual(end.times).between(DUE, RUN_END)) is None:
        return None
    run = end.times.run
    if run.run_type is RunType.SCHEDULED or all(step.dag_id == run.dag_id for step in path):
        return (end.time - end.times.due).total_seconds() - usual
    return sum(step.difference for step in path)


def _with_late_start(path: list[PathStep], first: Run, late_by: float) -> list[PathStep]:
    """If the path to a scheduled run begins in one that was started from outside, that start was late."""
    rest = late_by - sum(step.difference for step in path)
    if (
        first.run_type is RunType.SCHEDULED
        or rest < LEAST_SECONDS
        or any(s.usual_seconds is None for s in path)
    ):
        return path
    start, detail = path[0].start - _span(rest), "waiting to be started"
    return [PathStep(first.dag_id, first.run_id, None, Phase.WAITING, start, rest, 0, rest, detail), *path]


def _off_path(runs: LinkedRuns, times: RunTimes, path: Sequence[PathStep]) -> tuple[PathStep, ...]:
    run, usual = times.run, runs.usual(times)
    on_path = {step.task_id for step in path if (step.dag_id, step.run_id) == (run.dag_id, run.run_id)}

    def others() -> Iterator[PathStep]:
        for task_id in times.instances.keys() - on_path:
            marks = Mark(Point.START, task_id), Mark(Point.END, task_id)
            start, end = map(times.at, marks)
            if start and end and start < end:
                seconds = (end - start).total_seconds()
                yield PathStep(
                    run.dag_id, run.run_id, task_id, Phase.RUNNING, start, seconds, usual.between(*marks)
                )

    return tuple(
        nlargest(MOST_OFF_PATH, others(), key=lambda step: (step.difference, step.seconds, step.name))
    )
