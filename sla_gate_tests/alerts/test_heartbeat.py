import time
from datetime import timedelta

import pytest

from sla_gate_tests.alerts.notices import notice
from sla_gate_tests.alerts.services import SECRET, Healthchecks


@pytest.fixture
def monitor(serve):
    return serve(Healthchecks())


@pytest.fixture
def pings_after(alerting, monitor):
    """Each call is another process, which polls once."""

    def pings_after(**duration):
        alerting.now += timedelta(**duration)
        notifier = alerting.configure(f"{monitor.url}/{SECRET}", team={"type": "log"})
        notifier.heartbeat()
        notifier.close()
        return len(monitor.accepted)

    return pings_after


def test_processes_ping_once_a_minute_between_them(pings_after):
    assert [pings_after(seconds=seconds) for seconds in (0, 59, 1)] == [1, 1, 2]


def test_an_alert_that_waits_over_five_minutes_stops_the_pings_until_it_is_sent(alerting, pings_after):
    pings_after()
    alerting.enqueue(notice())
    assert [pings_after(minutes=5), pings_after(minutes=1)] == [2, 2]

    alerting.configure(team={"type": "log"}).deliver(20)
    assert pings_after() == 3


def test_a_clock_that_is_set_back_neither_stops_the_pings_nor_disguises_a_held_alert(alerting, pings_after):
    assert [pings_after(), pings_after(hours=-3)] == [1, 2]

    alerting.enqueue(notice())
    assert pings_after(hours=-3) == 2


def test_a_dropped_ping_is_tried_again(monitor, pings_after):
    monitor.faults.extend(["drop", "error"])

    assert pings_after() == 1


def test_a_ping_that_was_not_counted_is_logged_without_its_url(monitor, pings_after, caplog):
    caplog.set_level("INFO")
    monitor.answer = "OK (not found)"
    pings_after()

    assert "The heartbeat was not counted: OK (not found)" in caplog.text
    assert SECRET not in caplog.text


def test_a_hanging_monitor_does_not_hold_up_the_poll(alerting, monitor):
    monitor.faults.append("hang")
    notifier = alerting.configure(monitor.url, team={"type": "log"})

    began = time.monotonic()
    notifier.heartbeat()

    assert time.monotonic() - began < 3
