"""No false page and no silence, under the rules that most teams have."""

import pytest

from sla_gate.model import TaskNode
from sla_gate_tests.watch.histories import (
    AUTO,
    DAY,
    HOUR,
    MINUTE,
    alerts,
    end,
    jump,
    on_assets,
    past_run,
    run,
    scheduled,
    start,
)


@pytest.mark.parametrize("rule", [AUTO, "finish_within: 4h"])
def test_a_catch_up_of_one_run_at_a_time_is_quiet(either, rule):
    due = either.time("05:00")
    scheduled(either, rule, runs=0, paused=True, max_active_runs=1, next_due=due - 4 * DAY)
    either.airflow.update_dag("etl", paused=False)
    for behind in range(4, -1, -1):
        following = DAY - behind * DAY - (either.now - due) if either.airflow.major == 3 else None
        start(either, f"old{behind}", due=due - behind * DAY, queued=either.now, following=following)
        end(either, f"old{behind}")
    either.airflow.update_dag("etl", next_due=due + DAY)
    jump(either, "12:00")

    assert either.story == []


@pytest.mark.parametrize(
    ("took", "expected"),
    [
        (30 * MINUTE, ["Wed 05:25 slow warning"]),
        (2 * HOUR, ["Wed 05:25 slow warning", "Wed 06:00 missed critical"]),
    ],
)
def test_a_run_that_holds_the_only_slot_is_slow_and_misses_runs_only_once_it_hangs(either, took, expected):
    scheduled(
        either,
        AUTO,
        cron="*/5 * * * *",
        every=5 * MINUTE,
        runs=12,
        took=lambda _: 3 * MINUTE,
        max_active_runs=1,
    )
    start(either, following=5 * MINUTE)
    end(either, after=took)
    jump(either, either.now + 5 * MINUTE)

    assert alerts(either) == expected


@pytest.mark.parametrize(("took", "expected"), [(20 * MINUTE, []), (3 * HOUR, ["Wed 17:00 late critical"])])
def test_finish_within_counts_from_an_unpause(either, took, expected):
    scheduled(either, "finish_within: 2h, severity: {dag_unavailable: off}")
    either.airflow.update_dag("etl", paused=True)
    jump(either, "14:59:55")
    either.now = either.time("15:00")
    either.airflow.update_dag("etl", paused=False)
    start(either, due=either.time("05:00"), queued=either.now)
    end(either, after=took)

    assert alerts(either) == expected


@pytest.mark.parametrize(("took", "expected"), [(20 * MINUTE, []), (3 * HOUR, ["Wed 19:00 late critical"])])
def test_finish_within_counts_from_an_unpause_while_the_watch_was_stopped(either, took, expected):
    scheduled(either, "finish_within: 2h, severity: {dag_unavailable: off}")
    either.airflow.update_dag("etl", paused=True)
    jump(either, "14:00")
    either.now = unpaused = either.time("15:00")
    either.airflow.update_dag("etl", paused=False, next_due=either.time("05:00") + DAY)
    either.airflow.add_run(
        "etl", "today", "running", run_type="scheduled", due=either.time("05:00"), queued=unpaused
    )
    either.now += took
    either.airflow.set_task("etl", "today", "load", "success")
    either.airflow.update_run("etl", "today", "success")
    either.begin("19:00")
    either.until("19:03")

    assert alerts(either) == expected


@pytest.mark.parametrize(("failing", "severity"), [("release", "warning"), ("load", "critical")])
def test_a_failed_teardown_fails_no_run(either, failing, severity):
    graph = {"load": ["release"], "release": TaskNode((), "all_done_setup_success"), "sibling": []}
    scheduled(either, AUTO, graph=graph, runs=0)
    start(either)
    either.airflow.set_task("etl", "today", "sibling", "running")
    either.airflow.set_task("etl", "today", failing, "failed")
    either.until("05:05")

    assert [(m.kind, m.severity) for m in either.messages] == [("failed", severity)]


def test_a_run_whose_teardown_failed_still_recovers_and_meets_its_deadline(scene):
    graph = {"wait": ["load"], "load": ["release"], "release": TaskNode((), "all_done_setup_success")}
    scheduled(scene, "deadline: '07:00'", graph=graph)
    run(scene, "today", "failed", run_type="scheduled")
    scene.airflow.clear_run("etl", "today")
    scene.airflow.update_run("etl", "today", "running")
    end(scene, release="failed")
    jump(scene, "08:00")

    assert [(incident.severity, incident.task_ids) for incident in scene.incidents] == [
        ("warning", ("release",))
    ]


