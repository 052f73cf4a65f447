"""Fails runs in a real Airflow, has gates and passes handle them through faults, and checks the promises."""

import json
import multiprocessing
import random
import shutil
import signal
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import httpx

from sla_gate.gate.retry import RETRY_PREFIX
from sla_gate_tests.fake_airflow import loopback
from sla_gate_tests.faults import actors
from sla_gate_tests.faults.proxy import NETWORK_FAULTS, Proxy
from sla_gate_tests.waiting import eventually

IDLE_DAGS = Path(__file__).with_name("idle_dags.py")
STORE_FAULTS = ("store locked", "store full", "store away")
FAULTS = (*NETWORK_FAULTS, *STORE_FAULTS, "two watchers", *["kill -9"] * 5)
SKEWS = (timedelta(minutes=5), timedelta(minutes=-5), timedelta(0))
HOOK_SECRET = "hook-secret-41d8"
DAGS_A_ROUND = 5

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([actors.__name__])


class FaultRun(ExitStack):
    """`injected` counts the faults that took effect; `broken` lists the promises that did not hold."""

    def __init__(self, airflow, folder, seed):
        super().__init__()
        self.airflow, self.folder, self.random = airflow, folder, random.Random(seed)
        self.injected, self.seen, self.broken = Counter(), Counter(), []
        self.proxy = Proxy(airflow.url)
        self._url = self.enter_context(loopback.serve(self.proxy.handle))
        self._hook = f"{self.enter_context(loopback.serve(self._receive))}/{HOOK_SECRET}"
        self._rounds = 0
        if not (airflow.dags_folder / IDLE_DAGS.name).exists():
            self.callback(Path(shutil.copy(IDLE_DAGS, airflow.dags_folder)).unlink)
        eventually(lambda: airflow.request("GET", "/dags/faults_59").is_success)

    def round(self, faults, *, disruption=None):
        """A new store and new DAGs: each fails, stays failed through the faults, and is then fixed.

        `disruption` is called while they are failed, to restart or upgrade Airflow.
        """
        dags = [f"faults_{self._rounds * DAGS_A_ROUND + index}" for index in range(DAGS_A_ROUND)]
        self._begin(dags)
        failed = []
        for dag_id in dags:
            self._add_run(dag_id, "bad", "failed")
            failed.append(dag_id)
            self._inject_faults(faults // (DAGS_A_ROUND + 1), failed)
        if disruption:
            disruption(lambda: self._perform(self._act))
        self._settle()
        self._check_failures(dags)
        for dag_id in dags:
            self._add_run(dag_id, "good", "success")
        self._inject_faults(faults // (DAGS_A_ROUND + 1), [])
        self._settle()
        self.broken += [
            f"lost recovery of {dag_id}" for dag_id in dags if self._statuses(dag_id)[-1:] != ["resolved"]
        ]
        self._check_credentials()
        self._rounds += 1

    def _begin(self, dags):
        folder, self._alerts = self.folder / f"round{self._rounds}", []
        folder.mkdir(parents=True)
        login = {"url": self._url, "username": self.airflow.username, "password": self.airflow.password}
        rules = {
            "airflow": login | {"grace": "1s"},
            "channels": {"hook": {"type": "webhook", "url": self._hook}},
            "dags": [{"match": dag_id, "start_within": "1h"} for dag_id in dags],
        }
        (folder / "sla-gate.yaml").write_text(json.dumps(rules))
        self._act = actors.Act(folder, SKEWS[self._rounds % len(SKEWS)])
        self.injected["clock 5 minutes off, for a whole round"] += bool(self._act.skew)
        self._settle()

    def _inject_faults(self, count, failed):
        goal = self.injected.total() + count
        while self.injected.total() < goal:
            fault = self.random.choice(FAULTS)
            gated = failed and fault != "two watchers" and self.random.random() < 0.5
            act = replace(
                self._act, gate=(failed[-1], "bad") if gated else None, sweeping=self.random.random() < 0.3
            )
            self.injected[fault] += self._inject(fault, act)

    def _inject(self, fault, act):
        """Whether the fault took effect: an act can end before the step that was chosen for it."""
        if fault in NETWORK_FAULTS:
            at_the_post = bool(act.gate) and self.random.random() < 0.4
            skip = 0 if at_the_post else self.random.randrange(8)
            self.proxy.arm(fault, skip=skip, times=self.random.choice([1, 3]), only_writes=at_the_post)
            self._perform(act)
            fired = self.proxy.fired
            self.proxy.arm(None)
            return fired
        if fault == "kill -9":
            return self._perform(replace(act, kill_at=self.random.randrange(45))) == [-signal.SIGKILL]
        if fault == "two watchers":
            return bool(self._perform(act, act))
        with self._faulty_store(fault):
            return bool(self._perform(replace(act, disk_full=fault == "store full")))

    @contextmanager
    def _faulty_store(self, fault):
        file = self._act.folder / "home" / "sla-gate.db"
        with ExitStack() as stack:
            if fault == "store locked":
                stack.enter_context(closing(sqlite3.connect(file, isolation_level=None))).execute(
                    "BEGIN IMMEDIATE"
                )
            elif fault == "store away":
                home = file.parent
                stack.callback(home.rename(home.with_name("away")).rename, home)
                home.symlink_to("/dev/null")
                stack.callback(home.unlink)
            yield

    def _perform(self, *acts):
        children = [_processes.Process(target=actors.perform, args=(act,)) for act in acts]
        for child in children:
            child.start()
        for child in children:
            child.join()
        codes = [child.exitcode for child in children]
        if set(codes) - {0, actors.REFUSED, -signal.SIGKILL}:
            self.broken.append(f"crash in {acts}")
        return codes

    def _settle(self):
        for _ in range(2):
            self._perform(replace(self._act, sweeping=True, drain_seconds=60))

    def _check_failures(self, dags):
        for dag_id in dags:
            runs = self._admin("GET", f"/dags/{dag_id}/dagRuns")["dag_runs"]
            retries = sum(run["dag_run_id"].startswith(RETRY_PREFIX) for run in runs)
            statuses = self._statuses(dag_id)
            self.seen.update({"failed runs": 1, "retries": retries})
            self.broken += [f"lost alert for {dag_id}"] * ("firing" not in statuses)
            self.broken += [f"false recovery of {dag_id}"] * ("resolved" in statuses)
            self.broken += [f"second run of {dag_id}"] * (retries > 1 or len(runs) > retries + 1)

    def _check_credentials(self):
        secrets = {HOOK_SECRET, self.airflow.password, *self.proxy.tokens}
        files = [file for file in self._act.folder.rglob("*") if file.is_file() and file.suffix != ".yaml"]
        places = {
            "alerts": json.dumps(self._alerts).encode(),
            **{file.name: file.read_bytes() for file in files},
        }
        self.broken += [
            f"credential in {name}"
            for name, text in places.items()
            if any(s.encode() in text for s in secrets)
        ]

    def _statuses(self, dag_id):
        wanted = {"dag_id": dag_id, "alertname": "failed"}
        return [alert["status"] for alert in self._alerts if wanted.items() <= alert["labels"].items()]

    def _add_run(self, dag_id, run_id, state):
        undated = {"logical_date": None} if self.airflow.major == 3 else {}
        self._admin("POST", f"/dags/{dag_id}/dagRuns", {"dag_run_id": run_id, **undated})
        path = f"/dags/{dag_id}/dagRuns/{run_id}"
        eventually(lambda: self._admin("GET", path)["state"] == "running")
        # Marking only the run skips its task. It would then not surely fail, or would be no recovery.
        for_real = {"dry_run": False} if self.airflow.major == 2 else {}
        self._admin("PATCH", f"{path}/taskInstances/idle", {"new_state": state, **for_real})
        self._admin("PATCH", path, {"state": state})

    def _admin(self, method, path, body=None):
        return self.airflow.request(method, path, json=body).raise_for_status().json()

    def _receive(self, request):
        self._alerts += json.loads(request.content)["alerts"]
        return httpx.Response(200, text="ok")
