"""Airflow's own example DAGs under the README's one rule. Airflow's database says what is true."""

import json
import re
import sqlite3
import time
from contextlib import closing

import pytest

from sla_gate.clock import utc_now
from sla_gate.demo.airflow_install import InstallableRelease
from sla_gate.demo.airflow_server import AirflowServer
from sla_gate.store.mirror import tables
from sla_gate.store.tables import problems
from sla_gate_tests.dependencies.test_real_airflow import Watch
from sla_gate_tests.real_airflow import VERSIONS

REACHES_OUTSIDE = re.compile(r"kubernetes|virtualenv|httpx|import requests|objectstorage|/tmp", re.IGNORECASE)
NEEDS_A_PLUGIN_OR_A_PERSON = re.compile(r"example_dags\.|hitl", re.IGNORECASE)
SETTINGS = {
    "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "True",
    "AIRFLOW__SCHEDULER__MIN_FILE_PROCESS_INTERVAL": "3600",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
    "AIRFLOW__SCHEDULER__STALE_DAG_THRESHOLD": "3600",
    "AIRFLOW__DAG_PROCESSOR__STALE_DAG_THRESHOLD": "3600",
    "AIRFLOW__SCHEDULER__SCHEDULER_HEALTH_CHECK_THRESHOLD": "120",
    "AIRFLOW__TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": "120",
}
RULES = "dags:\n  - match: '*'\n    sla: auto"
WAIT_FOR_EVER = 5  # runs with a sensor on something that never comes

PRODUCERS = """
    SELECT dag_id, asset_id FROM task_outlet_asset_reference
    UNION SELECT source_dag_id, asset_id FROM asset_event WHERE source_dag_id IS NOT NULL"""
CONSUMERS = "SELECT dag_id, asset_id FROM dag_schedule_asset_reference"
CONSUMERS_BY_REFERENCE = """
    UNION SELECT dag_id, asset_id FROM dag_schedule_asset_alias_reference
        JOIN asset_alias_asset USING (alias_id)
    UNION SELECT dag_id, id FROM dag_schedule_asset_name_reference JOIN asset USING (name)
    UNION SELECT dag_id, id FROM dag_schedule_asset_uri_reference JOIN asset USING (uri)"""


@pytest.fixture(params=VERSIONS)
def airflow(request, tmp_path):
    packages = InstallableRelease.named(request.param)
    packages.install()
    (root,) = packages.folder.glob("venv/lib/*/site-packages/airflow")
    files = [
        file
        for folder in ("example_dags", "providers/standard/example_dags")
        for file in root.glob(f"{folder}/[a-z]*.py")
        if not any(one.search(file.read_text()) for one in (REACHES_OUTSIDE, NEEDS_A_PLUGIN_OR_A_PERSON))
    ]
    with AirflowServer(request.param, tmp_path / "airflow", dags=files, env=SETTINGS) as server:
        server.start("triggerer")
        yield server


def ask(airflow, query):
    with closing(sqlite3.connect(airflow.database, timeout=30)) as database:
        return set(database.execute(query.replace("asset", "dataset") if airflow.major == 2 else query))


def failed_runs(airflow):
    """From 3.4 on, the table of tasks also keeps their earlier tries."""
    columns = {name for (name,) in ask(airflow, "SELECT name FROM pragma_table_info('task_instance')")}
    latest = "AND archived_reason IS NULL" if "archived_reason" in columns else ""
    return ask(
        airflow,
        "SELECT dag_id, run_id FROM dag_run WHERE state = 'failed' "
        f"UNION SELECT dag_id, run_id FROM task_instance WHERE state = 'failed' {latest}",
    )


def links(airflow):
    consumers = CONSUMERS + (CONSUMERS_BY_REFERENCE if airflow.major == 3 else "")
    by_assets = (
        f"SELECT up.dag_id, down.dag_id FROM ({PRODUCERS}) up JOIN ({consumers}) down USING (asset_id)"
    )
    found = {(*pair, "asset") for pair in ask(airflow, by_assets)}
    for (data,) in ask(airflow, "SELECT data FROM serialized_dag"):
        found |= {
            (one["source"], one["target"], one["dependency_type"])
            for one in json.loads(data)["dag"]["dag_dependencies"]
            if one["dependency_type"] in ("sensor", "trigger")
        }
    return found


def start_each_dag(airflow):
    for dag_id, schedule in sorted(ask(airflow, "SELECT dag_id, timetable_description FROM dag")):
        airflow.request("PATCH", f"/dags/{dag_id}?update_mask=is_paused", json={"is_paused": False})
        if (schedule or "").startswith("Never"):
            airflow.request("POST", f"/dags/{dag_id}/dagRuns", json={"logical_date": utc_now().isoformat()})


@pytest.mark.long
def test_each_failed_run_has_an_incident_nothing_else_is_sent_and_the_links_are_airflows(airflow, tmp_path):
    def has_settled(tx):
        time.sleep(2)
        ((ended, going),) = ask(airflow, "SELECT count(end_date), sum(end_date IS NULL) FROM dag_run")
        return ended >= 50 and going <= WAIT_FOR_EVER

    def failed_here(tx):
        return {(row.dag_id, row.run_id) for row in tx.select(problems, problems.c.kind == "failed")}

    with closing(Watch(airflow, tmp_path, RULES)) as watch:
        watch.until(lambda tx: tx.select(tables.edges))
        start_each_dag(airflow)
        watch.until(has_settled, seconds=600)
        watch.until(lambda tx: failed_here(tx) == failed_runs(airflow) != set())
        assert [one.notice.incident.summary for one in watch.messages if one.kind != "failed"] == []
        assert {one.notice.incident.dag_id for one in watch.messages} == {
            dag_id for dag_id, _ in failed_runs(airflow)
        }

    # A running watch takes 10 minutes to learn of the links that an alias has made meanwhile.
    (later := tmp_path / "later").mkdir()
    with closing(Watch(airflow, later, RULES)) as watch:
        dags = len(ask(airflow, "SELECT dag_id FROM dag"))
        watch.until(lambda tx: len(tx.select(tables.dependencies)) >= dags)
        with watch.store.read() as tx:
            assert {(row.upstream, row.downstream, row.kind) for row in tx.select(tables.edges)} == links(
                airflow
            )
