"""Request counts, which unlike times are exact."""

from dataclasses import astuple

import pytest

from sla_gate.airflow.paging import PAGE_ROWS
from sla_gate.collect.pace import Going, Pace
from sla_gate_tests.watch.histories import HOUR, MINUTE, SECOND, follow_the_pace, scheduled, start

IDLE, LIGHT = Going(0, 0), Going(1, 1)


def fleet(scene, dags, running):
    scene.rules("dags: [{match: '*', sla: 2h}]")
    for index in range(dags):
        scene.airflow.add_run(f"dag{index}", "old", "success", ended=scene.now - HOUR)
    for index in range(running):
        scene.airflow.add_run(f"dag{index}", "going", "running")
    scene.now += 5 * MINUTE
    scene.poll()


def requests_of_a_pass(scene, after=2 * SECOND):
    scene.now += after
    scene.airflow.heartbeat()
    scene.airflow.requests.clear()
    scene.poll()
    return len(scene.airflow.requests)


@pytest.mark.parametrize("dags", [3, 300])
def test_an_idle_poll_is_three_requests_however_large_airflow_is(either, dags):
    fleet(either, dags, 0)

    assert [requests_of_a_pass(either) for _ in range(4)] == [3] * 4


def test_while_tasks_run_most_polls_are_one_request(scene):
    fleet(scene, 3, 1)
    scene.airflow.set_task("dag0", "going", "load", "running")
    requests_of_a_pass(scene)

    assert [requests_of_a_pass(scene, SECOND / 4) for _ in range(4)] == [1, 1, 1, 4]


def test_a_run_that_starts_and_fails_between_two_full_polls_is_sent_at_once(scene):
    fleet(scene, 3, 1)
    scene.airflow.set_task("dag0", "going", "load", "running")
    requests_of_a_pass(scene)
    scene.airflow.add_run("dag1", "brief", "running")
    scene.airflow.set_task("dag1", "brief", "load", "running")
    requests_of_a_pass(scene, SECOND / 4)

    scene.airflow.set_task("dag1", "brief", "load", "failed")
    scene.airflow.update_run("dag1", "brief", "failed")
    requests_of_a_pass(scene, SECOND / 4)

    assert [message.notice.incident.dag_id for message in scene.alerts] == ["dag1"]


def test_a_hundred_finished_runs_cost_no_request_each(scene):
    fleet(scene, 120, 20)
    for index in range(100):
        scene.airflow.add_run(f"dag{index}", "new", "success")

    assert requests_of_a_pass(scene) <= 8
    assert len(scene.rows("attempts")) == 220


def test_a_watch_with_no_dags_leaves_airflow_alone(scene):
    scene.rules("")

    assert requests_of_a_pass(scene) == 0


def test_a_viewer_login_is_enough(either):
    either.sign_in_with(viewer=True)
    either.fail("etl", "run")
    either.poll()

    assert either.story == ["00:00 failed opened"]


def test_the_leftover_runs_of_deleted_dags_are_asked_about_once(scene):
    for index in range(5):
        scene.airflow.add_run(f"deleted{index}", "left", "running")
        scene.airflow.remove_dag(f"deleted{index}")
    fleet(scene, 3, 1)

    assert (requests_of_a_pass(scene), scene.messages) == (4, [])


@pytest.mark.parametrize(
    ("going", "full_cost", "quick_cost", "pauses"),
    [
        (IDLE, 0.001, 0, (1, 1)),
        (IDLE, 0.09, 0, (2, 2)),
        (IDLE, 3, 0, (5, 5)),
        (LIGHT, 0.045, 0.0135, (0.4, 4)),
        (LIGHT, 8, 2, (5, 5)),
        (Going(200, 200), 0.3, 0.03, (5, 30)),
        (Going(200, 200), 14, 2, (5, 30)),
        (Going(60, 60), 0.15, 0.05, (1.5, 5)),
    ],
)
def test_the_pace_keeps_to_its_share_of_airflows_time_within_its_bounds(going, full_cost, quick_cost, pauses):
    pace = Pace()
    pace.note_poll(full_cost, full=True)
    pace.note_poll(quick_cost, full=False)

    assert astuple(pace.pauses(3, going)) == pytest.approx(pauses, rel=0.01)


