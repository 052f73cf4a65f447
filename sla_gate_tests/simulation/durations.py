"""How much a task's duration varies. `python -m benchmarks.forecast.traces.fit` gives the constants.

They are fitted to 18,172 durations of 77 CI jobs of Bitcoin Core and Julia; that package names the sources.
A duration is the task's median times exp(spread * shape), where the shape is read off at a normal score.
"""

from bisect import bisect
from math import exp, sqrt

SCORES = tuple(n / 2 for n in range(-7, 8))
SHAPE = (-5.52, -2.77, -2.22, -1.76, -1.15, -0.65, -0.29, 0.0, 0.43, 1.01, 1.66, 2.66, 3.51, 5.15, 8.78)
SPREADS = (0.05, 0.06, 0.1, 0.12, 0.13, 0.14, 0.17, 0.22, 0.27, 0.47)  # equally likely
# The correlations of the scores.
WITHIN_A_RUN = 0.16
FROM_RUN_TO_RUN = 0.27


class Noise:
    """The factors by which one task's tries differ from its median, one after another."""

    def __init__(self, random):
        self._random = random
        self._spread = random.choice(SPREADS)
        self._score = random.gauss(0, 1)

    def next(self, run_score):
        """`run_score` is a standard normal value that all tasks of the run share."""
        kept = FROM_RUN_TO_RUN / (1 - WITHIN_A_RUN)
        self._score = kept * self._score + sqrt(1 - kept**2) * self._random.gauss(0, 1)
        score = sqrt(WITHIN_A_RUN) * run_score + sqrt(1 - WITHIN_A_RUN) * self._score
        return exp(self._spread * _shape_at(score))


def _shape_at(score):
    score = min(max(score, SCORES[0]), SCORES[-1])
    above = min(bisect(SCORES, score), len(SCORES) - 1)
    share = (score - SCORES[above - 1]) / (SCORES[above] - SCORES[above - 1])
    return SHAPE[above - 1] + share * (SHAPE[above] - SHAPE[above - 1])
