from datetime import timedelta

import pytest

from sla_gate.alerts import merge, plain_text, render
from sla_gate.model import Event, Severity
from sla_gate_tests.alerts.notices import START, notice
from sla_gate_tests.alerts.services import PagerDuty, SlackWebhook


def at(seconds, notices):
    return [(START + timedelta(seconds=seconds), one) for one in notices]


def many(count, first=0, **about):
    return [notice(f"dag_{i:03}", **about) for i in range(first, first + count)]


def sizes(queued):
    return [len(mailing.notices) for mailing in merge(queued)]


def test_ten_openings_go_singly_and_eleven_as_one_digest():
    assert sizes(at(0, many(10))) == [1] * 10
    assert sizes(at(0, many(11))) == [11]


def test_openings_more_than_a_minute_apart_are_not_a_storm():
    assert sizes(at(0, many(10)) + at(60, many(10, 10))) == [1] * 20


@pytest.mark.parametrize("event", [Event.OPENED, Event.REMINDER, Event.ENDED])
def test_a_storm_that_trickles_in_is_a_handful_of_messages(event):
    queued = [entry for tick in range(12) for entry in at(5 * tick, many(17, 17 * tick, event=event))]

    assert sizes(queued) == [17, 68, 68, 51]


def test_a_critical_is_not_held_by_a_storm_of_warnings():
    warnings = at(0, many(20, severity=Severity.WARNING)) + at(5, many(20, 20, severity=Severity.WARNING))

    second = merge(warnings + at(5, [notice()]))[1]

    assert (second.at, second.notices) == (START + timedelta(seconds=5), (notice(),))


def test_an_ending_never_overtakes_its_held_opening():
    mailings = merge(at(0, many(20)) + at(5, [notice()]) + at(6, [notice(event=Event.ENDED)]))

    assert [mailing.notices[0].event for mailing in mailings[1:]] == [Event.OPENED, Event.ENDED]


def test_a_first_poll_is_one_summary_apart_from_new_incidents():
    summary, news = merge(at(0, [*many(3, first_poll=True), notice()]))

    assert (
        render(*summary.notices).headline == "sla-gate is now watching, and found 3 incidents, all critical."
    )
    assert news.notices == (notice(),)


def test_a_digest_lists_criticals_first_and_names_the_shared_error():
    text = plain_text(render(notice("slow", severity=Severity.WARNING), notice("a"), notice("b")))

    assert text.splitlines()[:3] == [
        "3 incidents opened: 2 critical, 1 warning.",
        "Error in 3 of them: KeyError: 'ledger_id'",
        "- a failed in task load_ledger. (id incident-a)",
    ]


def test_200_failures_in_a_minute_are_four_slack_messages_and_delay_no_other_team(alerting, serve):
    slack, other = serve(SlackWebhook()), serve(SlackWebhook())
    alerting.configure(team=slack.settings, other=other.settings)
    storm = many(200)
    for tick in range(12):
        alerting.notify(*storm[17 * tick : 17 * (tick + 1)])
        if tick == 6:
            alerting.notify(notice(), to="other")
            assert len(other.accepted) == 1
        alerting.after(seconds=5)

    assert (len(slack.accepted), alerting.backlog.waiting) == (4, 0)
    shown = repr([message["blocks"] for message in slack.accepted])
    assert all(one.incident.dag_id in shown for one in storm)


def test_a_digest_of_a_thousand_long_names_fits_slack(alerting, serve):
    slack = serve(SlackWebhook())
    alerting.configure(team=slack.settings)
    alerting.notify(*(notice(f"{i}_{'x' * 240}") for i in range(1000)))

    assert (slack.requests, alerting.backlog.waiting) == (1, 0)


def test_a_pager_gets_every_incident_of_a_storm_by_itself(alerting, serve):
    pager = serve(PagerDuty())
    alerting.configure(team=pager.settings)
    alerting.notify(*many(12))

    assert pager.pages == 12
