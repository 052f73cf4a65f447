"""`poll_every: auto`: spaces the polls so that we take at most about 5% of one API worker's time.

A full poll lists all that is going. Between two of them, quick polls of one request each look for failures.
"""

import math
from collections import deque
from dataclasses import dataclass, field
from enum import Enum, auto
from statistics import median_low

SHARE = 0.045
LONGEST_PAUSE = 5.0
LONGEST_BUSY_PAUSE = 20.0  # between two full polls, with quick ones in between
SHORTEST_QUICK_PAUSE = 0.1
SHORTEST_PAUSE = {2: 4.0, 3: 1.0}  # by version: on Airflow 2, each login check reads megabytes
REQUESTS_OF_A_FULL_POLL = 3  # at least
POLLS_REMEMBERED = 5  # their median counts, so that one stalled reply does not slow the next alerts
OTHER_WORK_FADES_IN = 120.0


class Load(Enum):
    """How much is going in Airflow. It decides what a quick poll asks."""

    IDLE = auto()  # no task is running, so there are no quick polls
    LIGHT = auto()  # the running tasks: a failure shows there first
    BUSY = auto()  # the runs that have just failed: the lists of what is going are long


# What the polls keep, whatever the other jobs take. It is most where it makes alerts sooner.
LEAST_SHARE = {Load.IDLE: 0.03, Load.LIGHT: 0.04, Load.BUSY: 0.03}


@dataclass(frozen=True)
class Pauses:
    """The seconds from the end of a poll to the next one, and from a full one to the next full one."""

    any: float
    full: float


@dataclass
class Pace:
    """All figures are seconds. It is only a cache: a new one starts at the quickest pace."""

    other_share: float = 0
    _full: deque[float] = field(default_factory=lambda: deque(maxlen=POLLS_REMEMBERED))
    _quick: deque[float] = field(default_factory=lambda: deque(maxlen=POLLS_REMEMBERED))
    _polled: float = 0  # the part of this pass that its poll usually takes

    @property
    def full_cost(self) -> float:
        return median_low(self._full or [0])

    def note_poll(self, seconds: float, *, full: bool) -> None:
        recent = self._full if full else self._quick
        recent.append(seconds)
        self._polled += min(seconds, median_low(recent))

    def note_pass(self, seconds: float, elapsed: float) -> None:
        """Takes all that a pass cost, and the time since the last one."""
        other, self._polled = max(seconds - self._polled, 0), 0
        faded = self.other_share * math.exp(-max(elapsed, 0) / OTHER_WORK_FADES_IN)
        self.other_share = min(faded + other / OTHER_WORK_FADES_IN, SHARE)

    def pauses(self, major: int, load: Load) -> Pauses:
        share, shortest = max(SHARE - self.other_share, LEAST_SHARE[load]), SHORTEST_PAUSE[major]
        # Bounded, or a few stalled quick polls would be the last ones ever made.
        quick_cost = min(median_low(self._quick or [0]), self.full_cost / REQUESTS_OF_A_FULL_POLL)
        if load is Load.LIGHT:
            full = _within(shortest, self.full_cost / (share / 4), LONGEST_PAUSE)
            quick = _within(SHORTEST_QUICK_PAUSE, quick_cost / (share * 3 / 4), LONGEST_PAUSE)
        elif load is Load.BUSY:
            full = _within(shortest, self.full_cost / (share * 2 / 3), LONGEST_BUSY_PAUSE)
            quick = _within(shortest, quick_cost / (share / 3), LONGEST_PAUSE)
        else:
            full = quick = _within(shortest, self.full_cost / share, LONGEST_PAUSE)
        return Pauses(min(quick, full), full)


def _within(shortest: float, seconds: float, longest: float) -> float:
    return min(max(seconds, shortest), longest)
