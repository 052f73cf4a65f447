"""Limits that were met and must not page, and their counter-cases."""

from datetime import timedelta

import pytest

DAY, MINUTE = timedelta(days=1), timedelta(minutes=1)


def run(scene, run_id, started, state="success", data=None):
    data = data or started
    scene.airflow.add_run(
        "etl",
        run_id,
        state,
        started=started,
        ended=started + 20 * MINUTE,
        logical_date=data,
        data_interval=(data, data),
    )
    scene.airflow.set_task("etl", run_id, "load", state)


def unscheduled_dag(scene):
    scene.rules("dags: [{match: etl, deadline: '06:00'}]")
    for n in range(10, 0, -1):
        run(scene, f"day{n}", scene.time("04:00") - n * DAY)
    scene.begin("03:00")


@pytest.mark.parametrize(
    ("today", "rerun", "missed"), [("failed", "success", True), ("success", "failed", False)]
)
def test_a_rerun_for_last_week_does_not_decide_the_deadline_of_an_unscheduled_dag(
    scene, today, rerun, missed
):
    unscheduled_dag(scene)
    scene.now = scene.time("05:30")
    run(scene, "today", scene.time("04:00"), today)
    run(scene, "rerun", scene.time("05:00"), rerun, data=scene.now - 7 * DAY)
    scene.poll()
    scene.begin("06:00")
    scene.begin("06:01")
    assert any(m.kind == "late" for m in scene.messages) == missed


def test_finish_within_counts_from_the_deploy_of_a_new_dag(scene):
    scene.rules("dags: [{match: '*', finish_within: 90m}]")
    scene.begin("15:00")
    scene.now = scene.time("15:30")
    scene.airflow.add_dag("etl", schedule="0 10 * * *", next_due=scene.time("10:00") + DAY)
    scene.airflow.add_run(
        "etl", "first", "running", run_type="scheduled", due=scene.time("10:00"), queued=scene.now
    )
    scene.until("15:33")
    assert scene.story == []


def cron_dag(scene):
    scene.rules("dags: [{match: '*', deadline: '06:00'}]")
    for dag_id in "abcde":
        scene.airflow.add_dag(dag_id, schedule="0 4 * * *", next_due=scene.time("04:00"))
        for n in (3, 2, 1):
            due = scene.time("04:00") - n * DAY
            scene.airflow.add_run(
                dag_id, f"day{n}", "success", run_type="scheduled", started=due, ended=due + 20 * MINUTE
            )
            scene.airflow.set_task(dag_id, f"day{n}", "load", "success")


def test_a_deadline_that_was_met_is_not_in_doubt_while_a_slow_airflow_is_first_read(scene):
    cron_dag(scene)
    scene.slow_down(1.6)
    scene.until("00:02", every=timedelta(seconds=5))
    assert scene.story == []


def test_a_run_that_is_marked_successful_just_before_its_deadline_meets_it(scene):
    scene.rules("dags: [{match: etl, deadline: '06:00'}]")
    scene.airflow.add_dag("etl", schedule="0 4 * * *", next_due=scene.time("04:00") + DAY)
    scene.begin("04:00")
    scene.now = scene.time("04:20")
    scene.fail("etl", "today", run_type="scheduled", due=scene.time("04:00"))
    for n in range(120):
        scene.airflow.add_run("other", f"run{n}", "success")
    scene.begin("05:58")
    scene.now = scene.time("05:58:30")
    scene.airflow.set_task("etl", "today", "load", "success")
    scene.airflow.update_run("etl", "today", "success")
    scene.until("06:02")
    assert not any(m.kind == "late" for m in scene.messages)


def test_a_deadline_that_is_added_during_an_outage_waits_for_its_end(scene):
    cron_dag(scene)
    scene.rules("dags: [{match: '*'}]")
    scene.begin("00:00")
    scene.begin("07:00")
    scene.airflow.down = True
    scene.rules("dags: [{match: '*', deadline: '06:00'}]")
    scene.until("07:04")
    assert not any(m.kind == "late" for m in scene.messages)


def test_a_new_dag_that_is_broken_when_first_seen_has_not_missed_yesterdays_deadline(either):
    either.rules("dags: [{match: '*', deadline: '06:00'}]")
    either.begin("03:00")
    either.now = either.time("04:00")
    either.airflow.add_dag("etl")
    either.airflow.add_run("etl", "first", "running")
    either.airflow.break_dag("etl")
    either.until("06:01", every=10 * MINUTE)

    assert [message.time for message in either.messages if message.kind == "late"] == ["06:00"]


@pytest.mark.parametrize("is_broken", [False, True])
def test_a_dag_that_was_deployed_while_the_watch_was_stopped_is_watched_from_its_first_run(scene, is_broken):
    scene.rules("dags: [{match: '*', deadline: '06:00'}]")
    scene.begin("03:00")
    scene.now = scene.time("04:00")
    scene.fail("etl", "first")
    scene.now += DAY
    run(scene, "second", scene.now)
    if is_broken:
        scene.airflow.break_dag("etl")
    scene.begin("07:00")
    scene.until("07:01")

    assert {"failed", "late"} <= {message.kind for message in scene.messages}
