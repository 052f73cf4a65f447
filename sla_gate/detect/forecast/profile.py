"""What a DAG's good runs say about each of its tasks: the history that a forecast simulates from."""

from bisect import bisect_right
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from statistics import median

from sla_gate.detect.context import DagContext
from sla_gate.detect.evaluation import RUNS_WITH_TASKS
from sla_gate.detect.tasks import parents_in
from sla_gate.detect.which_runs import before
from sla_gate.model import Run, RunState, RunType, Task, TaskGraph, TaskNode
from sla_gate.model.mirror import Attempt

RUNS_NEEDED = 10

UNDER_WAY = frozenset({"running", "deferred", "up_for_reschedule", "awaiting_input"})
STARTS_ON_FIRST_PARENT = frozenset({"one_success", "one_done", "one_failed", "always"})

_NEEDS_ONE_SUCCESS = frozenset({"one_success", "none_failed_min_one_success"})
MOST_CACHED = 200


@dataclass(frozen=True, slots=True)
class TaskProfile:
    """`gaps` and `seconds` have one entry for each past run. A run that lacks the task borrows another's."""

    gaps: tuple[float, ...]  # from when it could have started until it did
    seconds: tuple[float, ...]  # how long it, or one wave, took; for a sensor, from the due time to its end
    waves: tuple[float, ...] = ()  # how many waves of a mapped task's instances came after its parents' end
    width: int | None = None  # how many instances run at once, if some were seen to wait their turn
    pool: str | None = None  # None for sensors and mapped tasks, which do not hold exactly one slot
    sensor: bool = False
    passed_over: tuple[int, ...] = ()  # the past runs in which a branch chose to skip it


@dataclass(frozen=True, slots=True)
class Profile:
    graph: dict[str, TaskNode]
    tasks: dict[str, TaskProfile]  # only those that have run
    slots: dict[str, int]  # the most tasks seen running at once in each pool
    runs: int


@dataclass(frozen=True, slots=True)
class _Sample:
    """One task in one past run, over all its instances."""

    gap: float
    seconds: float
    after_parents: float  # less than `seconds` in a mapped group, where an instance follows its own parent
    after_due: float
    instances: int
    at_once: int
    example: Task


def learn(graph: TaskGraph, history: Sequence[tuple[Run, Sequence[Task]]]) -> Profile | None:
    """The profile of the latest runs that succeeded, or None if they are too few."""
    usable = [(run, tasks) for run, tasks in history if is_good(run) and tasks]
    recent = sorted(usable, key=lambda past: past[0].attempt)[-RUNS_WITH_TASKS:]
    if len(recent) < RUNS_NEEDED:
        return None
    parents = parents_in(graph)
    samples = [_samples(run, tasks, parents) for run, tasks in recent]
    passed_over = [_passed_over(graph, tasks, parents) for _, tasks in recent]
    profiles = {
        task_id: _task_profile(
            [past.get(task_id) for past in samples],
            tuple(index for index, skipped in enumerate(passed_over) if task_id in skipped),
        )
        for task_id in graph
        if any(task_id in past for past in samples)
    }
    slots = {
        pool: max(_at_once(task for task in tasks if task.pool == pool) for _, tasks in recent)
        for pool in sorted({profile.pool for profile in profiles.values() if profile.pool})
    }
    return Profile(dict(graph), profiles, slots, len(recent))


def is_good(run: Run) -> bool:
    """Whether the run counts towards what is usual."""
    return run.state is RunState.SUCCESS and run.run_type is not RunType.BACKFILL and run.started is not None


def inherits_skip(node: TaskNode, parents: Collection[str], skipped: set[str]) -> bool:
    if skipped.isdisjoint(parents):
        return False
    if node.trigger_rule in _NEEDS_ONE_SUCCESS:
        return skipped.issuperset(parents)
    return node.trigger_rule == "all_success"


def by_task_id(tasks: Iterable[Task]) -> dict[str, list[Task]]:
    instances = defaultdict(list)
    for task in tasks:
        instances[task.task_id].append(task)
    return dict(instances)