@pytest.mark.parametrize("version", ["2.11.2", "3.4.1"])
@pytest.mark.parametrize("in_use", [None, "seen healthy", "deferred task"])
def test_a_triggerer_matters_only_if_it_is_in_use(scene, version, in_use):
    scene.airflow.version = version
    scene.airflow.set_health("dag_processor", True)
    scene.airflow.set_health("triggerer", in_use == "seen healthy", scene.now - 200 * DAY)
    scene.airflow.add_run("etl", "run", "running")
    scene.poll()
    scene.airflow.set_health("triggerer", False, scene.now - 200 * DAY)
    scene.airflow.set_task("etl", "run", "wait", "deferred" if in_use == "deferred task" else "running")
    scene.until("00:05")

    assert [m.kind for m in scene.messages] == (["airflow_down"] if in_use else [])


def test_a_draining_dag_counts_as_paused(scene):
    scene.airflow.version = "3.4.1"
    scene.airflow.set_health("dag_processor", True)
    scheduled(scene, AUTO)
    scene.airflow.update_dag("etl", draining=True)
    scene.until("05:30", every=5 * MINUTE)

    assert [(m.kind, m.severity) for m in scene.messages] == [("dag_unavailable", "warning")]


def test_a_task_that_is_requeued_again_and_again_is_one_stuck_incident(either):
    scheduled(either, "start_within: 5m")
    start(either)
    for _ in range(4):
        for state in ("scheduled", "queued"):
            either.airflow.set_task("etl", "today", "load", state)
            either.until(either.now + (MINUTE if state == "scheduled" else 9 * MINUTE), every=3 * MINUTE)
    assert [m.event for m in either.messages] == ["opened"]

    either.airflow.set_task("etl", "today", "load", "running")
    either.until(either.now + MINUTE)
    assert [m.event for m in either.messages] == ["opened", "ended"]


@pytest.mark.parametrize("every", [HOUR, 10 * MINUTE], ids=["hourly", "more_than_a_window_a_day"])
@pytest.mark.parametrize(("took", "kinds"), [(8 * MINUTE, []), (30 * MINUTE, ["slow"])])
def test_a_slow_mode_that_comes_once_a_day_is_no_alarm(scene, every, took, kinds):
    a_day = DAY // every
    cron = "0 * * * *" if every == HOUR else "*/10 * * * *"
    scheduled(
        scene,
        AUTO,
        cron=cron,
        every=every,
        runs=2 * a_day + 2,
        took=lambda n: MINUTE / 3 if n % a_day else 8 * MINUTE,
    )
    start(scene)
    end(scene, after=took)

    assert [m.kind for m in scene.alerts] == kinds


@pytest.mark.parametrize(("runs", "at"), [(0, "Thu 05:00"), (5, "Wed 06:20"), (10, "Wed 05:30")])
def test_an_automatic_sla_holds_from_the_first_run(scene, runs, at):
    scheduled(scene, AUTO, runs=runs)
    start(scene, following=30 * DAY)
    jump(scene, scene.now + 2 * DAY)

    assert alerts(scene) == [f"{at} slow warning"]


def test_a_daily_asset_consumer_that_stops_is_stale_until_it_runs(either):
    on_assets(either, AUTO, at="07:00")
    jump(either, either.time("07:00") + 2 * DAY)
    run(either, "again", run_type="data")

    assert [(m.kind, m.severity, m.event) for m in either.messages] == [
        ("stale", "warning", "opened"),
        ("stale", "warning", "ended"),
    ]


def test_an_asset_consumer_that_rests_at_weekends_is_not_stale_then(scene):
    scene.now += 3 * DAY
    on_assets(scene, AUTO, at="07:00", weekdays=range(5))
    jump(scene, scene.time("09:00") + 2 * DAY)
    assert scene.story == []

    jump(scene, scene.now + DAY)
    assert [m.kind for m in scene.messages] == ["stale"]


def test_a_dag_that_people_start_now_and_then_is_never_stale(scene):
    scene.rules(AUTO)
    for hours in (900, 890, 700, 690, 650, 300, 290, 100, 95):
        past_run(scene, scene.now - hours * HOUR, run_type="manual")
    jump(scene, scene.now + 60 * DAY)

    assert scene.story == []


