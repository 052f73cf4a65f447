"""Clears the failed tasks of an incident's run, once, when a person asks."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any

from sla_gate.airflow import Airflow, AirflowError, Unreachable
from sla_gate.gate.heartbeat import Heartbeat
from sla_gate.gate.lookup import rule_of
from sla_gate.gate.retry import BUDGET_SPENT, retry_id
from sla_gate.gate.runnable import why_it_cannot_run
from sla_gate.humanize import format_duration, join_names, plural
from sla_gate.model import Incident, Run, RunState, Task
from sla_gate.model.enums import Word
from sla_gate.model.incident_event import EventType
from sla_gate.services import Services
from sla_gate.store import StoreError, Transaction, reruns, retries
from sla_gate.store.reruns import Claim


class RerunDecision(Word):
    DRY_RUN = "dry_run"
    STARTED = "started"
    ALREADY_STARTED = "already_started"
    PENDING = "pending"  # another request is on its way to Airflow, or died on the way
    BUDGET_SPENT = "budget_spent"
    NOT_RERUNNABLE = "not_rerunnable"
    START_FAILED = "start_failed"


@dataclass(frozen=True)
class Rerun:
    decision: RerunDecision
    message: str
    incident_id: str
    dag_id: str | None
    run_id: str | None
    run_url: str | None
    tasks: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return self.decision in (RerunDecision.DRY_RUN, RerunDecision.STARTED, RerunDecision.ALREADY_STARTED)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


class _NotStartedError(Exception):
    def __init__(self, message: str, decision: RerunDecision = RerunDecision.NOT_RERUNNABLE) -> None:
        super().__init__(message)
        self.decision = decision


def rerun(
    services: Services, incident_id: str, *, actor: str, dry_run: bool = True, request_id: str | None = None
) -> Rerun:
    """Call only for a person. One `request_id`, such as a button's, never starts two reruns."""
    with services.store.read() as tx:
        incident = services.incidents.get(tx, incident_id)
    request = _Request(services, incident, actor, request_id, services.clock())
    try:
        decision, message = request.carry_out(dry_run)
    except _NotStartedError as refusal:
        decision, message = refusal.decision, str(refusal)
    except AirflowError as error:
        decision, message = RerunDecision.START_FAILED, f"{error} It is safe to try again."
    dag_id, run_id = incident.dag_id, incident.run_id
    url = services.airflow.run_url(dag_id, run_id) if dag_id and run_id else None
    labels = tuple(task.label for task in request.tasks)
    return Rerun(decision, message, incident.id, dag_id, run_id, url, labels)


def was_cleared(airflow: Airflow, claim: Claim) -> bool:
    """Settles a request whose reply was never seen."""
    return claim.failure not in map(_failure, _failed_tasks(airflow, claim.dag_id, claim.run_id))


def confirm(services: Services, claim: Claim) -> None:
    with services.store.write() as tx:
        if reruns.mark_started(tx, claim):
            text = f"Cleared {plural(claim.task_count, 'task')} of run {claim.run_id}."
            services.incidents.add_event(tx, claim.incident_id, EventType.RERUN, claim.actor, text)


