"""A store, a notifier and a clock that the test moves."""

import json
import os
from datetime import timedelta
from uuid import uuid4

from sla_gate.alerts import Notifier, Timing
from sla_gate.config import load_settings
from sla_gate.store import Store, outbox
from sla_gate_tests.alerts.notices import START

# Set this to run these tests on PostgreSQL.
DATABASE_URL = os.environ.get("SLA_GATE_TEST_DATABASE_URL")


def write_rules(folder, airflow_url, channels, **more):
    path = folder / "sla-gate.yaml"
    path.write_text(
        json.dumps({"airflow": {"name": "prod", "url": airflow_url}, "channels": channels, **more})
    )
    return path


def settings_in(folder):
    database = {"SLA_GATE_DATABASE_URL": DATABASE_URL} if DATABASE_URL else {}
    return load_settings(folder / "sla-gate.yaml", {"SLA_GATE_HOME": str(folder), **database})


class Alerting:
    def __init__(self, folder):
        self.folder = folder
        self.now = START
        self.timing = Timing()
        self.notifiers = []
        self.store = None
        self.airflow_url = f"http://127.0.0.1:1/{uuid4().hex}"  # rows of its own in a shared database

    def configure(self, heartbeat_url=None, default_notify=None, **channels):
        """Start another notifier, as a new process would."""
        given = {"heartbeat_url": heartbeat_url, "default_notify": default_notify}
        more = {key: value for key, value in given.items() if value}
        write_rules(self.folder, self.airflow_url, channels, **more)
        settings = settings_in(self.folder)
        self.store = self.store or Store.open(settings, lambda: self.now)
        self.notifier = Notifier(settings, self.store, clock=lambda: self.now, timing=self.timing)
        self.notifiers.append(self.notifier)
        return self.notifier

    def restart(self, **channels):
        self.notifier.close()
        return self.configure(**channels)

    def enqueue(self, *notices, to="team"):
        with self.store.write() as tx:
            for notice in notices:
                outbox.enqueue(tx, notice, to, self.now)

    def notify(self, *notices, to="team"):
        self.enqueue(*notices, to=to)
        self.notifier.deliver(20)

    def after(self, **duration):
        self.now += timedelta(**duration)
        self.notifier.deliver(20)

    @property
    def backlog(self):
        with self.store.read() as tx:
            return outbox.backlog(tx, self.now)

    def close(self):
        for notifier in self.notifiers:
            notifier.close()
        if self.store:
            self.store.close()