@pytest.mark.parametrize(
    ("cron", "kinds"), [("0 5 * * *", ["missed"]), ("1 day, 0:00:00", ["missed"]), ("@once", [])]
)
def test_a_scheduled_dag_that_announces_no_next_run_misses_one(either, cron, kinds):
    scheduled(either, AUTO, cron=cron)
    run(either, "last", run_type="scheduled", following=None)
    jump(either, either.now + 3 * DAY)

    assert [m.kind for m in either.alerts] == kinds
    assert all("end_date" in m.text for m in either.alerts)


def test_the_end_of_an_outage_names_the_dags_that_lost_runs(either):
    scheduled(either, AUTO, cron="0 * * * *", every=HOUR)
    either.airflow.add_dag("daily", schedule="0 12 * * *", next_due=either.time("12:00"))
    either.airflow.set_health("scheduler", False, either.now - MINUTE)
    either.until("08:30", every=30 * MINUTE)
    either.airflow.set_health("scheduler", True)
    start(either, due=either.time("08:00"), following=30 * MINUTE)
    either.until("08:31")

    assert [(m.kind, m.event) for m in either.messages] == [
        ("airflow_down", "opened"),
        ("airflow_down", "ended"),
    ]
    assert "1 DAG: etl." in either.messages[1].text


def test_a_run_that_waits_for_the_failed_run_before_it_says_so(either):
    scheduled(either, AUTO, cron="0 * * * *", every=HOUR, runs=10)
    run(either, "five", "failed", run_type="scheduled", following=HOUR)
    jump(either, "06:00")
    start(either, "six", following=HOUR)
    either.airflow.set_task("etl", "six", "wait", "success")
    either.airflow.set_task("etl", "six", "load", None)
    jump(either, "06:40")

    assert [m.kind for m in either.alerts] == ["failed", "slow"]
    assert "load did not succeed in the previous run, five. With depends_on_past" in either.alerts[1].text


def test_a_bad_tag_is_a_warning_and_the_dag_is_still_watched(scene):
    scene.airflow.add_dag("etl", tags=("sla-gate:sla=soon",))
    scene.poll()
    scene.fail("etl", "run")
    scene.airflow.update_dag("etl", tags=("sla-gate:sla=1h",))
    scene.until("00:01")

    assert [(m.kind, m.severity) for m in scene.alerts] == [
        ("watch_degraded", "warning"),
        ("failed", "critical"),
    ]
    assert [incident.kind for incident in scene.incidents] == ["failed"]


def test_the_text_of_a_late_run_follows_the_run(scene):
    scheduled(scene, "finish_within: 30m")
    start(scene)
    end(scene, state="failed", after=HOUR)

    assert [incident.summary for incident in scene.incidents if incident.kind == "late"] == [
        "etl is late: its run failed 1 h after it was due, against a limit of 30 min."
    ]


def test_a_deleted_run_ends_its_slow_incident_and_no_failure(scene):
    scheduled(scene, "sla: 30m")
    run(scene, "today", "failed", run_type="scheduled")
    start(scene, "again", run_type="manual")
    jump(scene, "06:00")
    scene.airflow.delete_run("etl", "again")
    scene.until("06:01")

    assert [incident.kind for incident in scene.incidents] == ["failed"]
    assert "was deleted" in scene.messages[-1].text


def test_a_task_that_is_stuck_before_the_first_minute_is_over_names_its_pool(scene):
    scheduled(scene, "start_within: 15s")
    start(scene)
    scene.airflow.set_task("etl", "today", "load", "queued", pool="warehouse")
    scene.begin("05:00:05")
    scene.airflow.set_task("etl", "today", "load", "scheduled", pool="warehouse")
    scene.until("05:00:30", every=MINUTE / 12)

    assert "Its pool warehouse does not exist" in scene.alerts[0].text


def test_a_manual_run_of_a_new_dag_is_late_by_the_due_time_that_it_was_given(scene):
    scene.rules("dags: [{match: '*', finish_within: 1h}]")
    scene.begin("05:00")
    scene.airflow.add_run("etl", "by_hand", "running", due=scene.time("04:05"), queued=scene.now)
    scene.until("05:06")

    assert scene.story == ["05:05 late opened"]