@dataclass
class _Request:
    services: Services
    incident: Incident
    actor: str
    request_id: str | None
    asked_at: datetime  # before any read, so a claim that had expired by then shows in what is read
    tasks: Sequence[Task] = ()

    def carry_out(self, dry_run: bool) -> tuple[RerunDecision, str]:
        airflow, store, run = self.services.airflow, self.services.store, self._read_run()
        failed = _failed_tasks(airflow, run.dag_id, run.run_id)
        with store.read() as tx:
            earlier = self._earlier_claim(tx, failed)
        if earlier and (earlier.started or earlier.failure not in map(_failure, failed)):
            if not dry_run:
                confirm(self.services, earlier)
            return RerunDecision.ALREADY_STARTED, self._already_started(earlier)
        self._require_rerunnable(run, failed)
        self.tasks = failed
        what = f"{plural(len(failed), 'task')} of {run.dag_id}, run {run.run_id}"
        names = join_names([task.label for task in failed], most=10)
        if dry_run:
            with store.read() as tx:
                self._require_budget(tx, run, earlier)
            return RerunDecision.DRY_RUN, f"A rerun would clear {what}: {names}."
        with store.write() as tx:
            claim = self._claim(tx, run, earlier)
        self._clear(claim)
        return RerunDecision.STARTED, f"Cleared {what}: {names}. Airflow will run them again."

    def _read_run(self) -> Run:
        dag_id, run_id = self.incident.dag_id, self.incident.run_id
        if not (dag_id and run_id):
            raise _NotStartedError(
                f"Incident {self.incident.id} is not about a run, so there is nothing to rerun."
            )
        if run := self.services.airflow.run(dag_id, run_id):
            return run
        raise _NotStartedError(f"Run {run_id} of {dag_id} has been deleted from Airflow.")

    def _earlier_claim(self, tx: Transaction, failed: Sequence[Task]) -> Claim | None:
        """The claim that this request repeats. A new rerun needs a failure that has been reported since."""
        incident, failures = self.incident, set(map(_failure, failed))
        for claim in reruns.of_dag(tx, incident.dag_id or ""):
            if self.request_id and (claim.incident_id, claim.request_id) == (incident.id, self.request_id):
                return claim
            if claim.run_id == incident.run_id and (
                not claim.reported or not failed or claim.failure in failures
            ):
                return claim
        return None

    def _already_started(self, claim: Claim) -> str:
        run = self.services.airflow.run(claim.dag_id, claim.run_id)
        message = f"{claim.actor} has already rerun {claim.run_id}"
        if run and run.state is RunState.FAILED:
            after = (
                "from the newest alert"
                if claim.reported
                else "once the watch or `sla-gate scan` reports that"
            )
            return f"{message}, and it failed again. You can rerun it again {after}."
        return f"{message}. Its state is now {run.state if run else 'deleted'}."

    def _require_rerunnable(self, run: Run, failed: Sequence[Task]) -> None:
        airflow = self.services.airflow
        if self.incident.ended_at:
            raise _NotStartedError(
                f"Incident {self.incident.id} has ended. {self.incident.ending or ''}".strip()
            )
        if not failed:
            raise _NotStartedError(
                f"Run {run.run_id} of {run.dag_id} has no failed task. Its state is {run.state}."
            )
        dag = airflow.dag(run.dag_id)
        if dag and (reason := why_it_cannot_run(airflow, dag, rule_of(self.services, dag))):
            raise _NotStartedError(reason)
        retry = airflow.run(run.dag_id, retry_id(run.run_id))
        if retry and retry.state is not RunState.FAILED:
            raise _NotStartedError(
                f"Run {run.run_id} has a retry, {retry.run_id}, whose state is {retry.state}. "
                "A rerun would do the same work twice."
            )

    def _require_budget(self, tx: Transaction, run: Run, earlier: Claim | None) -> None:
        if earlier is None and not retries.has_budget(tx, run.dag_id, self.asked_at):
            raise _NotStartedError(f"Not started: {BUDGET_SPENT}", RerunDecision.BUDGET_SPENT)

    def _claim(self, tx: Transaction, run: Run, earlier: Claim | None) -> Claim:
        """Takes over `earlier`, if its sender has died without reaching Airflow."""
        current = self._earlier_claim(tx, self.tasks)
        if current and (current != earlier or self.asked_at < current.expires_at):
            wait = format_duration(max(current.expires_at - self.asked_at, timedelta(seconds=1)))
            raise _NotStartedError(
                f"A rerun by {current.actor} may still reach Airflow, and another could run the tasks twice. "
                f"If they have not started in {wait}, try again.",
                RerunDecision.PENDING,
            )
        if retries.is_retrying(tx, run):
            raise _NotStartedError(
                f"Run {run.run_id} has a retry that is not yet reported. Wait for its end."
            )
        self._require_budget(tx, run, current)
        if current:
            reruns.release(tx, current)
        now, failure = self.services.clock(), _failure(self.tasks[0])
        claim = Claim(
            run.dag_id,
            run.run_id,
            failure,
            len(self.tasks),
            self.incident.id,
            self.request_id,
            self.actor,
            now,
            now,
        )
        reruns.save(tx, claim)
        return claim

    def _clear(self, claim: Claim) -> None:
        airflow = self.services.airflow
        try:
            with Heartbeat(self.services, lambda tx, now: reruns.touch(tx, claim, now)).in_background():
                airflow.clear_failed_tasks(claim.dag_id, claim.run_id, dry_run=False)
        except Unreachable:
            if not was_cleared(airflow, claim):
                raise  # the claim stays, since the request may still arrive
        except AirflowError:
            with self.services.store.write() as tx:
                reruns.release(tx, claim)
            raise
        with suppress(StoreError):  # the watch confirms it then
            confirm(self.services, claim)


def _failed_tasks(airflow: Airflow, dag_id: str, run_id: str) -> list[Task]:
    """Those that failed come before those that waited for them."""
    tasks = airflow.clear_failed_tasks(dag_id, run_id, dry_run=True)
    return sorted(tasks, key=lambda task: (not task.failed, task.key))


def _failure(task: Task) -> str:
    """Changes when the task is cleared and fails again, even if it never gets to start."""
    return " ".join(map(str, (*task.key, task.tries, task.ended)))
