"""The whole suite: on Airflow 2 with a restart, then through its upgrade to 3, then on 3 with a restart."""

import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from sla_gate.demo.airflow_install import DEFAULT_VERSION
from sla_gate.demo.airflow_server import AirflowServer
from sla_gate_tests.faults.fault_run import IDLE_DAGS, FaultRun

FAULTS_A_ROUND = 66
ROUNDS_A_VERSION = 4


def main(seed):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        old = stack.enter_context(AirflowServer("2.11", folder / "airflow2", dags=[IDLE_DAGS]))
        run = stack.enter_context(FaultRun(old, folder / "rounds", seed))

        def restart(make_a_pass):
            run.airflow.stop("api", "scheduler")
            make_a_pass()
            run.airflow.start("api", "scheduler")
            run.injected["Airflow restarted"] += 1

        def upgrade(make_a_pass):
            old.stop("api", "scheduler")
            make_a_pass()
            new = stack.enter_context(AirflowServer(DEFAULT_VERSION, folder / "airflow3", dags=[IDLE_DAGS]))
            new.stop("api", "task_api", "scheduler", "dag_processor")
            for file in new.home.glob("airflow.db*"):
                file.unlink()
            for file in old.home.glob("airflow.db*"):
                shutil.copy(file, new.home)
            new.cli("db", "migrate")
            new.cli("dags", "reserialize")
            new.start("api", "task_api", "scheduler", "dag_processor")
            run.airflow, run.proxy.upstream = new, new.url
            run.injected["Airflow upgraded from 2 to 3"] += 1

        for last in (upgrade, None):
            for disruption in (restart, *[None] * (ROUNDS_A_VERSION - 2), last):
                run.round(FAULTS_A_ROUND, disruption=disruption)
                print(f"{run.injected.total()} faults so far; broken promises: {run.broken}", flush=True)
        for name, count in (*run.injected.most_common(), *run.seen.items()):
            print(f"{count:5}  {name}")
        return bool(run.broken)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 1))
