"""A fake and a real Airflow with the same DAGs, behind the few controls that the contract needs."""

import shutil
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from sla_gate.clock import utc_now
from sla_gate.config.airflow import AirflowSettings
from sla_gate.model import TaskNode
from sla_gate_tests.fake_airflow import FakeAirflow
from sla_gate_tests.waiting import eventually

CONTRACT_DAGS = Path(__file__).parent / "dags" / "contract_dags.py"
SCHEDULES = {
    "contract_cron": "30 6 * * *",
    "contract_interval": "2:00:00",
    "contract_data": None,
    "contract_once": None,
    "contract_wide": None,
    "contract_mapped": None,
    "contract_skips": None,
}


@contextmanager
def added_dags(real, source, dag_ids):
    """Adds a DAG file to a shared Airflow, and then deletes the DAGs with their runs."""

    def retired(dag_id):
        dag = real.request("GET", f"/dags/{dag_id}").json()
        return dag["is_stale"] if real.major == 3 else not dag["is_active"]

    file = Path(shutil.copy(source, real.dags_folder))
    try:
        for dag_id in dag_ids:
            eventually(lambda dag_id=dag_id: real.request("GET", f"/dags/{dag_id}/tasks").is_success)
        yield
    finally:
        file.unlink()
    for dag_id in dag_ids:
        # Deleting a DAG whose file is still being parsed crashes Airflow 3's DAG processor.
        eventually(lambda dag_id=dag_id: retired(dag_id))
        real.request("DELETE", f"/dags/{dag_id}")


class Server:
    writers_at_once = 4

    def __init__(self, airflow, url):
        self.airflow, self.url, self.major, self.version = airflow, url, airflow.major, airflow.version

    def settings(self, **fields):
        login = {"username": self.airflow.username, "password": self.airflow.password}
        return AirflowSettings(**{"url": self.url, **login, **fields})

    def viewer_settings(self):
        return self.settings(username=self.airflow.viewer_username, password=self.airflow.viewer_password)


class FakeServer(Server):
    @classmethod
    @contextmanager
    def start(cls, version):
        fake = FakeAirflow(version=version)
        fake.add_dag("always_fails")
        for dag_id, schedule in SCHEDULES.items():
            shared = {"paused": True, "tags": ["finance"], "owners": ["ada"], "max_active_runs": 3}
            file = "/opt/airflow/dags/contract_dags.py"
            fake.add_dag(dag_id, schedule=schedule, next_due=schedule and fake.clock(), file=file, **shared)
        fake.update_dag("contract_cron", graph={"render": ["tidy"], "tidy": TaskNode((), "all_done")})
        with fake.serve() as url:
            server = cls(fake, url)
            fake.on_trigger = server._play
            yield server

    @contextmanager
    def broken_file(self):
        self.airflow.break_dag("contract_cron", "ModuleNotFoundError: No module named 'gone'")
        yield
        self.airflow.mend_dag("contract_cron")

    def pause(self, dag_id):
        self.airflow.update_dag(dag_id, paused=True)

    def drain(self, dag_id):
        self.airflow.update_dag(dag_id, paused=False, draining=True)

    def add_run(self, dag_id, run_id):
        self.airflow.add_run(dag_id, run_id)
        for task_id in self.airflow.dags[dag_id].graph:
            self.airflow.set_task(dag_id, run_id, task_id, None)

    def fail_one_mapped_task(self, run):
        ids = run.dag_id, run.run_id
        self.airflow.set_task(*ids, "render", "success", 0, map_label="north")
        self.airflow.set_task(*ids, "render", "failed", 1, map_label="south")
        self.airflow.set_task(*ids, "tidy", "upstream_failed")
        self.mark(run, "failed")

    def mark(self, run, state):
        self.airflow.update_run(run.dag_id, run.run_id, state)

    def stored(self, run):
        record = self.airflow.runs.get(run.dag_id, run.run_id)
        return record.conf, record.data_interval, record.note

    def _play(self, run):
        ids = run.dag_id, run.run_id
        if run.dag_id == "always_fails":
            self.airflow.set_task(*ids, "load", "running")
            for task_id, state in {
                "extract": "success",
                "load": "failed",
                "publish": "upstream_failed",
            }.items():
                self.airflow.set_task(*ids, task_id, state)
            self.airflow.set_log(*ids, "load", "KeyError: 'region'")
            self.airflow.update_run(*ids, "failed")
        if run.dag_id == "contract_skips":
            now = self.airflow.clock()
            self.airflow.set_task(*ids, "check", "skipped", started=now - timedelta(seconds=1))
            self.airflow.set_task(*ids, "work", "skipped", started=now, ended=now)
            self.airflow.update_run(*ids, "success")
        if run.dag_id == "contract_wide":
            for index in range(130):
                self.airflow.set_task(*ids, "render", None, index, max_tries=3)


class RealServer(Server):
    @property
    def writers_at_once(self):
        # On SQLite, simultaneous POSTs freeze Airflow 3's API server until the database's lock times out.
        return 4 if self.major == 2 else 1

    @classmethod
    @contextmanager
    def start(cls, real):
        with added_dags(real, CONTRACT_DAGS, SCHEDULES):
            yield cls(real, real.url)

    @contextmanager
    def broken_file(self):
        file = self.airflow.dags_folder / CONTRACT_DAGS.name
        file.write_text("import gone\n" + CONTRACT_DAGS.read_text())
        try:
            yield
        finally:
            shutil.copy(CONTRACT_DAGS, file)
            eventually(lambda: not self.airflow.request("GET", "/importErrors").json()["total_entries"])

    def pause(self, dag_id):
        self._patch_dag(dag_id, is_paused=True)

    def drain(self, dag_id):
        """The DAG needs an unfinished run, or it is paused at once."""
        self.add_run(dag_id, "to_drain")
        self._patch_dag(dag_id, scheduling_state="draining")

    def add_run(self, dag_id, run_id):
        body = {"dag_run_id": run_id, "logical_date": utc_now().isoformat()}
        self.airflow.request("POST", f"/dags/{dag_id}/dagRuns", json=body).raise_for_status()

    def fail_one_mapped_task(self, run):
        eventually(lambda: self._request("GET", run)["state"] == "failed")

    def _patch_dag(self, dag_id, **fields):
        self.airflow.request("PATCH", f"/dags/{dag_id}", json=fields).raise_for_status()

    def mark(self, run, state):
        self._request("PATCH", run, json={"state": state})

    def stored(self, run):
        body = self._request("GET", run)
        return body["conf"], (body["data_interval_start"], body["data_interval_end"]), body["note"]

    def _request(self, method, run, **options):
        path = f"/dags/{run.dag_id}/dagRuns/{run.run_id}"
        return self.airflow.request(method, path, **options).raise_for_status().json()
