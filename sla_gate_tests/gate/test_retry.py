from datetime import timedelta

import pytest

from sla_gate.gate import GateRequest
from sla_gate.gate.retry import retry_id
from sla_gate.model import Verdict

BOTH_GATES = {"auto_remediate": True, "dry_run": False}


def retries(scene, dag_id="etl"):
    return [run for run in scene.airflow.runs_of(dag_id) if run.run_id.startswith("sla_gate_retry__")]


@pytest.mark.parametrize(
    ("auto_remediate", "dry_run", "decision"),
    [
        (False, True, "disabled"),
        (False, False, "disabled"),
        (True, True, "dry_run"),
        (True, False, "started"),
    ],
)
def test_only_both_gates_open_start_a_retry(either, auto_remediate, dry_run, decision):
    either.fail("etl", "manual__2027-01-13T00:00:00+00:00")
    outcome = either.check("etl", run_id="latest", auto_remediate=auto_remediate, dry_run=dry_run)

    assert (outcome.verdict, outcome.retry) == (Verdict.UNREACHABLE, decision)
    assert len(retries(either)) == (decision == "started")
    (message,) = either.messages
    command = "sla-gate check etl --run manual__2027-01-13T00:00:00+00:00 --auto-remediate --no-dry-run"
    assert (command in message.text) == (decision != "started")


def test_the_retry_has_the_failed_runs_conf_and_interval_and_leaves_it_alone(either):
    interval = either.now - timedelta(days=1), either.now
    either.fail("etl", "nightly", run_type="scheduled", conf={"rows": 3}, data_interval=interval)
    either.check("etl", run_id="nightly", **BOTH_GATES)

    failed, retry = either.airflow.runs_of("etl")
    assert (retry.run_id, retry.conf, retry.data_interval) == (retry_id("nightly"), {"rows": 3}, interval)
    assert failed.state == "failed"


@pytest.mark.parametrize(("state", "event"), [("success", "ended"), ("failed", "updated")])
@pytest.mark.parametrize("rules", ["", "dags: [{match: '*'}]"])
def test_one_message_says_retrying_and_one_more_how_it_ended(
    either, rules, state, event
):  # apache/airflow#60866
    either.rules(rules)
    either.airflow.add_dag("etl")
    either.poll()
    outcome = either.check("etl", meanwhile=either.runs_end("failed", failed_task="verify"), **BOTH_GATES)
    either.until(either.now + timedelta(minutes=2), restarting=True)
    either.airflow.update_run("etl", outcome.retry_run_id, state)
    either.until(either.now + timedelta(minutes=3), restarting=True)

    assert [m.event for m in either.messages] == ["opened", event]
    assert f"Started, as {outcome.retry_run_id}" in either.messages[0].text
    assert either.messages[0].notice.incident.summary == "etl failed in task verify. Retrying it once."
    assert "retry" in either.messages[1].text
    assert either.check("etl", run_id=outcome.run_id, **BOTH_GATES).retry == "already_started"
    assert (len(retries(either)), either.rows("followed")) == (1, [])


def test_a_retry_of_an_alerted_run_is_one_update(scene):
    scene.fail("etl", "run")
    scene.check("etl", run_id="run")
    for _ in range(2):
        scene.check("etl", run_id="run", **BOTH_GATES)

    assert [m.event for m in scene.messages] == ["opened", "updated"]
    assert scene.incidents[0].count == 1


def test_a_retry_is_never_retried(scene):
    scene.fail("etl", retry_id("run"))

    assert scene.check("etl", run_id="latest", **BOTH_GATES).retry == "not_retryable"


def test_a_deleted_retry_is_not_started_again(scene):
    scene.fail("etl", "run")
    scene.airflow.delete_run("etl", scene.check("etl", run_id="run", **BOTH_GATES).retry_run_id)

    assert scene.check("etl", run_id="run", **BOTH_GATES).retry == "already_started"
    assert retries(scene) == []


def test_automation_never_starts_a_retry(scene):
    scene.fail("etl", "run")

    assert scene.check("etl", run_id="run", automated=True, **BOTH_GATES).retry == "disabled"
    assert retries(scene) == []


def test_the_budget_is_three_retries_a_dag_in_24_hours(scene):
    def decision(dag_id, run_id):
        scene.now += timedelta(hours=1)
        scene.fail(dag_id, run_id)
        return scene.check(dag_id, run_id=run_id, **BOTH_GATES).retry

    assert [decision("etl", f"r{index}") for index in range(4)] == ["started"] * 3 + ["budget_spent"]
    assert decision("other", "r0") == "started"
    scene.now += timedelta(hours=19)
    assert [decision("etl", "later"), scene.check("etl", run_id="r3", **BOTH_GATES).retry] == [
        "started",
        "budget_spent",
    ]


@pytest.mark.parametrize(
    "change",
    [lambda airflow: airflow.clear_run("etl", "run"), lambda airflow: airflow.update_dag("etl", paused=True)],
)
def test_the_run_and_the_dag_are_read_again_before_the_post(scene, change):
    scene.fail("etl", "run")
    gate = scene.gate()
    outcome = gate.classify(gate.wait(gate.trigger(GateRequest("etl", run_id="run", **BOTH_GATES))))
    change(scene.airflow)

    assert gate.gated_retry(outcome).retry == "not_retryable"
    assert retries(scene) == []


def test_a_claim_whose_post_never_arrived_is_taken_up_without_spending_more(scene):
    scene.fail("etl", "run")
    scene.airflow.fail_next(3, 503, matching="POST /api/v2/dags")

    assert scene.check("etl", run_id="run", **BOTH_GATES).retry == "start_failed"
    assert scene.check("etl", run_id="run", **BOTH_GATES).retry == "started"
    assert (len(retries(scene)), len(scene.rows("claims"))) == (1, 1)


def test_a_killed_gate_is_reported_and_so_is_the_end_of_its_run(scene):
    scene.rules("")
    scene.airflow.add_dag("etl")
    outcome = scene.gate().trigger(GateRequest("etl"))
    scene.until("00:05")
    scene.airflow.update_run("etl", outcome.run_id, "success")
    scene.until("00:07")

    assert scene.story == ["00:02 gate_error opened", "00:06 gate_error ended"]
    assert "cancelled or killed" in scene.messages[0].text
    assert [audit.verdict for audit in scene.rows("audits")] == ["ERROR"]
