"""Which run meets a deadline, ends an incident, or is a page. The scene's first day is a Wednesday."""

import pytest

from sla_gate_tests.watch.histories import (
    AUTO,
    DAY,
    HOUR,
    MINUTE,
    alerts,
    deadlines,
    end,
    jump,
    on_assets,
    past_run,
    run,
    scheduled,
    start,
)

WEEKDAYS = range(5)


def data_run(scene, moment):
    jump(scene, moment)
    run(scene, f"run_{moment:%d_%H%M}", run_type="data")


@pytest.mark.parametrize(("thursday", "missed"), [(None, ["Wed", "Thu"]), ("07:00", ["Wed"])])
def test_a_run_that_was_late_for_one_deadline_does_not_meet_the_next(either, thursday, missed):
    on_assets(either, "deadline: '09:00'", at="07:00")
    data_run(either, either.time("09:30"))
    if thursday:
        data_run(either, either.time(thursday) + DAY)
    jump(either, either.time("12:00") + (DAY if thursday is None else 0 * DAY))

    assert alerts(either) == [f"{day} 09:00 late critical" for day in missed]


def test_an_evening_dag_that_skips_one_evening_misses_one_deadline(scene):
    on_assets(scene, "deadline: '09:00'", at="18:00")
    evening = scene.time("18:00")
    for days in (0, 2):
        data_run(scene, evening + days * DAY)
    jump(scene, evening + 3 * DAY - HOUR)

    assert alerts(scene) == ["Fri 09:00 late critical"]


@pytest.mark.parametrize(
    ("at", "weekdays", "monday"), [("18:00", WEEKDAYS, "met"), ("07:00", range(7), "missed")]
)
def test_the_rhythm_says_whether_an_earlier_days_run_meets_monday(scene, at, weekdays, monday):
    scene.now += 5 * DAY
    on_assets(scene, "deadline: {at: '09:00', days: mon-fri}", at=at, weekdays=weekdays)
    jump(scene, "10:00")

    assert deadlines(scene) == ["met", monday]


@pytest.mark.parametrize(("window", "result"), [("1h", "missed"), ("20h", "met")])
def test_a_window_overrides_the_rhythm(scene, window, result):
    on_assets(scene, "fresh_within: 9d", at="07:00")
    scene.now = scene.time("09:30")
    run(scene, "late", run_type="data")
    scene.now = scene.time("14:00")
    run(scene, "afternoon", run_type="data")
    scene.rules(f"dags: [{{match: etl, deadline: {{at: '09:00', window: {window}}}}}]")
    jump(scene, scene.time("10:00") + DAY)

    assert deadlines(scene)[-1] == result


def test_yesterdays_manual_test_does_not_meet_the_deadline_of_a_run_that_hangs(either):
    on_assets(either, "deadline: '09:00'", at="07:00")
    data_run(either, either.time("07:00"))
    jump(either, "20:00")
    run(either, "test", run_type="manual")
    jump(either, either.time("07:00") + DAY)
    start(either, "hangs", run_type="data")
    jump(either, "10:00")

    assert alerts(either) == ["Thu 09:00 late critical"]


@pytest.mark.parametrize("run_type", ["manual", "backfill"])
@pytest.mark.parametrize(("days_back", "still_open"), [(7, ["failed"]), (0, [])])
def test_only_a_rerun_for_the_same_or_later_data_recovers(either, run_type, days_back, still_open):
    scheduled(either, "sla: 1h")
    date = either.now - days_back * DAY
    run(either, "today", "failed", run_type="scheduled")
    run(either, "again", run_type=run_type, logical_date=date, data_interval=(date - DAY, date))

    assert [incident.kind for incident in either.incidents] == still_open


def test_a_backfill_that_turns_the_failed_run_green_recovers(either):
    scheduled(either, "sla: 1h")
    run(either, "today", "failed", run_type="scheduled")
    either.airflow.clear_run("etl", "today")
    either.airflow.update_run("etl", "today", "running", run_type="backfill")
    end(either)

    assert [m.event for m in either.messages] == ["opened", "ended"]


def test_a_failed_manual_test_is_a_warning_and_the_night_failure_still_pages(either):
    scheduled(either, "sla: 1h")
    run(either, "today", run_type="scheduled")
    jump(either, "16:00")
    run(either, "test", "failed", run_type="manual")
    jump(either, either.time("05:00") + DAY)
    run(either, "night", "failed", run_type="scheduled")

    assert alerts(either) == ["Wed 16:20 failed warning", "Thu 05:20 failed critical"]
    assert len({m.notice.incident.id for m in either.alerts}) == 2


def test_a_manual_failure_pages_where_most_runs_are_manual(scene):
    scheduled(scene, "start_within: 1d", runs=1)
    for hours in range(9, 5, -1):
        past_run(scene, scene.now - hours * HOUR, run_type="manual")
    run(scene, "by_hand", "failed", run_type="manual")

    assert alerts(scene) == ["Wed 05:20 failed critical"]


@pytest.mark.parametrize("state", [None, "skipped"], ids=["no_task", "all_skipped"])
def test_a_green_run_that_did_no_work_is_a_warning_and_meets_no_limit(either, state):
    scheduled(either, "deadline: '07:00', fresh_within: 26h")
    start(either)
    end(either, after=MINUTE, wait=state, load=state)
    jump(either, "08:00")

    assert alerts(either) == [
        "Wed 05:01 empty warning",
        "Wed 07:00 late critical",
        "Wed 07:20 stale critical",
    ]
    assert "did not do its work" in either.alerts[1].text


