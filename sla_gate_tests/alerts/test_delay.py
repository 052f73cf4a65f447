"""What a channel gets after it was down for hours."""

from dataclasses import replace
from datetime import timedelta

import pytest

from sla_gate.alerts import Notifier
from sla_gate.alerts.delay import brought_up_to_date
from sla_gate.alerts.message import Tone, plain_text, render
from sla_gate.model import Event
from sla_gate_tests.alerts.notices import notice
from sla_gate_tests.alerts.services import AlertmanagerReceiver

HOURS = timedelta(hours=3)


@pytest.fixture
def once_it_is_back(scene):
    """Nothing is delivered until this is called. It gives each message's status and text."""
    with AlertmanagerReceiver() as hook:
        scene.rules(f"channels: {{team: {hook.settings}}}\ndags: [{{match: etl, sla: 10m}}]")
        scene.services.notifier.deliver = lambda within: None
        scene.airflow.add_dag("etl")
        scene.begin("05:00")

        def deliver():
            notifier = Notifier(scene.services.settings, scene.store, clock=scene.services.clock)
            notifier.deliver(20)
            notifier.close()
            return [(body["status"], body["commonAnnotations"]["description"]) for body in hook.accepted]

        yield deliver


def test_it_is_worded_for_when_it_is_sent_and_says_how_long_it_waited(scene, once_it_is_back):
    scene.airflow.add_run("etl", "monday", "running")
    scene.begin("05:10")
    scene.begin("08:10")

    ((_, text),) = once_it_is_back()
    assert "still running after 3 h 10 min" in text
    assert "This message waited 3 h to be sent." in text


def test_one_that_is_over_says_so_and_is_followed_by_its_ending(scene, once_it_is_back):
    scene.fail("etl", "monday")
    scene.begin("05:01")
    scene.now = scene.time("06:00")
    scene.airflow.add_run("etl", "tuesday", "running")
    scene.airflow.set_task("etl", "tuesday", "load", "success")
    scene.airflow.update_run("etl", "tuesday", "success")
    scene.begin("06:01")
    scene.begin("08:00")

    (first, text), (second, _) = once_it_is_back()
    assert (first, second) == ("firing", "resolved")
    assert text.startswith("Already over. As of Wed 13 Jan 05:01 UTC: etl failed in task load")
    assert "Since then: etl has recovered" in text


def test_a_late_recovery_is_no_all_clear_for_an_incident_that_has_reopened():
    late = render(brought_up_to_date(notice(event=Event.ENDED), HOURS, lambda _: notice().incident))

    assert (late.headline.startswith("Open again."), late.tone) == (True, Tone.CRITICAL)
    assert "Since then: finance_close failed" in plain_text(late)


def test_nobody_is_mentioned_and_nothing_is_at_risk_for_what_has_been_dealt_with():
    latest = notice(acknowledged_by="ana").incident, notice("report", Event.ENDED).incident
    queued = replace(notice(mention="<!here>"), effects=(notice("report").incident,), effect_count=1)
    late = brought_up_to_date(queued, HOURS, {one.id: one for one in latest}.get)

    text = plain_text(render(late))
    assert (late.mention, "Acknowledged by: ana" in text, "At risk" in text) == (None, True, False)


def test_a_late_digest_counts_what_is_over():
    ended = {"incident-a": notice("a", Event.ENDED).incident}
    digest = render(*(brought_up_to_date(notice(name), HOURS, ended.get) for name in "ab"))

    assert digest.headline.endswith("1 critical, 1 already over.")
    assert "waited 3 h" in plain_text(digest)
