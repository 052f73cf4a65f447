"""Whether a run will miss its deadline: plays what is left of it once for each past run.

A running task ends as past tries that got this far did, and the further it is past the longest of them, the
longer it goes on. Tasks to come keep the pace of the last few, and take the past run's branch until this run
chooses. A sensor ends as long after the due time as it did before. A task with no history takes no time.

Inside this file a time is a number of seconds from now.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from heapq import heappop, heappush
from statistics import median

from sla_gate.detect.forecast.profile import (
    STARTS_ON_FIRST_PARENT,
    UNDER_WAY,
    Profile,
    TaskProfile,
    by_task_id,
    inherits_skip,
)
from sla_gate.detect.tasks import parents_in
from sla_gate.model import Run, RunType, Task, TaskNode

ON_TIME_SHARE = 0.1  # a warning is due when at most this share of the simulations end in time
TAIL_INDEX = 1.5  # of the Pareto tail assumed beyond the longest time seen
PACE_TASKS = 5  # how many of the latest tasks set the pace
PACE_LEAST_SECONDS = 20  # a shorter task shows overhead, not pace
SLACK_SHARE = 0.6  # of the slack passes between readings: a slowdown can eat it faster than the clock does
TIME_LEFT_SHARE = 0.04  # passes at least, so that a close run is not read without pause
LEAST_WAIT_SECONDS = 30

# A time, and the task unfinished now at the head of the path that leads to it.
_Moment = tuple[float, str]


@dataclass(frozen=True, slots=True)
class Forecast:
    late: bool  # warn now
    finish: datetime  # the median of the simulations
    task_id: str | None  # the first unfinished task on the path to that finish, or the sensor that sets it
    check_again_at: datetime


@dataclass(frozen=True, slots=True)
class _Step:
    """What is left of one task, in each simulation."""

    seconds: Sequence[float]
    not_before: Sequence[float] = ()  # a sensor ends no sooner
    pool: str | None = None
    passed_over: Sequence[int] = ()
    released: bool = True  # Airflow has scheduled it, so it neither waits for a parent nor is skipped
    under_way: bool = False


def forecast(
    profile: Profile, run: Run, tasks: Sequence[Task], deadline: datetime, now: datetime
) -> Forecast:
    """With no `tasks`, nothing is taken to have started."""
    instances = by_task_id(tasks) or {
        name: [Task(run.dag_id, run.run_id, name, None)] for name in profile.graph
    }
    pace = _pace(profile, instances, now)
    instant = TaskProfile(gaps=(0,) * profile.runs, seconds=(0,) * profile.runs)
    steps = {
        task_id: _step(profile.tasks.get(task_id, instant), run, group, pace, now)
        for task_id, group in instances.items()
        if not all(task.finished for task in group)
    }
    skipped = {name for name, group in instances.items() if all(task.state == "skipped" for task in group)}
    endings = sorted(_simulations(profile, steps, skipped))

    time_left = (deadline - now).total_seconds()
    early_finish, _ = endings[int(ON_TIME_SHARE * len(endings))]
    finish, task_id = endings[len(endings) // 2]
    slack = time_left - early_finish
    wait = max(SLACK_SHARE * slack, TIME_LEFT_SHARE * time_left, LEAST_WAIT_SECONDS)
    return Forecast(
        late=slack < 0,
        finish=now + timedelta(seconds=finish),
        task_id=task_id or None,
        check_again_at=now + timedelta(seconds=wait),
    )


def _pace(profile: Profile, instances: dict[str, list[Task]], now: datetime) -> float:
    """How many times longer than usual the latest tasks took."""
    ratios = []
    for task_id, (task, *_) in instances.items():
        past = profile.tasks.get(task_id)
        if not (past and past.pool and task.started) or (usual := median(past.seconds)) < PACE_LEAST_SECONDS:
            continue
        if task.state == "success" and task.ended:
            ratios.append((task.started, (task.ended - task.started).total_seconds() / usual))
        elif task.state == "running" and (so_far := (now - task.started).total_seconds()) > usual:
            ratios.append((task.started, so_far / usual))
    # Latest by start, since the last to end are the slow ones. The two 1s outvote a lone slow task.
    return median([1, 1, *(ratio for _, ratio in sorted(ratios)[-PACE_TASKS:])])


def _step(past: TaskProfile, run: Run, instances: Sequence[Task], pace: float, now: datetime) -> _Step:
    ages = [(now - t.started).total_seconds() for t in instances if t.started and t.state in UNDER_WAY]
    waiting = sum(not task.finished for task in instances) - len(ages)
    released = any(task.state for task in instances)
    if past.sensor:
        # A run off the schedule says nothing of how far away the awaited moment is.
        due = (run.due - now).total_seconds()
        moments = [due + after if run.run_type is RunType.SCHEDULED else 0 for after in past.seconds]
        if ages:
            age = max(ages)
            return _Step(_rest([max(age + moment, 0) for moment in moments], age), under_way=True)
        return _Step(past.gaps, moments, passed_over=past.passed_over, released=released)

    wave = [seconds * pace for seconds in past.seconds]
    if not waiting:
        rest = list(map(max, _rest(wave, min(ages)), _rest(wave, max(ages))))
        return _Step(rest, pool=past.pool, under_way=True)
    if released and instances[0].map_index >= 0:
        # Instances that succeeded before the run was cleared say nothing of its rate.
        starts = [
            t.started for t in instances if t.state == "success" and t.started and t.started >= run.attempt
        ]
        return _Step(_rest_of_mapped(wave, past.width, starts, len(ages), waiting, now))
    waves = past.waves or (1,) * len(wave)
    whole = [gap + seconds * count for gap, seconds, count in zip(past.gaps, wave, waves, strict=True)]
    return _Step(whole, pool=past.pool, passed_over=past.passed_over, released=released)


def _rest(totals: Sequence[float], age: float) -> list[float]:
    """The time left to a task of this age. Each simulation keeps its rank among the possible totals."""
    order = sorted(range(len(totals)), key=totals.__getitem__)
    ranked = [totals[index] for index in order]
    # The task is as likely to end between any two neighbouring marks as after the last.
    age = max(age, 1)
    marks = [age, *ranked[bisect_right(ranked, age) :]]
    overrun = marks[-1] - median(ranked)
    rest = [0.0] * len(totals)
    for rank, index in enumerate(order):
        place, share = divmod((rank + 0.5) / len(totals) * len(marks), 1)
        mark = marks[int(place)]
        if place + 1 < len(marks):
            total = mark * (marks[int(place) + 1] / mark) ** share
        else:
            total = mark + overrun * ((1 - share) ** (-1 / TAIL_INDEX) - 1)
        rest[index] = total - age
    return rest


def _rest_of_mapped(
    wave: Sequence[float],
    width: int | None,
    finished_starts: Sequence[datetime],
    running: int,
    waiting: int,
    now: datetime,
) -> list[float]:
    """Goes by the task's own rate once a wave of instances has ended, and by history before that."""
    done, to_do = len(finished_starts) + running / 2, waiting + running / 2
    if len(finished_starts) >= max(running, width or 0, 3):
        expected, usual = (now - min(finished_starts)).total_seconds() * to_do / done, median(wave)
        return [max(expected * seconds / usual, seconds) if usual else expected for seconds in wave]
    waves = max(to_do / max(width, running), 1) if width else 1
    return [seconds * waves for seconds in wave]


