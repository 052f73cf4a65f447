"""The frequent poll. It asks only questions that Airflow answers from an index."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile

from sla_gate.airflow import Airflow
from sla_gate.airflow.paging import PAGE_ROWS
from sla_gate.collect.pace import Going
from sla_gate.collect.queue import Priority, Reading
from sla_gate.collect.reconcile import FEW, FINISHED
from sla_gate.collect.writer import MirrorWriter, reaches_end, rows_in
from sla_gate.model import Listing, Run, RunState, Task
from sla_gate.model.progress import RunKey, Scan
from sla_gate.store import Transaction
from sla_gate.store.mirror import runs, tasks

FEWEST_NEWEST = 3  # each row of a list costs Airflow 3 as much as the rest of the request
SHORT_PAGE_WITHIN = timedelta(seconds=10)
ALL_NEW_RUNS_EVERY = timedelta(minutes=1)
DUE_LATELY = timedelta(days=1)
MARKERS = 10  # a scan back to the last poll ends at any of so many runs, in case some were deleted
FIRST_LOAD = timedelta(days=2)
LEAST_SCANNED = 1000
MOST_ACTIVE_TASKS = 5000
BACKLOG_FROM = timedelta(minutes=1)  # a shorter wait may be only the start of a worker
BACKLOG_LASTS = timedelta(minutes=10)  # from one start to the next
FULL_FROM = 0.9  # of the most tasks that ever ran at once; Airflow does not say how many may
FAILURES_DUE_WITHIN = timedelta(days=2)  # a daily run's logical date is a day before it is due
STAMP_MARGIN = timedelta(seconds=30)  # a run that this misses is read by its id


class Activity:
    def __init__(self, airflow: Airflow, writer: MirrorWriter) -> None:
        self._airflow, self._writer = airflow, writer
        self._stored: dict[str, tuple[int, Hashable]] = {}
        self._arrivals = 0  # new runs a poll, lately
        self.going = Going(runs=1, tasks=1)  # until they have been listed
        self.calls_for_a_full_poll = False  # a quick one has found something that only a full one explains
        self._oldest_due: datetime | None = None  # among the running runs
        self._failures: set[Run | Task] = set()  # as last listed
        self._failed_tasks: dict[datetime, Sequence[Task]] = {}  # the last list, by the time that it began

    def running_tasks(self) -> Reading:
        return Reading("running tasks", self._poll_tasks, Priority.URGENT)

    def quick_poll(self) -> Reading:
        """A failure shows first in the list of running tasks. If that is long, it asks for failures."""
        if self.going.fills_a_page:
            return Reading("new failures", self._poll_failures, Priority.URGENT, is_optional=True)
        return self.running_tasks()

    def _poll_failures(self) -> None:
        """What this misses, through a wrong clock or an old due time, the next full poll finds."""
        airflow, now = self._airflow, self._airflow.now()
        since = (self._writer.progress.runs_at or now) - STAMP_MARGIN
        due_since = max(self._oldest_due or now, now - FAILURES_DUE_WITHIN)
        failed_tasks = self._read_failed_tasks(since, min(due_since, since))
        failed_runs = airflow.runs(
            states=(RunState.FAILED,),
            updated_since=since,
            due_since=now - FAILURES_DUE_WITHIN,
            limit=PAGE_ROWS,
            count=False,
        )
        before, self._failures = self._failures, {*failed_tasks, *failed_runs.items}
        if not self._failures <= before:
            self.calls_for_a_full_poll = True
            with self._writer.write() as tx:
                tasks.put(tx, failed_tasks, now)

    def _read_failed_tasks(self, since: datetime, due_since: datetime) -> Sequence[Task]:
        """Airflow searches once for the count and once for the rows. Airflow 3 can be spared the second."""
        airflow, known = self._airflow, self._failed_tasks.get(since, ())
        read = partial(airflow.tasks, states=("failed",), updated_since=since, run_due_since=due_since)
        if airflow.session.major == 2 or read(limit=0).total != len(known):
            known = read(limit=PAGE_ROWS).items
            self._failed_tasks = {since: known}
        return known

    def poll_runs(self, *, sweeping: bool) -> None:
        """New runs, and the running and queued ones. Any that has left those lists is marked as lost."""
        airflow, progress = self._airflow, self._writer.progress
        progress.version = airflow.version()  # its answer also sets the clock
        now = airflow.now()
        of_all = sweeping or not progress.newest_at or abs(now - progress.newest_at) >= ALL_NEW_RUNS_EVERY
        # Airflow 2 has only the logical date to bound this by, which may lie far before the due time.
        due_since = None if of_all or airflow.session.major == 2 else now - DUE_LATELY
        was_just_polled = progress.runs_at and abs(now - progress.runs_at) <= SHORT_PAGE_WITHIN
        limit = (
            min(FEWEST_NEWEST + 3 * self._arrivals, PAGE_ROWS)
            if was_just_polled and not of_all
            else PAGE_ROWS
        )
        # In the order of a run's life, so that one which moves on meanwhile is in a later list.
        queued = airflow.runs(states=(RunState.QUEUED,), limit=PAGE_ROWS)
        running = airflow.runs(states=(RunState.RUNNING,))
        newest = airflow.runs(due_since=due_since, limit=limit, count=False)
        now = min(now, airflow.now())
        count = running.total or sum(run.state is RunState.RUNNING for run in newest.items)
        self.going = replace(self.going, runs=count)
        self._oldest_due = min((run.due for run in running.items), default=None)
        progress.began = progress.began or now
        self._follow_newest(newest, now, due_since, of_all=of_all)
        if self._is_news("runs", (newest.items, newest.unreadable, running, queued)):
            with self._writer.write() as tx:
                for listing in (queued, running, newest):
                    self._writer.put_runs(tx, listing, now)
                self._find_lost(tx, running, queued, newest, now)
            self._remember("runs", (newest.items, newest.unreadable, running, queued))
        progress.runs_at, self.calls_for_a_full_poll = now, False

    def _poll_tasks(self) -> None:
        """The queued and running tasks. One that has left the list may have failed."""
        if not self.going.most:
            return
        listing: Listing[Task] = Listing((), 0, complete=True)
        if self.going.runs:
            listing = self._airflow.tasks(states=tasks.ACTIVE_STATES, limit=MOST_ACTIVE_TASKS)
        now, starts = self._airflow.now(), self._writer.progress.pool_starts
        self.going = replace(self.going, tasks=len(listing.items))
        if not self._is_news("tasks", listing):
            return
        for task in listing.items:
            if task.state == "running" and task.started:
                starts[task.pool] = max(task.started, starts.get(task.pool, task.started))
        with self._writer.write() as tx:
            listed = {(task.dag_id, task.run_id, task.key) for task in listing.items}
            left = [task for task in tasks.active(tx) if (task.dag_id, task.run_id, task.key) not in listed]
            self._note_backlog(listing.items, tasks.started_after_waiting(tx, listing.items, BACKLOG_FROM))
            tasks.put(tx, listing.items, now)
            tasks.mark_inactive(tx, left)
            # Airflow 2.9 leaves a failed task with the stamp of its start.
            since = {
                key: min(task.started or task.waiting_since or now for task in of_run)
                for key, of_run in tasks.by_run(left).items()
            }
            unknown = runs.mark_unread(tx, since)  # they began after the last full poll
            self.calls_for_a_full_poll |= bool(unknown)
        self._remember("tasks", listing)

    def _note_backlog(self, listed: Iterable[Task], waited: Iterable[Task]) -> None:
        """A task that waited for a full pool says nothing of the executor."""
        progress = self._writer.progress
        full = {name for name, pool in progress.pools.items() if pool.full}
        starts = [task.started for task in waited if task.pool not in full]
        running = [task.started for task in listed if task.state == "running" and task.started]
        progress.most_running = max(progress.most_running, len(running))
        # While the executor stays full, a task of high priority that takes a slot at once moves it too.
        if progress.backlog_moved_at and len(running) >= FULL_FROM * progress.most_running:
            starts += (start for start in running if start <= progress.backlog_moved_at + BACKLOG_LASTS)
        progress.backlog_moved_at = max(filter(None, [progress.backlog_moved_at, *starts]), default=None)

    def _is_news(self, name: str, reading: Hashable) -> bool:
        """An idle Airflow gives the same answer again and again, which is not worth a transaction."""
        return self._stored.get(name) != (self._writer.revision, reading)

    def _remember(self, name: str, reading: Hashable) -> None:
        revision = self._writer.revision
        current = {key: (revision, value) for key, (at, value) in self._stored.items() if at == revision - 1}
        self._stored = current | {name: (revision, reading)}

    def _follow_newest(
        self, page: Listing[Run], now: datetime, due_since: datetime | None, *, of_all: bool
    ) -> None:
        """Opens a scan for the rest, if the page does not reach back to the last one."""
        progress, keys = self._writer.progress, _keys(page)
        last_poll = progress.runs_at or now
        arrivals = sum(1 for _ in takewhile(lambda key: key not in progress.newest_due_lately, keys))
        self._arrivals = max(arrivals, self._arrivals // 2)
        scan = Scan(now, due_since=due_since, least=LEAST_SCANNED, offset=rows_in(page))
        if progress.newest is None:
            progress.has_every_run = reaches_end(page)
            floor, is_gap = min(now - FIRST_LOAD, last_poll), progress.runs_at is not None
            scan = replace(scan, until_ended=floor, is_first_load=True, is_gap=is_gap)
        else:
            markers = progress.newest if of_all else progress.newest_due_lately
            is_gap = set(keys).isdisjoint((*markers, *progress.newest_due_lately))
            scan = replace(
                scan, until_runs=markers, until_ended=last_poll - DUE_LATELY, is_gap=is_gap, is_urgent=is_gap
            )
        if not reaches_end(page) and set(keys).isdisjoint(scan.until_runs):
            progress.scans.append(scan)
        if of_all:
            progress.newest, progress.newest_at = keys[:MARKERS], now
        lately = [key for key, run in zip(keys, page.items, strict=True) if run.due >= now - DUE_LATELY / 2]
        progress.newest_due_lately = tuple(lately[:MARKERS]) or keys[:MARKERS]

    def _find_lost(
        self,
        tx: Transaction,
        running: Listing[Run],
        queued: Listing[Run],
        newest: Listing[Run],
        now: datetime,
    ) -> None:
        progress, uncounted = self._writer.progress, False
        lost: dict[RunKey, datetime] = {}
        for state, listing in ((RunState.RUNNING, running), (RunState.QUEUED, queued)):
            known = runs.unfinished(tx, state)
            if reaches_end(listing) or state is RunState.RUNNING:
                seen = {*_keys(listing), *listing.unreadable, *_keys(newest)}
                lost |= {key: run.due for key, run in known.items() if key not in seen and not run.lost}
            else:
                uncounted = listing.total < len(known)
                if listing.total > len(known) and not any(scan.states == (state,) for scan in progress.scans):
                    progress.scans.append(Scan(now, states=(state,), offset=rows_in(listing)))
        runs.mark_lost(tx, lost)
        if len(lost) > FEW or uncounted:
            due_since = None if uncounted or self._airflow.session.major == 2 else min(lost.values())
            since = (progress.runs_at or now) - STAMP_MARGIN
            progress.scans.append(
                Scan(
                    now,
                    states=FINISHED,
                    updated_since=since,
                    due_since=due_since,
                    is_gap=uncounted,
                    is_urgent=True,
                )
            )


def _keys(listing: Listing[Run]) -> tuple[RunKey, ...]:
    return tuple((run.dag_id, run.run_id) for run in listing.items)
