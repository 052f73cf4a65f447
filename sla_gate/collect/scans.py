"""Long lists, read one page at a time: gaps in the new runs, the first load, and reconciling."""

from datetime import datetime, timedelta

from sla_gate.airflow import Airflow, AirflowError, Unreachable
from sla_gate.airflow.paging import PAGE_ROWS
from sla_gate.collect.writer import MirrorWriter, reaches_end, rows_in
from sla_gate.model import Listing, Run, RunState
from sla_gate.model.progress import Progress, Scan
from sla_gate.store.mirror import runs, tasks

FINISHED = (RunState.SUCCESS, RunState.FAILED)

RECONCILE_EVERY = timedelta(minutes=5)
STAMP_ERROR = timedelta(minutes=20)  # each row is stamped by the clock of whichever machine saves it
RECENT = timedelta(days=1)
MOST_FAILURES = 2000
REST_FACTOR = 5  # a question that times out must not take all of our time, or of Airflow's database


def next_to_read(progress: Progress, now: datetime, *, only_urgent: bool) -> Scan | None:
    """The newest of the urgent ones has the newest failures. The others take turns."""
    urgent = next((scan for scan in reversed(progress.scans) if scan.is_urgent), None)
    if urgent or only_urgent:
        return urgent
    for index, scan in enumerate(progress.scans):
        if not (scan.retry_at and timedelta() < scan.retry_at - now <= RECONCILE_EVERY):
            progress.scans.append(progress.scans.pop(index))
            return scan
    return None


def read_page(airflow: Airflow, writer: MirrorWriter, scan: Scan) -> None:
    began = airflow.now()
    try:
        (_read_tasks if scan.of_tasks else _read_runs)(airflow, writer, scan)
    except AirflowError:
        scan.retry_at = began + min(REST_FACTOR * (airflow.now() - began), RECONCILE_EVERY)
        raise


def _read_tasks(airflow: Airflow, writer: MirrorWriter, scan: Scan) -> None:
    read_at = airflow.now()
    failed = airflow.tasks(
        states=("failed",), updated_since=scan.updated_since, offset=scan.offset, limit=PAGE_ROWS
    )
    if failed.items:
        with writer.write() as tx:
            tasks.put(tx, failed.items, read_at)
    _advance(writer.progress, scan, rows_in(failed), reaches_end(failed, scan.offset))


def _read_runs(airflow: Airflow, writer: MirrorWriter, scan: Scan) -> None:
    read_at, progress = airflow.now(), writer.progress
    page = airflow.runs(
        states=scan.states,
        updated_since=scan.updated_since,
        due_since=scan.due_since,
        due_until=scan.due_until,
        offset=scan.offset,
        limit=PAGE_ROWS,
        count=False,
    )
    at_the_end = reaches_end(page, scan.offset)
    if rows_in(page):
        with writer.write() as tx:
            writer.put_runs(tx, page, read_at)
    progress.has_every_run |= scan.is_first_load and at_the_end
    _advance(progress, scan, rows_in(page), at_the_end or _has_arrived(scan, page))


def reconciling_is_due(progress: Progress, now: datetime) -> bool:
    if any(scan.of_tasks and not scan.is_failing for scan in progress.scans):  # the last round's last scan
        return False
    return progress.reconciled_at is None or abs(now - progress.reconciled_at) >= RECONCILE_EVERY


def begin_reconciling(airflow: Airflow, writer: MirrorWriter) -> None:
    """Opens the scans that find what the frequent poll cannot: late commits, and old runs that changed."""
    progress, now = writer.progress, airflow.now()
    _find_lost_in_the_queue(airflow, writer)
    is_first = progress.reconciled_at is None
    # By id, so that no timestamp can hide a failure.
    scans = [Scan(now, states=(RunState.FAILED,), most=MOST_FAILURES if is_first else PAGE_ROWS)]
    if progress.reconciled_at:
        since = min(progress.reconciled_at, now) - STAMP_ERROR
        # The first of these is answered from an index. The second is not, but is nearly always one page.
        scans.append(Scan(now, states=FINISHED, updated_since=since, due_since=now - RECENT))
        scans.append(Scan(now, states=FINISHED, updated_since=since, due_until=now - RECENT))
    since = min(progress.reconciled_at or now - RECENT, now) - RECENT
    scans.append(Scan(now, of_tasks=True, updated_since=since, most=MOST_FAILURES))
    for scan in scans:
        _open(progress, scan)
    progress.reconciled_at = now


def _open(progress: Progress, scan: Scan) -> None:
    """A scan that keeps failing starts again in the new one's place, so that they do not pile up."""
    for old in progress.scans:
        if old.is_failing and not old.is_urgent and _question(old) == _question(scan):
            old.due_until, old.offset = scan.due_until, 0  # its other bounds are wider than the new ones
            return
    progress.scans.append(scan)


def _question(scan: Scan) -> tuple[object, ...]:
    return scan.of_tasks, scan.states, scan.due_since is None, scan.due_until is None


def _find_lost_in_the_queue(airflow: Airflow, writer: MirrorWriter) -> None:
    """The frequent poll reads one page of queued runs, and only counts the rest."""
    with writer.store.read() as tx:
        known = runs.unfinished(tx, RunState.QUEUED)
    if len(known) <= PAGE_ROWS:
        return
    read_at, queued = airflow.now(), airflow.runs(states=(RunState.QUEUED,))
    if not reaches_end(queued):
        raise Unreachable("Airflow gave only part of its queued runs.")
    with writer.write() as tx:
        writer.put_runs(tx, queued, read_at)
        runs.mark_lost(tx, known.keys() - {(run.dag_id, run.run_id) for run in queued.items})


def _has_arrived(scan: Scan, page: Listing[Run]) -> bool:
    if any((run.dag_id, run.run_id) in scan.until_runs for run in page.items):
        return True
    floor = scan.until_ended
    return bool(
        floor and scan.offset >= scan.least and all(run.ended and run.ended < floor for run in page.items)
    )


def _advance(progress: Progress, scan: Scan, rows: int, is_done: bool) -> None:
    # New rows push old ones down the list, so an offset repeats some and skips none.
    scan.offset, scan.retry_at = scan.offset + rows, None
    if is_done or (scan.most is not None and scan.offset >= scan.most):
        progress.scans.remove(scan)
