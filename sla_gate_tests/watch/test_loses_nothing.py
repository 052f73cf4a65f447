"""Whatever Airflow still shows is found, however slow or untidy it is."""

from datetime import timedelta

import pytest

from sla_gate.store import cursor
from sla_gate.store.mirror import tables
from sla_gate_tests.watch.histories import DAY, HOUR, MINUTE, SECOND, end, run, scheduled, start


def keep_polling(scene, span):
    until = scene.now + span
    while scene.now < until:
        scene.now += max(scene.poll().pause, 5) * SECOND


def test_a_failure_is_evaluated_before_the_other_runs_that_ended_with_it(scene, monkeypatch):
    for dag_id in "abcdef":
        scene.airflow.add_dag(dag_id)
    scene.poll()
    scene.now += SECOND
    for dag_id in "abcdef":
        scene.airflow.add_run(dag_id, "run", "failed" if dag_id == "d" else "success")
    monkeypatch.setattr("sla_gate.watch.watcher.DAGS_AT_ONCE", 1)
    scene.poll(stop=lambda: True)

    assert scene.story == ["00:00 failed opened"]


@pytest.mark.parametrize("seconds", [4.1, 20])
def test_a_slow_airflow_delays_alerts_and_loses_none(either, seconds):
    either.rules("dags: [{match: '*'}, {match: etl, deadline: '00:10'}]")
    either.airflow.add_run("etl", "yesterday", "success", ended=either.now - 23.9 * HOUR)
    either.airflow.add_run("etl", "today", "running")
    either.airflow.add_dag("other")
    either.slow_down(seconds)
    either.poll()
    either.fail("other", "run")
    either.airflow.set_log("other", "run", "load", "ValueError: no rows")
    keep_polling(either, 15 * MINUTE)

    assert sorted(m.kind for m in either.messages if m.event == "opened") == ["failed", "late"]


def test_a_long_list_of_dags_is_read_to_its_end_on_a_slow_airflow(scene):
    for index in range(350):
        scene.airflow.add_dag(f"dag{index:03}")
    scene.poll()
    scene.slow_down(8)
    scene.keeps_caches = False
    scene.airflow.break_dag("dag349")
    keep_polling(scene, 25 * MINUTE)

    assert [(m.kind, m.notice.incident.dag_id) for m in scene.alerts] == [("dag_unavailable", "dag349")]


def test_a_failure_on_a_slow_and_large_airflow_is_sent_within_ten_replies(scene):
    for index in range(400):
        scene.airflow.add_dag(f"dag{index:03}")
    scene.poll()
    scene.slow_down(10)
    keep_polling(scene, 2 * MINUTE)
    failed_at = scene.now
    scene.fail("dag399", "run")
    keep_polling(scene, 2 * MINUTE)

    assert scene.alerts[0].at - failed_at <= 100 * SECOND


@pytest.mark.parametrize("lag", [2 * MINUTE, 3 * HOUR, -HOUR])
def test_stamps_that_are_off_lose_no_run(either, lag):
    either.airflow.stamp_offset = -lag
    for index in range(12):
        either.airflow.add_run(f"dag{index}", "run", "running")
    either.poll()
    for index in range(12):
        either.airflow.set_task(f"dag{index}", "run", "load", "failed")
        either.airflow.update_run(f"dag{index}", "run", "failed")
    either.until("00:01", every=20 * SECOND)

    assert [m.notice.incident.task_ids for m in either.alerts] == [("load",)] * 12


def test_a_task_that_keeps_the_stamp_of_its_start_is_found(scene):
    scene.airflow.version = "2.9.3"
    for index in range(6):
        scene.airflow.add_run(f"dag{index}", "run", "running")
        scene.airflow.set_task(f"dag{index}", "run", "load", "running")
    scene.until("03:00", every=HOUR)
    for index in range(6):
        scene.airflow.set_task(f"dag{index}", "run", "load", "failed")
        scene.airflow.update_run(f"dag{index}", "run", "success")
    scene.until("03:01")

    assert [m.notice.incident.task_ids for m in scene.alerts] == [("load",)] * 6


