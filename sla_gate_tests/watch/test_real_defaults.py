"""Which run counts, and what must stay quiet, on a real Airflow. One scenario, so that it is one wait."""

import time
from datetime import datetime, timedelta, timezone
from pathlib import Path
from types import SimpleNamespace

import pytest

from sla_gate.airflow import Airflow
from sla_gate.config import load_settings
from sla_gate.services import Services
from sla_gate.store import Store
from sla_gate.watch import Watcher
from sla_gate_tests.airflow.servers import added_dags
from sla_gate_tests.fake_notifier import FakeNotifier
from sla_gate_tests.waiting import eventually

RULES = """
    airflow: {grace: 60s}
    dags:
      - {match: 'untidy_*', sla: auto}
      - {match: untidy_catch_up, start_within: 6s, severity: {stuck: off}}  # less than one of its runs
"""
DAG_IDS = ["untidy_daily", "untidy_skipped", "untidy_teardown", "untidy_catch_up"]


@pytest.fixture
def watch(real_airflow, tmp_path):
    (tmp_path / "sla-gate.yaml").write_text(RULES)
    environ = {
        "SLA_GATE_HOME": str(tmp_path),
        "AIRFLOW_BASE_URL": real_airflow.url,
        "AIRFLOW_USERNAME": real_airflow.viewer_username,
        "AIRFLOW_PASSWORD": real_airflow.viewer_password,
    }
    settings = load_settings(tmp_path / "sla-gate.yaml", environ)
    scene = SimpleNamespace(store=Store.open(settings), messages=[], now=None)
    services = Services(settings, Airflow(settings.airflow), scene.store, FakeNotifier(scene))
    watcher = Watcher(services, settings.rules)

    def poll(**options):
        watcher.run_pass(**options)
        services.notifier.deliver(0)
        return [
            (m.notice.incident.dag_id, m.kind, m.severity, m.event)
            for m in scene.messages
            if m.event != "updated"
        ]

    with added_dags(real_airflow, Path(__file__).with_name("untidy_dags.py"), DAG_IDS):
        yield poll
    (real_airflow.dags_folder / "untidy_fixed").unlink(missing_ok=True)
    services.close()


@pytest.mark.long
def test_only_what_is_broken_alerts_and_only_the_right_run_recovers(real_airflow, watch):
    def admin(method, path, **body):
        return real_airflow.request(method, path, json=body or None).raise_for_status().json()

    def states(dag_id):
        watch()
        return [run["state"] for run in admin("GET", f"/dags/{dag_id}/dagRuns")["dag_runs"]]

    watch()
    for dag_id in ("untidy_daily", "untidy_catch_up"):
        admin("PATCH", f"/dags/{dag_id}?update_mask=is_paused", is_paused=False)
    for dag_id in ("untidy_skipped", "untidy_teardown"):
        admin("POST", f"/dags/{dag_id}/dagRuns", logical_date=datetime.now(timezone.utc).isoformat())
    eventually(lambda: states("untidy_daily") == ["failed"], 120)
    failed = admin("GET", "/dags/untidy_daily/dagRuns")["dag_runs"][0]

    last_week = datetime.fromisoformat(failed["logical_date"][:10] + "T00:00+00:00") - timedelta(days=7)
    admin("POST", "/dags/untidy_daily/dagRuns", logical_date=last_week.isoformat())
    eventually(lambda: sorted(states("untidy_daily")) == ["failed", "success"], 120)
    eventually(lambda: states("untidy_teardown") == states("untidy_skipped") == ["success"], 120)
    eventually(lambda: states("untidy_catch_up").count("success") >= 3, 180)
    time.sleep(2)
    assert sorted(watch(sweeping=True)) == [
        ("untidy_daily", "failed", "critical", "opened"),
        ("untidy_skipped", "empty", "warning", "opened"),
        ("untidy_teardown", "failed", "warning", "opened"),
    ]

    (real_airflow.dags_folder / "untidy_fixed").touch()
    date = failed["logical_date"]
    if real_airflow.major == 2:
        real_airflow.cli("dags", "backfill", "--rerun-failed-tasks", "-s", date, "-e", date, "untidy_daily")
    else:
        admin(
            "POST",
            "/backfills",
            dag_id="untidy_daily",
            from_date=date,
            to_date=date,
            reprocess_behavior="failed",
        )
    eventually(lambda: ("untidy_daily", "failed", "critical", "ended") in watch(), 120)