@pytest.mark.parametrize(("state", "still_open"), [("skipped", True), ("success", False)])
def test_an_empty_run_ends_no_failure(either, state, still_open):
    scheduled(either, AUTO)
    run(either, "today", "failed", run_type="scheduled")
    start(either, "again", run_type="manual")
    end(either, "again", wait=state, load=state)

    assert any(incident.kind == "failed" for incident in either.incidents) == still_open


def test_a_dag_whose_runs_often_skip_everything_stays_quiet(scene):
    scene.airflow.add_dag("etl")
    for ago in range(12, 0, -1):
        state = "skipped" if ago % 3 else "success"
        past_run(scene, scene.time("05:00") - ago * DAY, wait=state, load=state)
    scheduled(scene, AUTO, runs=0)
    start(scene)
    end(scene, after=MINUTE, wait="skipped", load="skipped")

    assert scene.story == []


@pytest.mark.parametrize(("skips_weekly", "expected"), [(False, ["Wed 05:20 empty warning"]), (True, [])])
def test_a_skipped_task_is_a_warning_only_if_it_always_runs(either, skips_weekly, expected):
    either.airflow.add_dag("etl")
    for ago in range(14, 0, -1):
        load = "skipped" if skips_weekly and ago % 7 == 0 else "success"
        past_run(either, either.time("05:00") - ago * DAY, load=load)
    scheduled(either, "deadline: '07:00'", runs=0)
    start(either)
    end(either, load="skipped")
    jump(either, "08:00")

    assert (alerts(either), deadlines(either)[-1]) == (expected, "met")


def test_a_task_that_was_taken_out_of_the_dag_is_not_missed(scene):
    scheduled(scene, AUTO, runs=14)
    scene.airflow.update_dag("etl", graph={"wait": []})
    start(scene)
    end(scene, after=MINUTE, load="removed")

    assert scene.story == []


def test_a_green_run_with_a_failed_task_meets_no_deadline(scene):
    scheduled(scene, "deadline: '07:00'")
    start(scene)
    end(scene, load="failed")
    jump(scene, "08:00")

    assert alerts(scene) == ["Wed 05:20 failed warning", "Wed 07:00 late critical"]


def test_sundays_run_does_not_meet_mondays_deadline(scene):
    scene.now += 4 * DAY
    scheduled(scene, "deadline: {at: '09:00', days: mon-fri}, severity: {missed: off}")
    run(scene, "sunday", run_type="scheduled")
    jump(scene, scene.time("10:00") + DAY)

    assert alerts(scene) == ["Mon 09:00 late critical"]


def test_each_of_several_deadlines_is_evaluated(scene):
    scheduled(scene, "sla: 1h", took=lambda _: MINUTE)
    scene.rules("dags: [{match: etl, deadline: ['05:10', '06:00']}]")
    run(scene, "today", run_type="scheduled")
    jump(scene, "07:00")

    assert [(row.subject, row.result) for row in scene.rows("deadlines") if row.deadline.day == 13] == [
        ("deadline", "missed"),
        ("deadline (06:00)", "met"),
    ]


def test_clearing_an_old_run_that_was_on_time_makes_it_neither_late_nor_a_miss(either):
    scheduled(either, "finish_within: 1h")
    run(either, "today", run_type="scheduled")
    jump(either, "14:00")
    either.airflow.clear_run("etl", "today")
    either.airflow.update_run("etl", "today", "running")
    end(either)

    assert either.story == []
    assert [row.result for row in either.rows("attempts") if row.run_id == "today"] == ["met", None]


def test_a_first_run_that_skips_everything_is_a_warning(either):
    scheduled(either, AUTO, runs=0)
    start(either)
    end(either, after=MINUTE, wait="skipped", load="skipped")

    assert alerts(either) == ["Wed 05:01 empty warning"]


def rerun_of_yesterday(scene):
    scene.airflow.clear_run("etl", "past_0112_0500")
    scene.airflow.update_run("etl", "past_0112_0500", "running")
    return "past_0112_0500"


def backfill_from_before_the_run_was_due(scene):
    before = scene.now - MINUTE
    data = {"logical_date": before - DAY, "data_interval": (before - DAY, before)}
    scene.airflow.add_run("etl", "backfill", "running", run_type="backfill", started=before, **data)
    return "backfill"


@pytest.mark.parametrize("start_older", [rerun_of_yesterday, backfill_from_before_the_run_was_due])
def test_a_run_for_older_data_that_ends_after_the_newer_run_makes_nothing_fresh(scene, start_older):
    scheduled(scene, "fresh_within: 25h")
    older = start_older(scene)
    start(scene, following=2 * DAY)
    end(scene)
    end(scene, older, after=3 * HOUR)
    jump(scene, scene.time("06:21") + DAY)

    assert alerts(scene) == ["Thu 06:20 stale critical"]


def test_a_deadline_that_passed_hours_before_the_watch_came_back_waits_for_the_answer(scene):
    scheduled(scene, "deadline: '06:00'")
    start(scene)
    scene.now = scene.time("05:20")
    scene.airflow.update_run("etl", "today", "success")
    scene.airflow.fail_next(10_000, 500, matching="taskInstances")
    scene.begin("12:00")
    scene.until("12:10")

    assert [message.kind for message in scene.messages] == ["watch_degraded"]


def test_a_met_deadline_does_not_page_when_the_watch_comes_back_to_a_dead_scheduler(scene):
    scheduled(scene, "deadline: '06:00'")
    past_run(scene, scene.time("05:00"))
    scene.now = scene.time("05:30")
    for index in range(500):
        scene.airflow.add_run("other", f"run{index}", "success")
    scene.airflow.set_health("scheduler", False, last_heartbeat=scene.now)
    scene.slow_down(1)
    scene.begin("06:00:20")
    scene.until("06:05", every=MINUTE / 6)

    assert [message.kind for message in scene.messages] == ["airflow_down"]