def test_long_tasks_that_fail_as_several_runs_end_are_found_on_airflow_2_9(scene):
    """There a failed task keeps the stamp of its start, and more than three runs are read with one list."""
    airflow, dag_ids = scene.airflow, list("abcd")
    airflow.version = "2.9.3"
    for dag_id in dag_ids:
        airflow.add_run(dag_id, "run", "running", run_type="scheduled")
        airflow.set_task(dag_id, "run", "wait", "running")
    scene.poll()
    scene.now += timedelta(days=2)
    scene.until(scene.now + timedelta(minutes=2))

    for dag_id in dag_ids:
        airflow.set_task(dag_id, "run", "wait", "failed")
        airflow.update_run(dag_id, "run", "success")
    scene.until(scene.now + timedelta(minutes=1))

    assert sorted(m.notice.incident.dag_id for m in scene.alerts if m.kind == "failed") == dag_ids


def test_a_run_that_is_committed_after_many_later_ones_is_found(scene):
    scene.airflow.add_dag("etl")
    scene.poll()
    with scene.airflow.committing_late(90 * SECOND):
        scene.fail("etl", "late")
    for index in range(150):
        scene.airflow.add_run("busy", f"run{index}", "success")
    scene.until("00:06")

    assert [m.notice.incident.run_id for m in scene.alerts] == ["late"]


def test_an_old_run_that_is_cleared_and_fails_between_two_polls_is_found(scene):
    scene.airflow.add_run("etl", "old", "success", ended=scene.now - 30 * DAY)
    for index in range(150):
        scene.airflow.add_run("busy", f"run{index}", "success")
    scene.poll()
    scene.now += MINUTE
    scene.airflow.clear_run("etl", "old")
    scene.airflow.update_run("etl", "old", "failed")
    scene.until("00:06")

    assert [m.notice.incident.run_id for m in scene.alerts] == ["old"]


def test_the_first_failure_of_a_dag_that_was_deployed_paused_is_sent(either):
    either.poll()
    either.airflow.add_dag("new", schedule="@daily", paused=True)
    either.until("00:05")
    either.airflow.update_dag("new", paused=False)
    either.fail("new", "first", run_type="scheduled")
    either.until("00:05:05")

    assert either.story == ["00:05 failed opened"]


def test_a_row_that_does_not_parse_is_an_incident_until_it_does(either):
    either.airflow.add_dag("etl")
    either.poll()
    either.fail("etl", "odd")
    either.airflow.corrupt_run("etl", "odd")
    either.until("00:05")
    assert [(one.dag_id, one.severity) for one in either.incidents] == [("etl", "warning")]
    assert "run odd of etl" in either.messages[0].text

    either.airflow.repair_run("etl", "odd")
    either.until("00:06")
    assert [one.kind for one in either.incidents] == ["failed"]
    assert [m.kind for m in either.alerts] == ["watch_degraded", "failed"]


@pytest.mark.parametrize("path", ["importErrors", "taskInstances"])
def test_a_list_that_keeps_failing_is_an_incident_and_failures_are_still_sent(scene, path):
    scene.airflow.add_run("busy", "run", "running")
    scene.airflow.add_dag("etl")
    scene.poll()
    scene.airflow.fail_next(10_000, 500, matching=path)
    scene.fail("etl", "run")
    scene.until("00:08")

    assert sorted(m.kind for m in scene.alerts if m.event == "opened") == ["failed", "watch_degraded"]


def test_a_job_that_failed_as_an_outage_began_is_no_incident_once_it_is_over(scene):
    scene.airflow.add_dag("etl")
    scene.poll()
    scene.airflow.fail_next(3, 502, matching="importErrors")
    scene.until("00:01")
    scene.airflow.down = True
    scene.until("00:05", every=10 * SECOND)
    scene.airflow.down = False
    scene.slow_down(1.6)
    scene.until("00:08", every=10 * SECOND)

    assert {message.kind for message in scene.messages} == {"airflow_down"}


def test_reconciling_that_keeps_timing_out_is_an_incident_while_new_runs_keep_coming(scene):
    scene.airflow.add_dag("etl")
    scene.poll()
    scene.airflow.reply_seconds = lambda request: 100 * ("run_after_lte" in request.url.params)
    scene.airflow.sleep = lambda _: None
    for index in range(60):
        scene.airflow.add_run("etl", f"run{index}", "success")
        scene.until(scene.now + 15 * SECOND)

    assert [(m.kind, m.event) for m in scene.messages] == [("watch_degraded", "opened")]
    with scene.store.read() as tx:
        assert len(cursor.load(tx).progress.scans) == 1

    scene.airflow.reply_seconds = 0
    scene.until(scene.now + 5 * MINUTE)
    assert scene.incidents == []


