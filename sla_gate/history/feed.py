"""Reads a long list of Airflow's in batches, and resumes from a stored bookmark."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Generic, TypeVar

from sla_gate.collect.reconcile import STAMP_ERROR
from sla_gate.model import Listing
from sla_gate.store import Store
from sla_gate.store.mirror import past

OnProgress = Callable[[str, int, int], None]  # what is being done, how much of it is, and out of how much
T = TypeVar("T")

BATCH_ROWS = 2000
FINEST_GAP = timedelta(seconds=1)

log = logging.getLogger(__name__)


def no_progress(step: str, done: int, total: int) -> None:
    """Stands in where no progress bar is shown."""


def all_rows(listing: Listing[T], what: str) -> tuple[T, ...]:
    if not listing.complete:
        log.warning("Airflow gave only %s of %s %s.", len(listing.items), listing.total, what)
    return listing.items


@dataclass(frozen=True)
class _Stretch(Generic[T]):
    since: datetime
    until: datetime
    read_at: datetime
    first: Listing[T]  # one row, and the total


@dataclass(frozen=True)
class Feed(Generic[T]):
    """A list of Airflow's, read by time of change: that stays put while rows change, and offsets do not."""

    name: str
    read: Callable[..., Listing[T]]
    now: Callable[[], datetime]
    store: Store
    floor: datetime
    progress: OnProgress

    def batches(self) -> Iterator[tuple[tuple[T, ...], datetime]]:
        """Yields what changed since the bookmark, oldest first, and when it was read.

        The bookmark moves when the next batch is asked for.
        """
        whole = self._count(self._resume_at(), self.now())
        total, done = whole.first.total, 0
        for rows, read_at, until in self._halving(whole, newest_first=False):
            yield rows, read_at
            self._bookmark(until)
            self.progress(f"Reading {self.name}", done := min(done + len(rows), total), total)

    def newest_batches(self, most: int) -> Iterator[tuple[tuple[T, ...], datetime]]:
        """As `batches`, but it stops after about `most` rows, and the older ones are never read."""
        whole = self._count(self._resume_at(), self.now())
        total, done = min(whole.first.total, most), 0
        for rows, read_at, _ in self._halving(whole, newest_first=True, most=most):
            yield rows, read_at
            self.progress(f"Reading {self.name}", min(done := done + len(rows), total), total)
            if done >= most:
                break
        self._bookmark(whole.until)

    def _halving(
        self, stretch: _Stretch[T], *, newest_first: bool, most: int | None = None
    ) -> Iterator[tuple[tuple[T, ...], datetime, datetime]]:
        """Yields each stretch's rows, time of reading and end, halving one that is too full or incomplete."""
        since, until, first = stretch.since, stretch.until, stretch.first
        read = partial(self.read, updated_since=since, updated_until=until)
        finest = until - since <= FINEST_GAP
        if first.total <= BATCH_ROWS or finest:
            listing = first if first.complete else read(limit=most)
            if listing.complete or finest:
                yield listing.items if most else all_rows(listing, self.name), stretch.read_at, until
                return
        middle = since + (until - since) / 2
        for half in sorted([(since, middle), (middle, until)], reverse=newest_first):
            yield from self._halving(self._count(*half), newest_first=newest_first, most=most)

    def _count(self, since: datetime, until: datetime) -> _Stretch[T]:
        read_at = self.now()
        return _Stretch(since, until, read_at, self.read(updated_since=since, updated_until=until, limit=1))

    def _resume_at(self) -> datetime:
        with self.store.read() as tx:
            since, until = past.bookmark(tx, self.name) or (self.floor, self.floor)
        # A bookmark that starts above the floor was made while less history was kept.
        return max(until - STAMP_ERROR, self.floor) if since <= self.floor else self.floor

    def _bookmark(self, until: datetime) -> None:
        with self.store.write() as tx:
            past.set_bookmark(tx, self.name, self.floor, until)
