import pytest

from sla_gate.model import Event
from sla_gate_tests.alerts.notices import notice
from sla_gate_tests.alerts.services import Smtp


@pytest.fixture
def smtp(alerting, serve):
    smtp = serve(Smtp(alerting.folder))
    alerting.configure(team=smtp.settings)
    return smtp


def test_implicit_tls_works(alerting, serve):
    smtp = serve(Smtp(alerting.folder, tls="implicit"))
    alerting.configure(team=smtp.settings)
    alerting.notify(notice())

    assert [mail["Subject"] for mail in smtp.accepted] == [
        "[critical] finance_close failed in task load_ledger."
    ]


@pytest.mark.parametrize(
    ("server", "reason"), [({"name": "other.test"}, "certificate verify failed"), ({"tls": None}, "STARTTLS")]
)
def test_nothing_is_sent_without_verified_tls(alerting, serve, server, reason):
    smtp = serve(Smtp(alerting.folder, **server))
    alerting.configure(team=smtp.settings)
    alerting.notify(notice())

    assert smtp.requests == 0
    assert reason in alerting.backlog.broken["team"]


def test_a_plain_relay_works_without_a_login(alerting, serve):
    relay = serve(Smtp(alerting.folder, tls=None))
    address = {key: relay.settings[key] for key in ("type", "host", "port", "from", "to")}
    alerting.configure(team=address | {"tls": "none"})
    alerting.notify(notice())

    assert len(relay.accepted) == 1


def test_a_summary_cannot_add_a_header(alerting, smtp):
    alerting.notify(notice(summary="a\r\nBcc: x@example.net =?utf-8?q?=0AX-Evil:_1?=\n"))

    assert not {"Bcc", "X-Evil"} & set(smtp.accepted[0])


def test_mails_about_one_incident_share_a_thread(alerting, smtp):
    alerting.notify(notice(), notice(event=Event.ENDED))

    opened, ended = smtp.accepted
    assert opened["References"] == ended["References"]
    assert opened["Message-ID"] != ended["Message-ID"]


def test_only_the_recipient_who_got_a_4xx_is_tried_again(alerting, smtp):
    smtp.refusals["bo@example.com"] = "451 greylisted"
    alerting.notify(notice())
    smtp.refusals.clear()
    alerting.after(seconds=1)

    assert [mail["for"] for mail in smtp.accepted] == [["ana@example.com"], ["bo@example.com"]]


def test_a_server_that_hangs_up_between_recipients_loses_neither(alerting, smtp):
    smtp.refusals["bo@example.com"] = "421 shutting down"
    alerting.notify(notice())
    smtp.refusals.clear()
    alerting.after(seconds=1)

    assert [mail["for"] for mail in smtp.accepted] == [["ana@example.com", "bo@example.com"]]


def test_an_unknown_recipient_is_reported_and_the_others_get_it_once(alerting, smtp):
    smtp.refusals["bo@example.com"] = "550 no such user"
    alerting.notify(notice())

    assert [mail["for"] for mail in smtp.accepted] == [["ana@example.com"]]
    assert "bo@example.com: SMTP 550 no such user" in alerting.backlog.parked[0].reason
