from datetime import timedelta

import pytest

from sla_gate.airflow import DateTaken, Refused, Unreachable
from sla_gate_tests.fake_airflow import FakeAirflow

TICK = timedelta(microseconds=1)


def start(airflow):
    return airflow.start_run("orders", "ours", conf={"rows": 10}, note="Why")


def methods(fake):
    return [method for method, _ in fake.requests]


@pytest.fixture
def failed(fake, airflow, clock):
    day = clock() - timedelta(days=1), clock()
    fake.add_run("orders", "bad", "failed", logical_date=day[0], data_interval=day, conf={"a": [1, None]})
    run = airflow.run("orders", "bad")
    fake.requests.clear()
    return run


def test_a_start_is_one_request_and_is_dated_by_airflows_clock(fake, clock):
    airflow = fake.client(clock=lambda: clock() + timedelta(minutes=5))
    assert start(airflow).created
    [run] = fake.runs_of("orders")
    assert (run.logical_date, run.conf, run.note) == (clock(), {"rows": 10}, "Why")
    assert len([path for _, path in fake.requests if "/dags" in path]) == 1


def test_a_lost_reply_is_settled_by_reading_our_own_id(fake, airflow):
    fake.lose_next_reply()
    assert start(airflow).created
    assert methods(fake) == ["POST", "GET"]


def test_a_post_that_never_arrived_is_sent_again(fake, airflow):
    fake.fail_next(1, 502)
    assert start(airflow).created
    assert methods(fake) == ["POST", "GET", "POST"]


def test_a_lost_reply_and_an_outage_still_make_one_run(fake, airflow):
    fake.lose_next_reply()
    fake.fail_next(3, 502, matching="GET")
    assert start(airflow).created
    assert len(fake.runs) == 1


def test_a_start_with_an_unknown_result_is_found_by_the_next_call(fake, airflow, clock):
    fake.on_trigger = lambda _: setattr(fake, "down", True)
    fake.lose_next_reply()
    with pytest.raises(Unreachable):
        start(airflow)
    fake.down = False
    clock.advance(minutes=1)
    assert not start(airflow).created
    assert len(fake.runs) == 1


def test_a_token_that_expires_before_the_post_makes_one_run(fake, airflow):
    fake.expire_tokens()
    assert start(airflow).created
    assert len(fake.runs) == 1


def test_another_run_at_our_date_is_named_and_not_adopted(fake, airflow):
    fake.add_run("orders", "theirs", "success")
    with pytest.raises(DateTaken, match="not started: the run theirs has"):
        start(airflow)
    assert len(fake.runs) == 1


def test_a_repeat_copies_conf_and_interval_and_leaves_the_failed_run_alone(fake, airflow, failed):
    assert airflow.repeat_run(failed, "again", note="Why").created
    old, new = fake.runs_of("orders")
    assert (new.conf, new.data_interval) == (old.conf, old.data_interval)
    assert (new.logical_date, old.state) == (old.logical_date + TICK, "failed")
    assert methods(fake) == ["GET", "POST"]


def test_a_repeat_steps_over_taken_dates(fake, airflow, failed):
    date = fake.runs_of("orders")[0].logical_date
    fake.add_run("orders", "theirs", logical_date=date + TICK)
    airflow.repeat_run(failed, "again", note="")
    assert fake.runs_of("orders")[-1].logical_date == date + 2 * TICK


def test_a_run_without_a_logical_date_is_repeated_without_one():
    fake = FakeAirflow(3)
    fake.add_run("orders", "bad", "failed", logical_date=None, data_interval=None)
    airflow = fake.client()
    airflow.repeat_run(airflow.run("orders", "bad"), "again", note="")
    new = fake.runs_of("orders")[-1]
    assert (new.run_id, new.logical_date, new.data_interval) == ("again", None, None)


@pytest.mark.parametrize(("change", "why"), [("clear_run", "is now queued"), ("delete_run", "was deleted")])
def test_a_run_that_someone_has_dealt_with_is_not_repeated(fake, airflow, failed, change, why):
    getattr(fake, change)("orders", "bad")
    with pytest.raises(Refused, match=why):
        airflow.repeat_run(failed, "again", note="")
    assert "POST" not in methods(fake)


def test_an_earlier_repeat_is_found_though_the_failed_run_is_gone(fake, airflow, failed):
    airflow.repeat_run(failed, "again", note="")
    fake.delete_run("orders", "bad")
    assert not airflow.repeat_run(failed, "again", note="").created
