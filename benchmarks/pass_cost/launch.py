"""Installs and starts the contenders, and asks them for passes."""

import json
import math
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import uv

from benchmarks.results import CACHE
from sla_gate.config import load_settings
from sla_gate.demo.airflow_server import AirflowServer
from sla_gate.services import Services
from sla_gate.watch import Watcher

AIRLIFT_VERSION = "0.29.27"
SENSOR, PROCESS, AIRLIFT, FLOOR = "sla-gate, sensor", "sla-gate, process", "Airlift", "httpx floor"
IDLE_REQUESTS = 10
RULES = "dags: [{match: '*', sla: auto}]"


@dataclass(frozen=True)
class Cost:
    contender: str
    work: str
    requests: int
    seconds: float
    cpu_seconds: float
    peak_mb: float
    runs: int
    swept: bool = False


@dataclass(frozen=True)
class Contender:
    name: str
    process: subprocess.Popen[str]
    errors: Path

    def one_pass(self, work: str) -> Cost:
        assert self.process.stdout
        print(file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            raise RuntimeError(f"{self.name} stopped:\n{self.errors.read_text()[-2000:]}")
        return Cost(self.name, work, **json.loads(answer))


@contextmanager
def contenders(airflow: AirflowServer, folder: Path) -> Iterator[list[Contender]]:
    (folder / "rules.yaml").write_text(RULES)
    env = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "AIRFLOW_BASE_URL": airflow.url,
        "AIRFLOW_USERNAME": airflow.username,
        "AIRFLOW_PASSWORD": airflow.password,
        "SLA_GATE_CONFIG": str(folder / "rules.yaml"),
    }
    _learn_history(env | {"SLA_GATE_HOME": str(folder / SENSOR)})
    shutil.copytree(folder / SENSOR, folder / PROCESS)
    commands = {AIRLIFT: (_install_airlift(), "airlift", "")} if airflow.major == 2 else {}
    commands |= {
        SENSOR: (sys.executable, "ours", "sensor"),
        PROCESS: (sys.executable, "ours", "process"),
        FLOOR: (sys.executable, "floor", str(airflow.major)),
    }
    with ExitStack() as stack:
        started = []
        for name, (python, module, argument) in commands.items():
            errors = folder / f"{name}.log"
            process = subprocess.Popen(
                [python, "-m", f"benchmarks.pass_cost.contenders.{module}", argument],
                env=env | {"SLA_GATE_HOME": str(folder / name)},
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(errors.open("w")),
                text=True,
            )
            started.append(Contender(name, stack.enter_context(process), errors))
        yield started


def _learn_history(env: dict[str, str]) -> None:
    with closing(Services.open(load_settings(environ=env))) as services:
        # A watcher soon slows down its reading of edges, so new ones take over until none has more to read.
        requests = math.inf
        while requests > IDLE_REQUESTS:
            watcher, before = Watcher(services, services.settings.rules), services.airflow.usage.requests
            while (last := watcher.run_pass()).behind:
                pass
            if last.blind:
                raise RuntimeError(last.blind)
            requests = services.airflow.usage.requests - before


def _install_airlift() -> str:
    """Returns its interpreter."""
    venv, quietly = CACHE / f"dagster-airlift-{AIRLIFT_VERSION}", [uv.find_uv_bin(), "--quiet"]
    package = f"dagster-airlift[core]=={AIRLIFT_VERSION}"
    subprocess.run([*quietly, "venv", "--allow-existing", "--python", sys.executable, venv], check=True)
    subprocess.run([*quietly, "pip", "install", "--python", venv, package], check=True)
    return str(venv / "bin" / "python")