def test_one_stalled_reply_does_not_slow_the_pace():
    pace = Pace()
    for seconds in (0.09, 0.09, 6):
        pace.note_poll(seconds, full=True)

    assert pace.pauses(3, IDLE).any == pytest.approx(2)


def test_quick_polls_resume_after_they_stalled():
    pace = Pace()
    pace.note_poll(6, full=False)
    pace.note_poll(0.03, full=True)

    assert pace.pauses(3, LIGHT).any < 0.5


@pytest.fixture
def busy(either):
    return keep_busy(either, 200)


def keep_busy(either, going):
    """Each reply takes 40 ms."""
    fleet(either, 200, going)
    for index in range(going):
        either.airflow.set_task(f"dag{index}", "going", "load", "running")
    either.poll()
    either.slow_down(0.04)
    follow_the_pace(either, 60)
    return either


def test_a_busy_airflow_gives_at_most_a_tenth_of_its_time(busy):
    before = busy.services.airflow.usage.seconds
    follow_the_pace(busy, 300)

    assert (busy.services.airflow.usage.seconds - before) / 300 <= 0.1


def test_routine_readings_that_never_end_keep_to_the_budget_and_leave_the_dags_their_turn(scene):
    keep_busy(scene, 200)
    scene.rules("dags: [{match: '*', sla: auto, finish_within: 3h}]")
    scene.airflow.update_dag("dag0", paused=True)
    scene.slow_down(0.15)
    before = scene.services.airflow.usage.seconds
    follow_the_pace(scene, 420)

    assert (scene.services.airflow.usage.seconds - before) / 420 <= 0.15
    assert [(m.kind, m.notice.incident.dag_id) for m in scene.alerts] == [("dag_unavailable", "dag0")]


def test_runs_that_are_far_from_their_learnt_limits_cause_no_poll(scene):
    scene.rules("dags: [{match: '*', sla: auto}]")
    for index in range(20):
        scene.airflow.add_run(f"dag{index}", "going", "running", started=scene.now - index * SECOND)

    assert scene.poll().limit_in > 3600


@pytest.mark.parametrize("going", [60, 200])
def test_a_busy_airflow_shows_a_failed_run_or_task_within_6_seconds(either, going):
    busy = keep_busy(either, going)
    for index in range(8):
        follow_the_pace(busy, index)
        failed_at = busy.now
        if index % 2:
            busy.airflow.update_run(f"dag{index}", "going", "failed")
        else:
            busy.airflow.set_task(f"dag{index}", "going", "load", "failed")
        while len(busy.alerts) == index and busy.now - failed_at < MINUTE:
            pause = busy.poll().pause
            waited = busy.now - failed_at
            busy.sleep(pause)

        assert busy.alerts[-1].notice.incident.dag_id == f"dag{index}"
        assert waited <= 6 * SECOND


def test_a_known_deadline_cuts_any_pause_short(scene):
    scheduled(scene, "{airflow: {poll_every: 30s}, dags: [{match: etl, deadline: '05:30'}]}")
    start(scene)

    assert [scene.begin(clock).pause for clock in ("05:29:00", "05:29:53")] == [30, 7]


def test_a_busy_airflow_3_only_counts_its_failed_tasks_while_there_is_no_new_one(scene):
    keep_busy(scene, 200)
    scene.airflow.set_task("dag0", "going", "load", "failed")
    follow_the_pace(scene, 120)
    limits, tasks = [], scene.services.airflow.tasks

    def noting(*ids, **filters):
        if filters.get("run_due_since"):
            limits.append(filters["limit"])
        return tasks(*ids, **filters)

    scene.services.airflow.tasks = noting
    follow_the_pace(scene, 60)

    assert (0 in limits, PAGE_ROWS in limits, len(scene.alerts)) == (True, False, 1)