@pytest.mark.parametrize("column", ["mirrored", "state"])
def test_a_damaged_row_in_the_store_stops_no_dag(scene, column):
    for dag_id in ("damaged", "etl"):
        scene.airflow.add_dag(dag_id)
    scene.poll()
    with scene.store.write() as tx:
        tx.update(tables.dags, tables.dags.c.dag_id == "damaged", **{column: "{not json"})
    for dag_id in ("damaged", "etl"):
        scene.fail(dag_id, "run")
    scene.until("00:02")

    assert sorted(m.notice.incident.dag_id for m in scene.alerts) == ["damaged", "etl"]


def test_removing_the_last_rule_ends_its_incidents_and_putting_it_back_reopens_them(scene):
    scheduled(scene, "sla: 1h")
    run(scene, "today", "failed", run_type="scheduled")
    scene.rules("dags: []")
    scene.until("05:21")
    assert (scene.incidents, "no longer watched" in scene.messages[-1].text) == ([], True)

    scene.rules("dags: [{match: etl}]")
    scene.until("05:25")
    assert [incident.kind for incident in scene.incidents] == ["failed"]


def test_a_failure_that_other_rules_let_pass_is_sent_when_ours_are_back(scene):
    scheduled(scene, "severity: {failed: off}")
    run(scene, "today", "failed", run_type="scheduled")
    scene.rules("dags: [{match: etl}]")
    scene.until("05:21")

    assert scene.story == ["05:21 failed opened"]


def test_a_step_of_our_clock_misses_no_deadline(scene):
    scheduled(scene, "deadline: '05:30'")
    step = [timedelta()]
    scene.sign_in_with(clock=lambda: scene.now + step[0], monotonic=lambda: scene.now.timestamp())
    start(scene)
    scene.begin("05:29:30")
    step[0] = 45 * SECOND
    scene.begin("05:29:35")
    end(scene, after=10 * SECOND)
    scene.until("05:31")

    assert scene.story == []


def test_a_run_with_a_slash_in_its_id_recovers(either):
    scheduled(either, "sla: 1h")
    run(either, "a/b", "failed", run_type="scheduled")
    either.airflow.clear_run("etl", "a/b")
    either.airflow.update_run("etl", "a/b", "running")
    end(either, "a/b")

    assert [m.event for m in either.messages] == ["opened", "ended"]


def test_a_deadline_that_passed_in_an_outage_and_was_missed_gets_one_update(scene):
    scheduled(scene, "deadline: '05:30'")
    start(scene)
    scene.airflow.down = True
    scene.until("05:40", every=5 * MINUTE)
    scene.airflow.down = False
    scene.until("05:50", every=5 * MINUTE)

    late = [m for m in scene.messages if m.kind == "late"]
    assert [(m.event, "may have" in m.text) for m in late] == [("opened", True), ("updated", False)]


def test_a_deadline_that_waits_for_a_past_which_cannot_be_read_is_an_incident(scene):
    for index in range(1200):
        scene.airflow.add_run("busy", f"run{index}", "success", ended=scene.now - 3 * DAY)
    scene.airflow.add_dag("etl")
    scene.rules("dags: [{match: etl, deadline: '09:00'}]")
    scene.airflow.fail_next(10_000, 500, matching="/dags/etl/dagRuns")
    scene.until("00:05")

    assert [m.kind for m in scene.messages] == ["watch_degraded"]
    assert "etl" in scene.messages[0].text


def test_a_success_that_shows_only_after_its_deadline_corrects_the_record(scene):
    scheduled(scene, "deadline: '05:30'")
    start(scene)
    scene.begin("05:29:55")
    with scene.airflow.committing_late(20 * SECOND):
        scene.airflow.set_task("etl", "today", "load", "success")
        scene.airflow.update_run("etl", "today", "success")
    scene.until("05:31", every=10 * SECOND)

    assert [m.event for m in scene.messages] == ["opened", "ended"]
    assert {row.result for row in scene.rows("deadlines")} == {"met"}
