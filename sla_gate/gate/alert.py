"""Records what the gate found as incidents, and so puts its alerts in the outbox."""

import math
from contextlib import suppress
from dataclasses import replace

from sla_gate.config import DagRule
from sla_gate.detect.evaluation import Evaluation
from sla_gate.detect.gate_verdict import GateError, evaluate_error, what_is_wrong
from sla_gate.detect.run_findings import RunFailed
from sla_gate.diagnosis import pending
from sla_gate.gate.retry import retry_command
from sla_gate.gate.task_results import evaluation_of
from sla_gate.model import Finding, Kind, Launch, Link, Outcome
from sla_gate.model.failure import Gap
from sla_gate.model.gate import GateNote
from sla_gate.services import Services
from sla_gate.store import StoreError, retries
from sla_gate.why.findings import add_causes
from sla_gate.why.runs import explain_slow_run

DELIVERY_SECONDS = 5


def announce(services: Services, launch: Launch, rule: DagRule, outcome: Outcome) -> Outcome:
    """Alerts on a verdict, and returns it with its diagnosis. The alert does not wait for a slow log."""
    finding = _record(services, launch, rule, outcome)
    services.notifier.deliver(DELIVERY_SECONDS)
    sent = finding.diagnosis if finding else None
    if sent and sent.gap is not Gap.UNANSWERED:
        return replace(outcome, diagnosis=sent)
    outcome = diagnosed(services, rule, outcome)
    if sent and finding and outcome.diagnosis:
        with suppress(StoreError), services.store.write() as tx:  # the watch tries too
            now = services.airflow.now()
            services.incidents.attach_diagnoses(tx, [(finding, outcome.diagnosis)], now)
        services.notifier.deliver(0)
    return outcome


def announce_slow(services: Services, launch: Launch, rule: DagRule, outcome: Outcome) -> None:
    """Alerts on a run that is still going, and has just passed its SLA."""
    _record(services, launch, rule, outcome)
    services.notifier.deliver(0)


def diagnosed(services: Services, rule: DagRule, outcome: Outcome) -> Outcome:
    """Reads why the run failed, however slow Airflow is, or why it was slow."""
    if outcome.run is None or outcome.error:
        return outcome
    airflow = services.airflow
    finding = next(iter(what_is_wrong(outcome.run, outcome.tasks, outcome.sla, airflow.now())), None)
    if finding and finding.kind is Kind.SLOW and (line := explain_slow_run(services, outcome.run)):
        return replace(outcome, reason=f"{outcome.reason} {line}")
    if finding is None or not isinstance(finding.detail, RunFailed):
        return outcome
    diagnosis = pending.read(
        airflow, services.settings, finding.detail, error_text=rule.error_text, within=math.inf
    )
    return replace(outcome, diagnosis=diagnosis)


def _record(services: Services, launch: Launch, rule: DagRule, outcome: Outcome) -> Finding | None:
    evaluation = _evaluation(services, launch, rule, outcome)
    evaluation.findings = [_with_gate_note(services, launch, outcome, found) for found in evaluation.findings]
    with services.store.read() as tx:
        new = services.incidents.new_failures(tx, [evaluation])
    add_causes(services, [evaluation], new)
    with services.store.write() as tx:
        services.incidents.record(tx, [evaluation], services.airflow.now())
        if outcome.error and outcome.run_id:
            retries.follow(
                tx, retries.Followed(outcome.dag_id, outcome.run_id, None, outcome.sla, services.clock())
            )
    return next(iter(evaluation.findings), None)


def _evaluation(services: Services, launch: Launch, rule: DagRule, outcome: Outcome) -> Evaluation:
    now, run = services.airflow.now(), outcome.run
    if outcome.error:
        error = GateError(outcome.error, outcome.reason)
        return evaluate_error(outcome.dag, run.run_id if run else None, error, launch.id, rule, now)
    assert run, "an outcome has a run or an error"
    return evaluation_of(services, outcome.dag, run, outcome.tasks, outcome.sla, rule, now)


def _with_gate_note(services: Services, launch: Launch, outcome: Outcome, finding: Finding) -> Finding:
    command = retry_command(services.settings, outcome)
    dagster = services.settings.dagster_url if launch.visible_in_dagster else None
    return replace(
        finding,
        gate=GateNote(launch.by, outcome.retry_run_id is not None, outcome.retry_note, command),
        links=(Link("Dagster", f"{dagster}/runs/{launch.id}"),) if dagster else (),
    )