def _simulations(profile: Profile, steps: dict[str, _Step], skipped: set[str]) -> Iterator[_Moment]:
    """Schedules the steps, first ready first served, and yields the end of each simulation."""
    nodes = {name: profile.graph.get(name, TaskNode()) for name in steps}
    parents = parents_in({**profile.graph, **nodes})
    awaited = {
        name: _awaited(nodes[name], parents[name], steps) for name in steps if not steps[name].released
    }
    # Among tasks ready at the same time, those under way come first: they hold their slots already.
    first = sorted((0.0, not steps[name].under_way, name, name) for name in steps if not awaited.get(name))
    held = [step.pool for step in steps.values() if step.under_way]
    slots = {pool: max(count, held.count(pool), 1) for pool, count in profile.slots.items()}

    for simulation in range(profile.runs):
        ready, unmet, skips = first.copy(), awaited.copy(), skipped.copy()
        free_at = {pool: [(0.0, "")] * count for pool, count in slots.items()}
        ready_at: dict[str, _Moment] = {}
        last = (0.0, "")
        while ready:
            time, _, cause, name = heappop(ready)
            step, node = steps[name], nodes[name]
            if not step.released and (
                simulation in step.passed_over or inherits_skip(node, parents[name], skips)
            ):
                skips.add(name)
                end = (time, cause)
            elif step.pool:
                slot = heappop(free_at[step.pool])
                time, cause = slot if slot[0] > time else (time, cause)
                end = (time + step.seconds[simulation], cause)
                heappush(free_at[step.pool], end)
            else:
                end = (time + step.seconds[simulation], cause)
                if step.not_before:
                    end = max(end, (step.not_before[simulation], name))
            last = max(last, end)
            for child in node.downstream:
                if unmet.get(child):
                    unmet[child] -= 1
                    time, cause = ready_at[child] = max(ready_at.get(child, end), end)
                    if not unmet[child]:
                        heappush(ready, (time, True, cause, child))
        yield last


def _awaited(node: TaskNode, parents: Sequence[str], steps: dict[str, _Step]) -> int:
    """How many more of its parents must end before a task can start."""
    unfinished = sum(parent in steps for parent in parents)
    if node.trigger_rule in STARTS_ON_FIRST_PARENT:
        return int(0 < unfinished == len(parents))
    return unfinished
