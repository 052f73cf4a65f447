"""`stale`: no success for `fresh_within`, or, under `sla: auto`, no run for far longer than is usual."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from sla_gate.detect.context import DagContext
from sla_gate.detect.detectors.missed import STOPPED_FOR
from sla_gate.detect.evaluation import WINDOW
from sla_gate.detect.rhythm import Rhythm, rhythm_of
from sla_gate.detect.timetable import fitted_timetable
from sla_gate.detect.which_runs import Work
from sla_gate.detect.work import judge_work
from sla_gate.humanize import format_duration
from sla_gate.model import Detail, Fact, Finding, Kind, RunState, RunType, Severity
from sla_gate.model.airflow import asset_named_by


@dataclass(frozen=True)
class NotFresh(Detail, tag="not_fresh"):
    limit: timedelta
    last_success: datetime | None
    from_outside: bool = False  # it is an asset that no DAG produces

    @property
    def needs_scheduler(self) -> bool:
        return not self.from_outside

    def summary(self, finding: Finding) -> str:
        if asset_named_by(finding.dag_id):
            return self._of_asset(finding)
        what = "no recent run has succeeded"
        if last := self.last_success:
            what = f"its last success ended {finding.when(last)}, {format_duration(finding.now - last)} ago"
        return f"{finding.dag_id} is stale: {what}, and it must succeed every {format_duration(self.limit)}."

    def _of_asset(self, finding: Finding) -> str:
        what = "Airflow shows no update of it"
        if last := self.last_success:
            what = f"it was last updated {finding.when(last)}, {format_duration(finding.now - last)} ago"
        return (
            f"{finding.dag_id} is stale: {what}, and it must be updated every {format_duration(self.limit)}."
        )


@dataclass(frozen=True)
class NotStarted(Detail, tag="not_started"):
    usual_gap: timedelta
    last_run: datetime
    expected: datetime | None = None

    def summary(self, finding: Finding) -> str:
        usual, ago = format_duration(self.usual_gap), format_duration(finding.now - self.last_run)
        return (
            f"{finding.dag_id} is stale: it usually runs every {usual}, but nothing has "
            f"started it since {finding.when(self.last_run)}, {ago} ago."
        )

    def facts(self, finding: Finding) -> Iterator[Fact]:
        if self.expected:
            yield Fact("Expected", f"About {finding.when(self.expected)}")

    def ending(self, finding: Finding) -> str:
        return f"{finding.dag_id} is running again."


def detect(context: DagContext) -> None:
    if context.rule.fresh_within:
        _freshness(context, context.rule.fresh_within)
    elif context.rule.sla == "auto" and not context.is_left_paused:
        _rhythm(context)


def learn_rhythm(context: DagContext) -> Rhythm | None:
    """Returns the rhythm of the recent runs, if the DAG gives no other sign of when its next one is due."""
    if (
        context.dag.next_due
        or context.rule.schedule
        or not context.require_past()
        or fitted_timetable(context)
    ):
        return None
    rhythm = rhythm_of((one.run.due for one in context.runs if context.is_owed(one)), context.rule.zone)
    return rhythm if rhythm and rhythm.is_known else None


def is_expected(context: DagContext, rhythm: Rhythm) -> bool:
    """Whether a next run can be expected. Runs that people start must have been regular for that."""
    by_hand = all(one.run.run_type is RunType.MANUAL for one in context.runs if context.is_owed(one))
    return not by_hand or context.facts.is_triggered or rhythm.is_regular


def _rhythm(context: DagContext) -> None:
    if context.unfinished or (rhythm := learn_rhythm(context)) is None:
        return
    runs = [one.run for one in context.runs if one.run.run_type is not RunType.BACKFILL]
    last = runs[-1]
    # Most runs come long before this, which spares the forecast and the reading of earlier days.
    if not context.wait_until(
        max(last.due + rhythm.usual_gap / 2, last.ended or last.due) + rhythm.least_margin
    ):
        return
    if len(context.facts.attempts) >= WINDOW:
        rhythm = Rhythm({*context.facts.dues(), *(run.due for run in runs)}, context.rule.zone)
    expected = rhythm.next_after(last.due)
    since = rhythm.overdue_after(last.due, _resumed_at(context, expected, rhythm.margin))
    if since < context.watched_since - STOPPED_FOR or not is_expected(context, rhythm):
        return
    if context.wait_until(since):
        detail = NotStarted(rhythm.usual_gap, last.due, expected)
        context.find_absence(Finding(Kind.STALE, Severity.WARNING, detail, since, context.dag_id))


def _resumed_at(context: DagContext, expected: datetime, margin: timedelta) -> datetime | None:
    """Returns the end of a pause or an import error that may have cost the DAG its expected run."""
    start, end = context.facts.mirrored.was_unavailable_since, context.facts.mirrored.available_since
    if start is None or end is None:
        return end
    leeway = min(end - start, margin)
    return end if start - leeway <= expected <= end + leeway else None


def _freshness(context: DagContext, limit: timedelta) -> None:
    last, sure = _last_success(context)
    if last:
        since = last + limit
    else:
        # A DAG that appeared while we watched gets the time to run once.
        known_since = context.facts.mirrored.known_since
        since = known_since + limit if known_since else context.watched_since
    if context.wait_until(since):
        detail = NotFresh(limit, last, from_outside=bool(context.dag.asset) and not context.facts.edges)
        finding = Finding(Kind.STALE, Kind.STALE.severity, detail, since, context.dag_id)
        context.find_absence(finding, confirmed=sure and context.require_past(urgent=True))


def _last_success(context: DagContext) -> tuple[datetime | None, bool]:
    """When the newest data was last delivered, and whether no later run is still in doubt."""
    green = [one for one in context.facts.attempts if one.run.state is RunState.SUCCESS and one.run.ended]
    green.sort(key=lambda one: one.run.ended or context.now, reverse=True)
    sure = True
    for index, attempt in enumerate(green):
        run = attempt.run
        # A run that stands in for owed ones must also cover those that were due when it began.
        due = [] if context.is_owed(attempt) else [one for one in context.runs if one.run.due <= run.attempt]
        delivered = [one for one in green[index + 1 :] if one.did_work is not False]
        if any(context.is_owed(one) and one.run.covers > run.covers for one in (*due, *delivered)):
            continue
        work = judge_work(context, attempt, prove=attempt.latest and bool(context.open_findings(Kind.STALE)))
        if work is Work.DONE:
            return run.ended, sure
        sure = sure and work is not Work.UNKNOWN
    return None, sure
