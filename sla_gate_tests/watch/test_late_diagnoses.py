"""A log that comes late is added to its alert, and keeps nothing else waiting."""

from threading import Event

import pytest

from sla_gate.collect import queue
from sla_gate.incidents.service import Incidents
from sla_gate.watch.scan import scan
from sla_gate_tests.gate.logs import give_log
from sla_gate_tests.watch.histories import SECOND


def fail_without_a_log(scene):
    scene.airflow.add_dag("other")
    scene.poll()
    scene.fail("etl", "run")
    scene.until(scene.now + 2 * SECOND, SECOND)
    give_log(scene.airflow, "etl", "run")
    scene.now += 10 * SECOND


def errors(scene):
    return {incident.dag_id: incident.finding.diagnosis.error for incident in scene.incidents}


def test_a_log_that_hangs_does_not_hold_up_the_next_alert(scene, monkeypatch):
    fail_without_a_log(scene)
    monkeypatch.setattr(queue, "WAIT_SECONDS", 0)
    answered = Event()
    scene.airflow.reply_seconds = lambda request: "/etl/" in request.url.path and "/logs/" in request.url.path
    scene.airflow.sleep = lambda _: answered.wait(20)

    scene.poll()
    scene.fail("other", "run")
    scene.until(scene.now + SECOND, SECOND)
    assert errors(scene) == {"etl": "", "other": ""}

    answered.set()
    scene._watcher.finish()
    assert errors(scene)["etl"] == "KeyError: 'region'"


def test_a_scan_waits_for_a_late_log(scene, monkeypatch):
    fail_without_a_log(scene)
    monkeypatch.setattr(queue, "WAIT_SECONDS", 0)

    scan(scene.services)

    assert errors(scene) == {"etl": "KeyError: 'region'"}


@pytest.mark.parametrize(("reply_seconds", "batches"), [(0, [10]), (1, [1] * 10)])
def test_late_logs_are_stored_together_if_they_come_quickly(scene, monkeypatch, reply_seconds, batches):
    dag_ids, sizes, attach = [f"d{n}" for n in range(10)], [], Incidents.attach_diagnoses
    scene.poll()
    for dag_id in dag_ids:
        scene.fail(dag_id, "run")
    scene.until(scene.now + 2 * SECOND, SECOND)
    for dag_id in dag_ids:
        give_log(scene.airflow, dag_id, "run")

    def noting(self, tx, diagnosed, now):
        sizes.append(len(diagnosed))
        attach(self, tx, diagnosed, now)

    monkeypatch.setattr(Incidents, "attach_diagnoses", noting)
    scene.slow_down(reply_seconds)
    scene.until(scene.now + 100 * SECOND, 10 * SECOND)

    assert (errors(scene), sizes) == (dict.fromkeys(dag_ids, "KeyError: 'region'"), batches)
