"""Records the logs anew: `python -m sla_gate_tests.failures.record 3.3.2`."""

import json
import re
import sys
import tempfile
import time
from pathlib import Path

from sla_gate.demo.airflow_server import AirflowServer
from sla_gate_tests.failures import DAGS, LOGS, mark_failed, start, wait_for

SETTINGS = {
    "AIRFLOW__CORE__MAX_ACTIVE_TASKS_PER_DAG": "4",
    "AIRFLOW__SCHEDULER__SCHEDULER_ZOMBIE_TASK_THRESHOLD": "20",
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "20",
}
LIBRARY_FRAME = re.compile(r'^([ |]+)File "[^"]*site-packages.*\n(?:\1  .*\n)*', re.MULTILINE)
START_UP = re.compile(
    r"^.*(Dependencies all met|Running: \[|Exporting env vars|py\.warnings|DAG bundles|Filling up"
    r"|seeder FromAppData|Looking in (indexes|links)).*\n",
    re.MULTILINE,
)
CONTEXT = {"dag_id", "task_id", "run_id", "try_number", "map_index", "ti_id", "ti", "filename", "lineno"}


def fail(server):
    start(server, "marked", "run")
    wait_for(server, "/dags/marked/dagRuns/run/taskInstances/marked_failed", "running")
    time.sleep(2)
    mark_failed(server, "marked", "run", "marked_failed")
    for dag_id in ("failures", "worker_lost"):
        start(server, dag_id, "run")
        wait_for(server, f"/dags/{dag_id}/dagRuns/run", within=300)


def trimmed(server, task):
    """The log without libraries' frames, start-up messages and local paths."""
    path = "/dags/{dag_id}/dagRuns/run/taskInstances/{task_id}/logs/{try_number}".format(**task)
    accept = "text/plain" if server.major == 2 else "application/x-ndjson"
    text = START_UP.sub("", server.request("GET", path, headers={"Accept": accept}).text)
    if server.major == 2:
        text = LIBRARY_FRAME.sub("", text)
    else:
        text = "".join(
            f"{json.dumps(json.loads(line, object_hook=essentials))}\n" for line in text.splitlines()
        )
    text = text.replace(str(server.home), "/opt/airflow").replace(str(server.release.bin), "/usr/local/bin")
    return re.sub(r"/[\w./-]*(?=/lib/python3)", "/usr/local", text)


def essentials(value):
    if "frames" in value:
        value["frames"] = [frame for frame in value["frames"] if "site-packages" not in frame["filename"]]
    return {key: value[key] for key in value if key not in CONTEXT or "event" not in value}


def save_failed_tasks(server, other_paths):
    folder = LOGS / server.version
    folder.mkdir(parents=True, exist_ok=True)
    failed = server.request("GET", "/dags/~/dagRuns/~/taskInstances", params={"state": "failed"})
    for task in failed.json()["task_instances"]:
        text = trimmed(server, task)
        for real, shown in other_paths.items():
            text = text.replace(real, shown)
        (folder / f"{task['task_id']}.txt").write_text(text)


def record(server):
    fail(server)
    save_failed_tasks(server, {})
    next((server.home / "logs").glob("dag_id=marked/*/task_id=marked_failed")).rename(server.home / "gone")
    gone = {"dag_id": "marked", "task_id": "marked_failed", "try_number": 1}
    (LOGS / server.version / "log_gone.txt").write_text(trimmed(server, gone))


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as home,
        AirflowServer(sys.argv[1], Path(home), dags=[DAGS], env=SETTINGS) as server,
    ):
        record(server)
