"""How long each DAG's part of a chain takes, when a run will deliver if nobody acts, and what holds it up."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from itertools import islice

from sla_gate.detect.context import DagContext
from sla_gate.detect.rhythm import rhythm_of
from sla_gate.detect.upstream.awaited import Waiter
from sla_gate.model.dependencies import EdgeKind
from sla_gate.model.mirror import Attempt
from sla_gate.model.progress import Need
from sla_gate.model.upstream import Trouble, Upstream

RECENT_RUNS = 20
RUNS_TO_READ = 3
NEVER = datetime(9000, 1, 1, tzinfo=timezone.utc)
LONG_AGO = datetime(2000, 1, 1, tzinfo=timezone.utc)
# These keep the cost of a step the same, however much lies upstream of it.
MOST_CAUSES = 8
MOST_NEEDS = 20

_WORST_FIRST = {trouble: place for place, trouble in enumerate(Trouble)}


@dataclass(frozen=True)
class Span:
    quick: timedelta = timedelta()  # three of four runs take at least this long
    usual: timedelta | None = None  # None without a history


def estimate_span(waiter: Waiter, until_tasks: Collection[str] = ()) -> Span:
    """Estimates the time from the end of the DAG's own waiting to the end of these tasks, or of the run."""
    context = waiter.context
    context.require_past()
    recent = [one for one in context.good_runs if one.latest and one.run.duration is not None][-RECENT_RUNS:]
    whole = _span([one.run.duration or timedelta() for one in recent])
    if not (until_tasks or waiter.edges(EdgeKind.SENSOR) or context.rule.depends_on):
        return whole
    if not any(one.tasks_at for one in recent):
        for one in recent[-RUNS_TO_READ:]:
            context.require_tasks(one, urgent=False)
        return Span(usual=whole.usual)
    read = [one for one in recent if one.tasks_at][-RUNS_TO_READ:]
    return _span(
        [max(_end(context, one, until_tasks) - work_began(waiter, one), timedelta()) for one in read]
    )


def work_began(waiter: Waiter, attempt: Attempt) -> datetime:
    """When its last sensor passed, or else its start."""
    sensors = waiter.context.facts.sensors
    declared = bool(waiter.context.rule.depends_on)
    waits = (t for t in waiter.context.tasks(attempt) if t.task_id in sensors or (declared and t.is_sensor))
    return max([attempt.run.attempt, *(task.ended for task in waits if task.done and task.ended)])


def next_by_rhythm(context: DagContext) -> datetime | None:
    """When a DAG that is started from outside would usually be started next."""
    dues = [one.run.due for one in context.runs if context.is_owed(one)]
    rhythm = rhythm_of(dues, context.rule.zone)
    return rhythm.next_after(dues[-1]) if rhythm and rhythm.is_known else None


def _end(context: DagContext, attempt: Attempt, task_ids: Collection[str]) -> datetime:
    ends = (task.ended for task in context.tasks(attempt) if task.task_id in task_ids and task.ended)
    return max(ends, default=attempt.run.ended or attempt.run.attempt)


def _span(samples: list[timedelta]) -> Span:
    samples.sort()
    return Span(samples[len(samples) // 4], samples[len(samples) // 2]) if samples else Span()


@dataclass(frozen=True)
class RootDelay:
    """What one root does to a run that waits for it."""

    root: Upstream
    finish: datetime  # the earliest that the waiting run can finish, given this root alone
    lead: timedelta | None  # the usual time from a fix of the root to that finish
    overdue_at: datetime | None = None  # of a root that is running: when it is far slower than usual
    is_ahead: bool = False  # a run will wait for it, but none does yet

    @property
    def rank(self) -> tuple[bool, int, datetime, str]:
        """Lowest is worst."""
        return self.is_ahead, _WORST_FIRST[self.root.trouble], self.overdue_at or NEVER, self.root.dag_id

    def fix_by(self, limit: datetime) -> datetime | None:
        return None if self.lead is None else (limit - self.lead).replace(second=0, microsecond=0)


@dataclass(frozen=True)
class Estimate:
    finish: datetime  # a lower bound, or when it delivered
    causes: tuple[RootDelay, ...] = ()  # worst first
    is_done: bool = False
    steady_until: datetime = NEVER  # until then, time alone does not move `finish`
    needs: tuple[tuple[Need, bool], ...] = ()  # readings that would make it surer, and if each is urgent
    is_expected: bool = True  # false if it takes a start from outside, at a time that nothing shows

    def then(self, start: datetime, span: Span) -> "Estimate":
        """Returns the estimate for a run that begins once this has delivered, and no earlier than `start`."""
        causes = (
            replace(
                cause,
                finish=_after(cause.finish, start, span),
                lead=None if cause.lead is None or span.usual is None else cause.lead + span.usual,
            )
            for cause in self.causes
        )
        finish, steady_until = _after(self.finish, start, span), self.steady_until
        if start >= self.finish:
            steady_until = min(steady_until, start)
        return replace(self, finish=finish, causes=tuple(causes), is_done=False, steady_until=steady_until)

    def overdue_at(self, dag_id: str) -> datetime | None:
        return next((cause.overdue_at for cause in self.causes if cause.root.dag_id == dag_id), None)

    def needing(self, needs: Iterable[tuple[Need, bool]]) -> "Estimate":
        return replace(self, needs=tuple(islice(dict.fromkeys((*needs, *self.needs)), MOST_NEEDS)))


def combined(parts: Sequence[Estimate], now: datetime, *, needs_all: bool) -> Estimate:
    needs = [need for part in parts for need in part.needs]
    if (all if needs_all else any)(part.is_done for part in parts):
        done = [part.finish for part in parts if part.is_done]
        return Estimate((max if needs_all else min)(done, default=LONG_AGO), is_done=True).needing(needs)
    finish = (max if needs_all else min)((part.finish for part in parts), default=now)
    causes: dict[str, RootDelay] = {}
    for cause in sorted((cause for part in parts for cause in part.causes), key=lambda cause: cause.rank):
        first = causes.setdefault(cause.root.dag_id, cause)
        if needs_all and cause.root.trouble is first.root.trouble:  # the longest way from the root counts
            leads = [lead for lead in (first.lead, cause.lead) if lead is not None]
            longest = replace(first, finish=max(first.finish, cause.finish), lead=max(leads, default=None))
            causes[cause.root.dag_id] = longest
    kept = (replace(cause, finish=min(cause.finish, finish)) for cause in causes.values())
    steady_until = min((part.steady_until for part in parts), default=NEVER)
    is_expected = (all if needs_all else any)(part.is_expected for part in parts)
    worst = tuple(islice(kept, MOST_CAUSES))
    return Estimate(finish, worst, steady_until=steady_until, is_expected=is_expected).needing(needs)


def _after(ready: datetime, start: datetime, span: Span) -> datetime:
    return min(max(ready, start) + span.quick, NEVER)
