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


def fail_and_recover(scene, fails, recovers):
    scene.now = scene.time(fails)
    scene.fail("etl", fails)
    scene.poll()
    scene.now = scene.time(recovers)
    scene.airflow.add_run("etl", recovers, "running")
    scene.airflow.set_task("etl", recovers, "load", "success")
    scene.airflow.update_run("etl", recovers, "success")
    scene.poll()


def test_a_flapping_incident_still_pages_while_its_recovery_is_held_back(scene, once_it_is_back):
    fail_and_recover(scene, "05:01", "05:05")
    assert len(once_it_is_back()) == 2
    fail_and_recover(scene, "05:10", "05:15")

    assert [status for status, _ in once_it_is_back()[2:]] == ["firing"]


def test_one_that_is_over_says_so_and_pages_nobody(scene, once_it_is_back):
    fail_and_recover(scene, "05:01", "06:00")
    scene.begin("08:00")

    (first, text), (second, _) = once_it_is_back()
    assert (first, second) == ("resolved", "resolved")
    assert text.startswith("etl failed in task load. Already over.")
    assert "Since then: etl has recovered" in text


def test_people_get_one_that_is_over_as_it_was_with_that_news_first():
    late = render(brought_up_to_date(notice(), HOURS, lambda _: notice(event=Event.ENDED).incident))

    assert (late.headline.startswith("Already over. As of "), late.tone) == (True, Tone.OVER)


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
