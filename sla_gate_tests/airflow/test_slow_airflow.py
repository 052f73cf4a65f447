"""Slow replies, late commits and clocks that step, all in simulated time."""

from datetime import timedelta

import pytest

from sla_gate.airflow import Unreachable
from sla_gate.model import RunState

MINUTE = timedelta(minutes=1)


@pytest.fixture(autouse=True)
def simulated_sleep(fake, clock):
    fake.sleep = lambda seconds: clock.advance(seconds=seconds)


def test_a_slow_reply_is_waited_for_and_counted(fake, airflow):
    before = airflow.usage
    fake.reply_seconds = lambda request: 45 if "dagRuns" in request.url.path else 2
    assert airflow.runs().complete
    assert airflow.dags().complete
    after = airflow.usage
    assert (after.requests, after.seconds) == (before.requests + 2, before.seconds + 47)
    assert 100 < after.bytes - before.bytes < 1000


def test_a_request_that_timed_out_is_counted_and_not_repeated(fake, airflow):
    fake.reply_seconds = 61
    with pytest.raises(Unreachable, match="in time"):
        airflow.dags()
    assert (len(fake.requests), airflow.usage.seconds) == (1, 60)


def test_a_gateway_timeout_is_not_repeated(fake, airflow):
    fake.fail_next(9, 504)
    with pytest.raises(Unreachable, match="504"):
        airflow.dags()
    assert len(fake.requests) == 1


def test_a_budget_runs_out_in_the_clients_own_time(fake, airflow, clock):
    fake.reply_seconds, began = 4, clock()
    with airflow.within(10):
        assert airflow.dag("orders")
        assert airflow.dag("orders")
        with pytest.raises(Unreachable, match="in time"):
            airflow.dag("orders")
    assert clock() - began <= timedelta(seconds=10)


@pytest.mark.parametrize(("answers_at", "state"), [("start", RunState.RUNNING), ("end", RunState.FAILED)])
def test_a_slow_reply_shows_the_start_or_the_end_of_its_wait(fake, airflow, answers_at, state):
    fake.add_run("orders", "r", "running")
    fake.reply_seconds, fake.answers_at = 5, answers_at
    fake.sleep = lambda _: fake.update_run("orders", "r", "failed")
    assert airflow.run("orders", "r").state is state


def test_a_late_commit_shows_behind_newer_rows_with_its_old_stamp(fake, airflow, clock):
    def seen(**filters):
        return [f"{run.run_id} {run.state}" for run in airflow.runs(**filters).items]

    fake.add_run("orders", "old", "running")
    with fake.committing_late(MINUTE):
        fake.add_run("orders", "late")
        fake.update_run("orders", "old", "failed")
    fake.add_run("orders", "new")
    assert seen() == ["new queued", "old running"]
    assert seen(states=[RunState.RUNNING]) == ["old running"]
    assert airflow.run("orders", "late") is None
    clock.advance(minutes=1)
    assert seen() == ["new queued", "late queued", "old failed"]
    assert seen(updated_since=clock()) == []


@pytest.mark.parametrize(("offset", "found"), [(-2 * MINUTE, 0), (2 * MINUTE, 1)])
def test_stamps_lag_or_lead(fake, airflow, clock, offset, found):
    fake.stamp_offset = offset
    fake.add_run("orders", "r")
    assert airflow.runs(updated_since=clock()).total == found


@pytest.mark.parametrize("step", [timedelta(seconds=45), timedelta(hours=-3)])
def test_a_step_of_our_clock_does_not_move_airflows(fake, clock, step):
    error = timedelta()
    airflow = fake.client(clock=lambda: clock() + error, monotonic=lambda: clock().timestamp())
    airflow.health()
    error = step
    clock.advance(seconds=5)
    assert airflow.now() == clock()
    airflow.health()
    assert airflow.now() == clock()


def test_time_that_the_monotonic_clock_missed_is_corrected_by_the_next_reply(fake, clock):
    airflow = fake.client(monotonic=lambda: 0)
    airflow.health()
    clock.advance(hours=8)
    airflow.health()
    assert airflow.now() == clock()
