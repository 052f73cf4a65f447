"""Chooses between adopting a run and starting one, and starts it."""

from sla_gate.airflow import Airflow, DateTaken, LoginRefused, Refused
from sla_gate.config import DagRule, RuleSet, lost_secrets
from sla_gate.errors import UsageError
from sla_gate.gate.errors import NoVerdict
from sla_gate.gate.lookup import RUN_PREFIX, named_run, unfinished_gate_run
from sla_gate.gate.request import LATEST, GateRequest
from sla_gate.model import Launch, Run


def own_run_id(launch: Launch) -> str:
    return RUN_PREFIX + launch.root_id


def run_to_adopt(
    airflow: Airflow, launch: Launch, request: GateRequest, rules: RuleSet, rule: DagRule
) -> Run | None:
    """None if a run is to be started. Automation starts only a DAG that a `gate:` rule names exactly."""
    dag_id = request.dag_id
    if request.run_id:
        return named_run(airflow, dag_id, request.run_id)
    if launch.id != launch.root_id and (own := airflow.run(dag_id, own_run_id(launch))):
        return own
    if not launch.automated:
        return None
    if rule.gate and not rule.gate.run and rules.may_start(dag_id):
        return unfinished_gate_run(airflow, dag_id)
    return named_run(airflow, dag_id, LATEST)


def start_run(airflow: Airflow, launch: Launch, request: GateRequest, rule: DagRule) -> Run:
    conf = request.conf if request.conf is not None else rule.gate.conf if rule.gate else {}
    if lost_secrets.lacks_secret(conf):
        raise UsageError(f"The gate cannot send the conf of {request.dag_id}: {lost_secrets.WHY}.")
    note = f"Started by sla-gate ({launch.by})"
    try:
        return airflow.start_run(request.dag_id, own_run_id(launch), conf=conf, note=note).run
    except (DateTaken, LoginRefused) as error:  # Airflow can be read, so only a later verdict ends this
        raise NoVerdict(str(error)) from None
    except Refused as error:
        # Airflow checks a conf against the DAG's params.
        typed_by_hand = request.conf is not None and not launch.automated
        raise (UsageError if typed_by_hand else NoVerdict)(str(error)) from None
