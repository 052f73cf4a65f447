"""The watch under the real Dagster daemon, on a real Airflow, with a Viewer login."""

import json
import os
import shutil
from pathlib import Path

import pytest

from sla_gate.demo.inbox import Inbox
from sla_gate.servers.dagster_servers import DagsterServers
from sla_gate_tests.waiting import eventually

RULES = "{airflow: {grace: 5s}, dags: [{match: 'watch_*', start_within: 15s}]}"
FRAGILE = """
from datetime import datetime
from airflow import DAG
dag = DAG("watch_fragile", schedule=None, start_date=datetime(2024, 1, 1))
"""
WAIT_SECONDS = 120


@pytest.fixture
def airflow(real_airflow):
    folder = real_airflow.dags_folder
    files = [Path(shutil.copy(Path(__file__).with_name("troubled_dags.py"), folder)), folder / "fragile.py"]
    files[1].write_text(FRAGILE)
    for dag_id in ("watch_cleared", "watch_fragile"):
        eventually(lambda dag_id=dag_id: real_airflow.request("GET", f"/dags/{dag_id}").is_success)
    yield real_airflow
    for file in files:
        file.unlink()


@pytest.fixture
def inbox(airflow, tmp_path):
    (tmp_path / "sla-gate.yaml").write_text(RULES)
    with Inbox() as inbox:
        env = {
            "PATH": os.environ["PATH"],
            "AIRFLOW_BASE_URL": airflow.url,
            "AIRFLOW_USERNAME": airflow.viewer_username,
            "AIRFLOW_PASSWORD": airflow.viewer_password,
            "SLACK_WEBHOOK_URL": inbox.webhook_url,
            "SLA_GATE_HOME": str(tmp_path / "home"),
        }
        with DagsterServers(tmp_path / "dagster", tmp_path, env):
            yield inbox


def test_each_kind_of_trouble_is_reported_with_its_reason_and_ends_when_fixed(airflow, inbox):
    def admin(method, path, **body):
        return airflow.request(method, path, json=body or None).raise_for_status().json()

    def trigger(dag_id):
        undated = {"logical_date": None} if airflow.major == 3 else {}
        admin("POST", f"/dags/{dag_id}/dagRuns", dag_run_id="run", **undated)

    def await_alert(*words):
        def matching():
            texts = [json.dumps(message.payload, ensure_ascii=False) for message in inbox.messages]
            return [text for text in texts if all(word in text for word in words)]

        return eventually(matching, WAIT_SECONDS)

    trigger("watch_cleared")
    await_alert("watch_cleared failed in task load", "FileNotFoundError")
    (airflow.dags_folder / "fixed").touch()

    admin("POST", "/pools", name="warehouse", slots=0, include_deferred=False)
    trigger("watch_pooled")
    trigger("watch_paused")
    eventually(lambda: admin("GET", "/dags/watch_paused/dagRuns/run")["state"] == "running")
    admin("PATCH", "/dags/watch_paused?update_mask=is_paused", is_paused=True)
    (airflow.dags_folder / "fragile.py").write_text(f"import no_such_module\n{FRAGILE}")
    admin("POST", "/dags/watch_cleared/dagRuns/run/clear", dry_run=False)
    await_alert("watch_cleared has recovered")
    await_alert("watch_fragile cannot be loaded", "No module named 'no_such_module'")
    await_alert("watch_paused is paused", "1 unfinished run")
    await_alert("watch_pooled is stuck", "Its pool warehouse is full")

    (airflow.dags_folder / "fragile.py").write_text(FRAGILE)
    admin("PATCH", "/dags/watch_paused?update_mask=is_paused", is_paused=False)
    admin(
        "PATCH",
        "/pools/warehouse",
        **{"name" if airflow.major == 2 else "pool": "warehouse"},
        slots=1,
        description="",  # Airflow 3.0 insists on it
        include_deferred=False,
    )
    await_alert("watch_pooled is no longer stuck")

    airflow.stop("scheduler")
    try:
        await_alert("scheduler is down")
    finally:
        airflow.start("scheduler")
    await_alert("its scheduler is healthy")
    await_alert("watch_fragile is available again")
    await_alert("watch_paused is available again")

    assert len(inbox.messages) == 10, [message.payload["text"] for message in inbox.messages]
