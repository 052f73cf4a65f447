"""`sla: auto`: a limit learnt from the runs that did their work."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from statistics import median_low, quantiles

from sla_gate.model import Run

RUNS_KEPT = 50
RUNS_NEEDED = 10  # with fewer, the limit is a generous one
FACTOR = 1.5
LEAST_MARGIN = timedelta(minutes=2)
GENEROUS_FACTOR = 4
GENEROUS_MARGIN = timedelta(hours=1)
WITHOUT_HISTORY = timedelta(days=1)
# A limit that one run in a thousand passes is passed twice a week by a DAG that runs every 5 minutes.
OFTEN = timedelta(minutes=45)
SLOW_IN_A_ROW = 3
SLOW_ALONE_FROM = timedelta(minutes=25)
LONGEST_QUEUE = timedelta(hours=2)  # that a learnt limit excuses
HUNG_AFTER = timedelta(days=1)  # a report counts a run over a learnt limit as a miss only after this


def auto_sla(seconds: Sequence[float], slow_mode: timedelta = timedelta()) -> timedelta:
    """Returns the limit learnt from past durations, oldest first. A length that was seen twice is usual."""
    if not seconds:
        return WITHOUT_HISTORY
    if len(seconds) < RUNS_NEEDED:
        longest = timedelta(seconds=max(seconds))
        return max(longest * GENEROUS_FACTOR, longest + GENEROUS_MARGIN)
    p95 = quantiles(seconds[-RUNS_KEPT:], n=20, method="inclusive")[-1]
    return max(least_auto_sla(seconds), limit_above(max(timedelta(seconds=p95), slow_mode)))


def least_auto_sla(seconds: Iterable[float]) -> timedelta:
    """Returns a limit that `auto_sla` never goes below while these durations are among its runs."""
    return limit_above(timedelta(seconds=sorted(seconds)[-2]))


def limit_above(usual: timedelta) -> timedelta:
    return max(usual * FACTOR, usual + LEAST_MARGIN)


def far_over(limit: timedelta) -> timedelta:
    """Returns the length from which one run is slow by itself, for a DAG that runs often."""
    return max(limit, SLOW_ALONE_FROM)


def daily_longest(runs: Iterable[Run]) -> timedelta:
    """The length that the longest run of a day reaches on most days, if there were several."""
    longest: dict[int, timedelta] = defaultdict(timedelta)
    for run in runs:
        day = run.attempt.toordinal()
        longest[day] = max(longest[day], run.duration or timedelta())
    return median_low(longest.values()) if len(longest) > 1 else timedelta()