def _samples(run: Run, tasks: Sequence[Task], parents: dict[str, list[str]]) -> dict[str, _Sample]:
    # A task can start once its parents have ended and a slot is free. Either way, some task has just ended.
    openings = sorted([run.attempt, *(end for _, end in _spans(tasks))])
    instances = by_task_id(tasks)
    spans = {task_id: found for task_id, group in instances.items() if (found := _spans(group))}
    ends = {task_id: max(end for _, end in found) for task_id, found in spans.items()}
    samples = {}
    for task_id, end in ends.items():
        start, _ = min(spans[task_id])
        opening = openings[max(bisect_right(openings, start) - 1, 0)]
        alone_from = max([start, *(ends[parent] for parent in parents.get(task_id, ()) if parent in ends)])
        samples[task_id] = _Sample(
            gap=max((start - opening).total_seconds(), 0),
            seconds=(end - start).total_seconds(),
            after_parents=max((end - alone_from).total_seconds(), 0),
            after_due=(end - run.due).total_seconds(),
            instances=len(spans[task_id]),
            at_once=_at_once(instances[task_id]),
            example=instances[task_id][0],
        )
    return samples


def _task_profile(found: Sequence[_Sample | None], passed_over: tuple[int, ...]) -> TaskProfile:
    ran = [sample for sample in found if sample]
    samples = [sample or ran[index % len(ran)] for index, sample in enumerate(found)]
    gaps = _rounded(sample.gap for sample in samples)
    latest = ran[-1].example
    if _waits_for_a_moment(ran):
        return TaskProfile(gaps, _rounded(s.after_due for s in samples), sensor=True, passed_over=passed_over)
    if latest.map_index < 0:
        return TaskProfile(
            gaps, _rounded(s.seconds for s in samples), pool=latest.pool, passed_over=passed_over
        )
    at_once = max(sample.at_once for sample in ran)
    wave = [sample.seconds / max(sample.instances / at_once, 1) for sample in samples]
    return TaskProfile(
        gaps,
        _rounded(wave),
        waves=_rounded(sample.after_parents / seconds for sample, seconds in zip(samples, wave, strict=True)),
        width=at_once if any(sample.instances > at_once for sample in ran) else None,
        passed_over=passed_over,
    )


def _waits_for_a_moment(samples: Sequence[_Sample]) -> bool:
    """Whether it is called a sensor, or its end keeps far better time than its length does."""
    if samples[-1].example.is_sensor:
        return True
    ends, lengths = [s.after_due for s in samples], [s.seconds for s in samples]
    return len(samples) >= RUNS_NEEDED and 3 * _spread(ends) < _spread(lengths)


def _passed_over(graph: TaskGraph, tasks: Sequence[Task], parents: dict[str, list[str]]) -> set[str]:
    skipped = {t.task_id for t in tasks} - {t.task_id for t in tasks if t.state != "skipped"}
    return {name for name in skipped & graph.keys() if not inherits_skip(graph[name], parents[name], skipped)}


def _spans(tasks: Iterable[Task]) -> list[tuple[datetime, datetime]]:
    return [
        (task.started, task.ended)
        for task in tasks
        if task.state == "success" and task.started and task.ended and task.started < task.ended
    ]


def _at_once(tasks: Iterable[Task]) -> int:
    steps = sorted(step for start, end in _spans(tasks) for step in ((start, 1), (end, -1)))
    return max(accumulate(change for _, change in steps), default=0)


def _spread(values: Sequence[float]) -> float:
    middle = median(values)
    return median(abs(value - middle) for value in values)


def _rounded(values: Iterable[float]) -> tuple[float, ...]:
    return tuple(round(value, 2) for value in values)


# Profiles are derived from the mirror, so this may be dropped at any time.
_cache: OrderedDict[Hashable, Profile | None] = OrderedDict()


def learn_profile(context: DagContext, attempt: Attempt) -> Profile | None:
    """Returns the DAG's profile, or None if there is too little history or it has had to ask for it."""
    if not context.require_past():
        return None
    recent = [one for one in before(attempt.run, context.good_runs) if one.latest][-RUNS_WITH_TASKS:]
    if len(recent) < RUNS_NEEDED or not (all(one.tasks_at for one in recent) or context.require_past_tasks()):
        return None
    if (graph := context.require_graph(attempt, urgent=False)) is None:
        return None
    read = [one for one in recent if one.tasks_at]
    key = (tuple(graph.items()), *((one.run, one.tasks_at) for one in read))
    if key not in _cache:
        _cache[key] = learn(graph, [(one.run, context.facts.tasks(one.run.run_id)) for one in read])
        if len(_cache) > MOST_CACHED:
            _cache.popitem(last=False)
    return _cache.get(key)
