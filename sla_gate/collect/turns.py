"""Round robin."""

from collections import deque
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def take_turn(jobs: deque[T], step: Callable[[T], bool]) -> bool:
    """Tries each job until one has work, and leaves that one last in line. False if none has."""
    for _ in range(len(jobs)):
        jobs.rotate(-1)
        if step(jobs[-1]):
            return True
    return False
