"""When a run will deliver if nobody acts, and what holds it up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from itertools import islice

from sla_gate.detect.upstream.durations import Span
from sla_gate.model.progress import Need
from sla_gate.model.upstream import Trouble, Upstream

NEVER = datetime(9000, 1, 1, tzinfo=timezone.utc)
LONG_AGO = datetime(2000, 1, 1, tzinfo=timezone.utc)
# These keep the cost of a step the same, however much lies upstream of it.
MOST_CAUSES = 8
MOST_NEEDS = 20

_WORST_FIRST = {trouble: place for place, trouble in enumerate(Trouble)}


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
        """Of a run that begins its work once this has delivered, and no earlier than `start`."""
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
