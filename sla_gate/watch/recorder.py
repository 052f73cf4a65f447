"""Commits evaluations: incidents, their alerts, results and the cursor change in one transaction."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial

from sla_gate.clock import is_due
from sla_gate.collect import MirrorWriter
from sla_gate.collect.queue import Commit, Priority, Reading
from sla_gate.config import RuleSet
from sla_gate.detect.evaluation import Evaluation
from sla_gate.diagnosis import pending
from sla_gate.gate.follow_up import FollowUp
from sla_gate.model import AttemptRecord, Finding, Kind, Result, Severity
from sla_gate.model.airflow import asset_named_by
from sla_gate.services import Services
from sla_gate.store import (
    Transaction,
    audits,
    code_versions,
    explanations,
    incidents,
    outbox,
    problems,
    retries,
    silences,
)
from sla_gate.store.explanations import Wanted
from sla_gate.store.mirror import facts, pruning, wakeups
from sla_gate.watch.evaluate import DagOutcome
from sla_gate.watch.root_cause import save_links
from sla_gate.watch.root_errors import RootErrors
from sla_gate.watch.system_checks import evaluate_system
from sla_gate.why.findings import add_causes, renewed_since, wanted_for

EVALUATION_LASTS = timedelta(seconds=30)
PRUNE_EVERY = timedelta(hours=1)
MOST_LOGS = 20  # in one reading, which starts none after LOGS_STEP
LOGS_STEP = timedelta(seconds=0.5)
MOST_OF_A_DAG = 10  # at once: thousands of runs that are late together have one reason
JUST_ENDED = timedelta(minutes=5)  # the file of a run that ended earlier may have been edited since


class Recorder:
    def __init__(
        self, services: Services, rules: RuleSet, writer: MirrorWriter, deliver: Callable[[], object]
    ) -> None:
        self.healthy = True
        self._services, self._rules, self._writer, self._deliver = services, rules, writer, deliver
        self._root_errors = RootErrors(services, rules)
        self._undiagnosed: list[Finding] = []  # the next ones due
        self._recorded_at: datetime | None = None
        self._usage = services.airflow.usage

    @property
    def has_new_outages(self) -> bool:
        return self._writer.progress.outages.keys() != self._writer.cursor.outages.keys()

    def is_due(self, every: timedelta) -> bool:
        """Reminders and escalations fall due with no change in Airflow."""
        elapsed = self._services.airflow.now() - self._recorded_at if self._recorded_at else every
        return not timedelta() < elapsed < every

    def record(self, outcomes: Sequence[DagOutcome], followed: FollowUp | None, *, has_needs: bool) -> None:
        services, cursor = self._services, self._writer.cursor
        evaluations = [
            *(followed.evaluations if followed else ()),
            *filter(None, (o.evaluation for o in outcomes)),
        ]
        with services.store.read() as tx:
            news = services.incidents.new_failures(tx, evaluations) if evaluations else []
        add_causes(services, evaluations, news)
        self._root_errors.add_to(evaluations)
        self._count_usage()
        now = services.airflow.now()
        with self._writer.write(of_runs=False, passed_at=services.clock()) as tx:
            facts.save(tx, (outcome.row for outcome in outcomes))
            save_links(tx, {one.row["of_dag"]: one.links for one in outcomes if one.links})
            facts.save_attempts(tx, (one for outcome in outcomes for one in outcome.attempts), watched=True)
            facts.save_deadlines(tx, (one for outcome in outcomes for one in outcome.deadlines), watched=True)
            _ask_why(tx, outcomes, now)
            backlog = outbox.backlog(tx, services.clock())
            system = evaluate_system(tx, services.settings, self._rules, cursor, backlog, now)
            self._record(tx, [system, *evaluations], now)
            cursor.first_poll = cursor.first_poll and (has_needs or self._is_loading(tx))
            if followed:
                followed.commit(tx)
            self._take_stock(tx)
            self._prune(tx, now)
        self._recorded_at = now
        if tx.queued_for:
            self._deliver()

    def late_logs(self) -> Iterator[Reading]:
        """Completes the diagnoses whose log came too slowly for the alert, as that of a dead worker does."""
        now = self._services.airflow.now()
        due = [one for one in self._undiagnosed if one.diagnosis and (one.diagnosis.retry_at or now) <= now]
        # Storing them also sends the reminders that are due, which must not go by an old evaluation.
        if due and self._recorded_at and now - self._recorded_at < EVALUATION_LASTS:
            read = partial(self._read_logs, due)
            yield Reading("logs", read, Priority.URGENT, is_optional=True, in_background=True)

    def _read_logs(self, findings: Sequence[Finding]) -> Commit:
        """Several for one commit, which goes through all open incidents."""
        services, diagnosed = self._services, []
        until = services.airflow.now() + LOGS_STEP
        for finding in findings:
            diagnosed.append((finding, pending.read_again(services.airflow, services.settings, finding)))
            if services.airflow.now() >= until:
                break

        def commit(tx: Transaction) -> None:
            services.incidents.attach_diagnoses(tx, diagnosed, services.airflow.now())
            self._take_stock(tx)

        return commit

    def _take_stock(self, tx: Transaction) -> None:
        """Call it after each change to the incidents."""
        found = [state.incident for state in incidents.tracked_of_airflow(tx) if state.is_open]
        self.healthy = not any(
            one.kind is Kind.WATCH_DEGRADED and one.severity is Severity.CRITICAL for one in found
        )
        self._undiagnosed = [one.finding for one in problems.next_to_diagnose(tx, MOST_LOGS)]

    def _count_usage(self) -> None:
        usage, progress = self._services.airflow.usage, self._writer.progress
        progress.requests += usage.requests - self._usage.requests
        progress.request_seconds += usage.seconds - self._usage.seconds
        self._usage = usage

    def _record(self, tx: Transaction, evaluations: Sequence[Evaluation], now: datetime) -> None:
        """What was wrong before the watch began goes out as one summary. What happens meanwhile does not."""
        cursor, record = self._writer.cursor, self._services.incidents.record
        progress = cursor.progress
        if not (cursor.first_poll and progress.began):
            record(tx, evaluations, now)
            return
        grace = self._services.settings.airflow.grace
        began = progress.began

        def is_old(finding: Finding) -> bool:
            return finding.since <= began + (grace if finding.kind is Kind.DAG_UNAVAILABLE else timedelta())

        old = [one for one in evaluations if all(map(is_old, one.findings))]
        record(tx, old, now, first_poll=True)
        if len(old) < len(evaluations):
            record(tx, [one for one in evaluations if not all(map(is_old, one.findings))], now)

    def _is_loading(self, tx: Transaction) -> bool:
        progress, grace = self._writer.progress, self._services.settings.airflow.grace
        if progress.began is None or progress.inventory_at is None:
            return True
        has_first_scans = any(scan.opened_at <= progress.began + grace for scan in progress.scans)
        return has_first_scans or bool(wakeups.due(tx, progress.began, 1))

    def _prune(self, tx: Transaction, now: datetime) -> None:
        cursor = self._writer.cursor
        if is_due(cursor.pruned_at, PRUNE_EVERY, now):
            cursor.pruned_at = now
            for table in (pruning, incidents, audits, retries, silences, outbox, explanations, code_versions):
                table.prune(tx, now - self._services.settings.keep_history)


def _ask_why(tx: Transaction, outcomes: Sequence[DagOutcome], now: datetime) -> None:
    """Notes which runs are to be explained, and which DAGs' code is to be read."""
    explanations.ask_for(tx, (wanted for outcome in outcomes for wanted in _newest(outcome, now)), now)
    good = (record.run for outcome in outcomes for record in _of_dag(outcome) if record.did_work)
    code_versions.ask_for(tx, (run for run in good if run.ended and now - run.ended <= JUST_ENDED), now)


