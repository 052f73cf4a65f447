import os

import dagster as dg
import pytest

from sla_gate import build_definitions
from sla_gate.config import load_settings
from sla_gate.errors import UsageError
from sla_gate.gate import Gate, GateRequest
from sla_gate.model import Launch
from sla_gate.services import Services
from sla_gate_tests.defs.sensor import tick


@pytest.fixture
def instance():
    with dg.instance_for_test() as instance:
        yield instance


def scheduled(instance):
    defs = build_definitions()
    with dg.build_schedule_context(instance, repository_def=defs.get_repository_def()) as context:
        return defs.resolve_schedule_def("periodic_sla_check").evaluate_tick(context)


def test_loading_calls_no_airflow_and_ships_the_schedule_stopped(served):
    defs = build_definitions()
    dg.Definitions.validate_loadable(defs)
    schedule, sensor = (
        defs.resolve_schedule_def("periodic_sla_check"),
        defs.resolve_sensor_def("airflow_watch"),
    )

    assert (schedule.cron_schedule, schedule.default_status.value) == ("0 * * * *", "STOPPED")
    assert sensor.default_status.value == "RUNNING"
    assert (served.airflow.requests, defs.executor) == ([], None)


def test_two_airflows_merge_into_a_host_project_and_share_no_rows(served, instance):
    @dg.asset
    def theirs(): ...

    login = f"username: admin, password: {served.airflow.password}"
    for name, url in (("eu", served.url), ("us", served.url.replace("127.0.0.1", "localhost"))):
        (served.folder / f"{name}.yaml").write_text(f"airflow: {{url: '{url}', {login}}}")
    host = dg.Definitions(assets=[theirs], executor=dg.multiprocess_executor)
    defs = dg.Definitions.merge(host, build_definitions("eu.yaml", "eu"), build_definitions("us.yaml", "us"))
    dg.Definitions.validate_loadable(defs)
    served.airflow.add_run("etl", "run", "failed")
    for name in ("eu", "us"):
        instance.add_dynamic_partitions(f"{name}_gated_dags", ["etl"])
        config = {"ops": {f"{name}_sla_gate": {"config": {"run_id": "run"}}}}
        defs.resolve_job_def(f"{name}_sla_gate_job").execute_in_process(
            config, instance, "etl", raise_on_error=False
        )

    assert {sensor.name for sensor in defs.sensors} == {"eu_airflow_watch", "us_airflow_watch"}
    assert len(served.alerts) == 2


def test_the_schedule_asks_for_one_run_a_gated_dag_and_for_no_retry(served, instance):
    served.rules("dags: [{match: 'etl_*', gate: {run: latest}}, {match: canary, gate: {}}, {match: other}]")
    for dag_id in ("etl_a", "other"):
        served.airflow.add_run(dag_id, "run", "success")
    served.airflow.add_dag("etl_never_run")
    requests = scheduled(instance).run_requests

    assert [request.partition_key for request in requests] == ["canary", "etl_a"]
    assert all(
        r.run_config["ops"]["sla_gate"]["config"] == {"auto_remediate": False, "dry_run": True}
        for r in requests
    )


@pytest.mark.parametrize("unanswered", ["/dagRuns", "/dags"])
def test_the_schedule_leaves_out_no_dag_because_airflow_did_not_answer(served, instance, unanswered):
    served.rules("dags: [{match: 'etl_*', gate: {run: latest}}]")
    served.airflow.add_run("etl_a", "run", "success")
    instance.add_dynamic_partitions("gated_dags", ["etl_a", "other"])
    served.airflow.fail_next(1, 504, matching=unanswered)

    assert [request.partition_key for request in scheduled(instance).run_requests] == ["etl_a"]


def test_the_schedule_leaves_out_a_retired_dag_but_not_one_that_is_only_missing(served, instance):
    served.rules("dags: [{match: old, gate: {}}, {match: lost, gate: {}}]")
    for dag_id in ("old", "lost"):
        served.airflow.add_dag(dag_id, active=False)

    assert served.start("retire", "old").communicate()[0] == "Retired old, and ended 0 incidents.\n"
    assert [request.partition_key for request in scheduled(instance).run_requests] == ["lost"]


def test_the_schedule_starts_nothing_without_a_gate_rule(served, instance):
    assert "`gate:` rule" in scheduled(instance).skip_message


def test_the_sensor_lists_open_incidents_in_a_check_when_they_change(served, instance):
    served.rules("dags: [{match: '*'}]")
    served.airflow.add_run("etl", "run", "failed")
    defs = build_definitions()
    first = tick(defs, instance)

    (check,) = first.asset_events
    assert (check.passed, check.severity.value, len(served.alerts)) == (False, "ERROR", 1)
    assert [record.data["summary"] for record in check.metadata["incidents"].records] == ["etl failed."]
    assert not tick(defs, instance, first.cursor).asset_events


def test_a_tick_fails_while_it_could_alert_nobody_and_then_sends_what_it_missed(
    served, instance, monkeypatch
):
    monkeypatch.delenv("SLACK_WEBHOOK_URL")  # or the secret is found there
    chat = f"{{type: slack, webhook_url: '{served.inbox.webhook_url}'}}"
    served.rules(good := f"channels: {{chat: {chat}}}\ndags: [{{match: '*'}}]")
    tick(build_definitions(), instance)
    served.rules("")
    served.airflow.add_run("etl", "run", "failed")
    restarted = build_definitions()
    with pytest.raises(UsageError, match="could alert nobody"):
        tick(restarted, instance)
    served.rules(good)
    tick(restarted, instance)

    assert [alert.splitlines()[0] for alert in served.alerts] == ["etl failed."]


def test_the_sensor_reports_a_gate_whose_dagster_run_is_over(served, instance):
    @dg.job
    def over(): ...

    served.airflow.add_dag("etl")
    run_id = over.execute_in_process(instance=instance).run_id
    services = Services.open(load_settings())
    Gate(services, Launch(run_id, run_id, "UI or API", automated=False)).trigger(GateRequest("etl"))
    services.close()
    tick(build_definitions(), instance)

    assert ["cancelled or killed" in alert for alert in served.alerts] == [True]


def test_an_edit_takes_effect_and_a_bad_one_leaves_the_watch_running(served, instance):
    def edit(text, seconds):
        served.rules(text)
        os.utime(served.folder / "sla-gate.yaml", (seconds, seconds))

    edit("dags: [{match: other}]", 1)
    served.airflow.add_dag("other")
    served.airflow.add_dag("etl")
    defs = build_definitions()
    tick(defs, instance)
    edit("dags: [{match: etl}]", 2)
    tick(defs, instance)
    edit("dags: [{match: etl, sal: 5m}]", 3)
    served.airflow.add_run("etl", "run", "failed")
    (check,) = tick(defs, instance).asset_events

    summaries = [record.data["summary"] for record in check.metadata["incidents"].records]
    assert [summary.split()[:2] for summary in summaries] == [["etl", "failed."], ["A", "rule"]]
