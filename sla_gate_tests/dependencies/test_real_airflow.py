"""A chain of a sensor, an asset and a trigger on real Airflow, watched with a Viewer login."""

import os
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from sla_gate.airflow import Airflow
from sla_gate.alerts import plain_text, render
from sla_gate.clock import utc_now
from sla_gate.config import load_settings
from sla_gate.services import Services
from sla_gate.store import Store, incidents
from sla_gate.store.mirror import tables
from sla_gate.watch import Watcher
from sla_gate_tests.airflow.servers import added_dags
from sla_gate_tests.fake_notifier import FakeNotifier
from sla_gate_tests.waiting import eventually

CHAIN = ["link_ingest", "link_clean", "link_mart", "link_report"]
# `make test-versions` breaks each link in turn. The first takes in all three kinds of edge.
BROKEN = CHAIN[:3] if "SLA_GATE_TEST_AIRFLOW" in os.environ else CHAIN[:1]
PATIENCE = 180
RULES = """
channels:
  pager: {{type: log, min_severity: critical}}
  finance: {{type: log}}
dags:
  - {{match: 'link_*', notify: [pager]}}
  - {{match: link_report, deadline: {{at: '{deadline:%H:%M}', window: 2h}}, notify: [finance]{more}}}
"""


class Watch:
    def __init__(self, real, folder, rules=RULES, deadline_in=timedelta(hours=3)):
        self.messages, self.services, self._folder, self._rules = [], None, folder, rules
        self._environ = {
            "SLA_GATE_HOME": str(folder),
            "AIRFLOW_BASE_URL": real.url,
            "AIRFLOW_USERNAME": real.viewer_username,
            "AIRFLOW_PASSWORD": real.viewer_password,
        }
        # The healthy round is too early to meet it.
        self.deadline = utc_now() + deadline_in
        self.start()

    def start(self, more=""):
        self.close()
        (file := self._folder / "sla-gate.yaml").write_text(
            self._rules.format(deadline=self.deadline, more=more)
        )
        settings = load_settings(file, self._environ)
        self.store = Store.open(settings)
        self.services = Services(settings, Airflow(settings.airflow), self.store, FakeNotifier(self), utc_now)
        self._watcher = Watcher(self.services, settings.rules)

    def close(self):
        if self.services:
            self.services.close()

    @property
    def now(self):
        return utc_now()

    def until(self, is_there, seconds=PATIENCE):
        def poll():
            self._watcher.run_pass()
            self.services.notifier.deliver(0)
            with self.store.read() as tx:
                return is_there(tx)

        return eventually(poll, seconds)

    def until_open(self, *wanted):
        def find(tx):
            found = incidents.open_incidents(tx)
            return found if set(wanted) <= {(one.dag_id, one.kind) for one in found} else None

        return self.until(find)


@pytest.fixture(scope="module")
def airflow(real_airflow):
    with added_dags(real_airflow, Path(__file__).with_name("linked_dags.py"), CHAIN):
        yield real_airflow


def start_chain(airflow):
    date = (utc_now() - timedelta(seconds=1)).isoformat()
    for dag_id in CHAIN[:2]:
        airflow.request("POST", f"/dags/{dag_id}/dagRuns", json={"logical_date": date}).raise_for_status()


def successes(airflow):
    return airflow.request("GET", "/dags/link_report/dagRuns?state=success").json()["total_entries"]


@pytest.mark.long
@pytest.mark.parametrize("broken", BROKEN)
def test_a_broken_link_is_one_page_with_the_right_root(airflow, tmp_path, broken, request):
    before = successes(airflow)
    start_chain(airflow)
    eventually(lambda: successes(airflow) > before, PATIENCE)
    (mark := airflow.dags_folder / f"break_{broken}").touch()
    request.addfinalizer(mark.unlink)

    with closing(Watch(airflow, tmp_path)) as watch:
        watch.until(lambda tx: len(tx.select(tables.edges, tables.edges.c.downstream.in_(CHAIN))) == 3)
        assert watch.messages == []  # the DAG is newer than yesterday's deadline
        start_chain(airflow)
        failed = CHAIN[:2] if broken == CHAIN[0] else [broken]  # the sensor fails with its upstream
        watch.until_open(("link_report", "will_be_late"), *((dag_id, "failed") for dag_id in failed))
        watch.start(", fresh_within: 1s")
        found = watch.until_open(("link_report", "stale"))

    messages = sorted(watch.messages, key=lambda one: one.notice.blocked)  # channels have no order
    texts = [plain_text(render(message.notice)) for message in messages]
    sent = [(m.channel, m.notice.incident.dag_id, m.notice.blocked) for m in messages]
    assert sent == [("pager", broken, False), ("finance", broken, True)], texts
    assert texts[0].startswith(
        f"{broken} failed in task work: KeyError: 'no_{broken}'. "
        f"This puts link_report's {watch.deadline:%H:%M} deadline at risk (team finance).\n"
    )
    [root] = [one for one in found if not one.caused_by]
    assert {one.caused_by for one in found} == {None, root.id}