def _newest(outcome: DagOutcome, now: datetime) -> list[Wanted]:
    wanted = sorted(_wanted(outcome, now), key=lambda one: (one.is_late, one.until), reverse=True)
    chosen = list(dict.fromkeys(one.key for one in wanted))[:MOST_OF_A_DAG]
    return [one for one in wanted if one.key in chosen]


def _wanted(outcome: DagOutcome, now: datetime) -> Iterator[Wanted]:
    yield from wanted_for(outcome.evaluation.findings if outcome.evaluation else (), now)
    for run in outcome.long_runs:
        yield Wanted((run.dag_id, run.run_id), renewed_since(run.attempt, now))
    # A run that came only after its deadline has no miss of its own, but ends that problem.
    endings = outcome.evaluation.endings if outcome.evaluation else {}
    ends_lateness = any(key.startswith(f"{Kind.LATE} ") for key in endings)
    for record in _of_dag(outcome):
        run, is_late = record.run, record.did_work and (record.result is Result.MISSED or ends_lateness)
        yield Wanted((run.dag_id, run.run_id), run.ended or now, is_late, is_at_its_end=True)


def _of_dag(outcome: DagOutcome) -> Iterator[AttemptRecord]:
    """An asset's updates are recorded as runs too, but have neither tasks nor code."""
    return (record for record in outcome.attempts if not asset_named_by(record.run.dag_id))
