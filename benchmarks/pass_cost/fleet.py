"""A real Airflow with many DAGs, whose runs are written straight into its database."""

import pickle
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from uuid import uuid4

from sla_gate.clock import utc_now
from sla_gate.demo.airflow_server import AirflowServer

RUNS_PER_DAG = 10
UNFINISHED_RUNS = 20
RUN_TIME = timedelta(minutes=5)
PARSE_SECONDS = 900

# The one file is slow to parse, and parsing it again would disturb whichever pass it met.
_PARSE_ONCE = {
    "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": str(PARSE_SECONDS),
    "AIRFLOW__CORE__DAG_FILE_PROCESSOR_TIMEOUT": str(PARSE_SECONDS),
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "1",
    "AIRFLOW__SCHEDULER__SCHEDULER_HEALTH_CHECK_THRESHOLD": "30",
    "AIRFLOW__SCHEDULER__PARSING_CLEANUP_INTERVAL": "86400",
    "AIRFLOW__SCHEDULER__DAG_DIR_LIST_INTERVAL": "86400",
    "AIRFLOW__SCHEDULER__MIN_FILE_PROCESS_INTERVAL": "86400",
    "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": str(PARSE_SECONDS),
    "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "86400",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "86400",
}

Row = dict[str, object]


class Fleet:
    def __init__(self, airflow: AirflowServer, database: sqlite3.Connection) -> None:
        self.airflow = airflow
        self._database = database

    def dag_ids(self) -> list[str]:
        return [row[0] for row in self._database.execute("SELECT dag_id FROM serialized_dag ORDER BY dag_id")]

    def add_runs(self, dag_ids: Sequence[str], ended: datetime | None) -> None:
        """Successful runs or, with no end, runs whose task waits a day for its retry."""
        with self._database:
            for dag_id in dag_ids:
                self._add_run(dag_id, ended or utc_now(), finished=ended is not None)

    def _add_run(self, dag_id: str, changed: datetime, *, finished: bool) -> None:
        start, end = _stored(changed - RUN_TIME), _stored(changed)
        run_id = f"manual__{start.replace(' ', 'T')}"
        both: Row = {"dag_id": dag_id, "run_id": run_id, "start_date": start, "updated_at": end}
        run = both | {"run_type": "manual", "queued_at": start, "log_template_id": 1}
        run |= {"state": "success", "end_date": end} if finished else {"state": "running"}
        task = both | {"task_id": "work", "pool": "default_pool", "pool_slots": 1, "priority_weight": 1}
        task |= {"state": "success" if finished else "up_for_retry", "end_date": end}
        task |= {"try_number": 1, "max_tries": 1, "hostname": "", "unixname": ""}
        task |= {"executor_config": pickle.dumps({})}  # without one, Airflow cannot list the task
        if self.airflow.major == 2:
            run |= {"execution_date": start, "external_trigger": True}
        else:
            query = "SELECT id FROM dag_version WHERE dag_id = ?"
            (version,) = self._database.execute(query, [dag_id]).fetchone()
            run |= {"logical_date": start, "run_after": start, "created_dag_version_id": version}
            run |= {"conf": "{}", "triggered_by": "REST_API"}
            task |= {"id": uuid4().hex, "dag_version_id": version}
        self._insert("dag_run", run)
        self._insert("task_instance", task)

    def _insert(self, table: str, row: Row) -> None:
        marks = ", ".join(f":{column}" for column in row)
        self._database.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", row)


@contextmanager
def running_fleet(version: str, home: Path, dags: int) -> Iterator[Fleet]:
    patient = {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home / 'airflow.db'}?timeout=300"}
    env = _PARSE_ONCE | patient | {"BENCHMARK_DAGS": str(dags)}
    airflow = AirflowServer(version, home, dags=[Path(__file__).parent / "dags" / "fleet.py"], env=env)
    with airflow.launched(), closing(sqlite3.connect(airflow.database, timeout=300)) as database:
        fleet = Fleet(airflow, database)
        airflow.processes.wait_until("scheduler", lambda: len(fleet.dag_ids()) == dags, within=PARSE_SECONDS)
        for hours in range(RUNS_PER_DAG, 0, -1):
            fleet.add_runs(fleet.dag_ids(), utc_now() - timedelta(hours=hours))
        fleet.add_runs(fleet.dag_ids()[-UNFINISHED_RUNS:], None)
        airflow.wait_until_ready()
        yield fleet


def _stored(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S.%f}"
