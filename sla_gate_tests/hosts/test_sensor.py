from threading import Event

import dagster as dg
import pytest

from sla_gate import build_definitions
from sla_gate.defs import watch_sensor
from sla_gate_tests.defs.sensor import tick
from sla_gate_tests.waiting import eventually

ERROR = {"exc_type": "ValueError", "exc_value": "see ![x](http://a.test/b)", "frames": []}


@pytest.fixture
def instance(served):
    served.rules("{board_url: 'https://sla.example.com', dags: [{match: '*'}]}")
    with dg.instance_for_test() as instance:
        yield instance


def test_the_check_shows_each_incidents_error_age_and_links(served, instance):
    served.airflow.add_run("etl", "run", "failed")
    served.airflow.set_task("etl", "run", "load", "failed")
    served.airflow.set_log(
        "etl",
        "run",
        "load",
        [{"level": "error", "event": "Task failed with exception", "error_detail": [ERROR]}],
    )
    defs = build_definitions()
    (check,) = tick(defs, instance).asset_events

    (row,), details = check.metadata["incidents"].records, check.metadata["details"].value
    assert (row.data["error"], row.data["age"][-2:]) == ("ValueError: see ![x](http://a.test/b)", " s")
    assert f"[Board](https://sla.example.com/incidents/{row.data['id']})" in details
    assert f"[Run]({served.url}/dags/etl" in details
    assert "![x]" not in details
    assert "https://sla.example.com" in defs.resolve_assets_def("airflow").get_asset_spec().description


def test_the_check_fails_when_nothing_is_watching(served, instance):
    job = build_definitions().resolve_implicit_global_asset_job_def()
    key = dg.AssetCheckKey(dg.AssetKey("airflow"), "incidents")
    result = job.get_subset(asset_selection=set(), asset_check_selection={key}).execute_in_process()

    (check,) = result.get_asset_check_evaluations()
    assert (check.passed, "not running" in check.description) == (False, True)


def test_a_tick_returns_while_airflow_hangs_and_its_pass_goes_on(served, instance, monkeypatch):
    monkeypatch.setattr(watch_sensor, "WAIT_SECONDS", 0.2)
    answering = Event()
    served.airflow.add_run("etl", "run", "failed")
    served.airflow.reply_seconds = lambda _: answering.wait() and 0
    defs = build_definitions()

    assert [tick(defs, instance).asset_events for _ in range(2)] == [[], []]
    answering.set()
    assert len(eventually(lambda: served.alerts)) == 1


def test_the_check_fails_once_when_the_store_is_unreachable(served, instance, monkeypatch):
    monkeypatch.setenv("SLA_GATE_DATABASE_URL", f"sqlite:///{served.folder}")
    defs = build_definitions()
    first = tick(defs, instance)

    assert [(check.passed, "The store at" in check.description) for check in first.asset_events] == [
        (False, True)
    ]
    assert not tick(defs, instance, first.cursor).asset_events
