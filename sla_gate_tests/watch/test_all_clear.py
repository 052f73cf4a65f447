"""An ending says what really happened, and work that was cut off meets no limit."""

from datetime import timedelta

import pytest

DAY, MINUTE = timedelta(days=1), timedelta(minutes=1)
TASK_DEADLINE = "tasks: {'publish*': {deadline: '06:00'}}"


def running_since_five(scene, limit):
    scene.rules(f"dags: [{{match: etl, {limit}}}]")
    scene.airflow.add_dag("etl", schedule="0 5 * * *", next_due=scene.time("05:00") + DAY)
    scene.now = scene.time("05:00")
    scene.airflow.add_run("etl", "today", "running", run_type="scheduled")
    scene.airflow.set_task("etl", "today", "publish_a", "running")
    scene.airflow.set_task("etl", "today", "publish_b", None)
    scene.poll()
    scene.begin("05:29")


def finish(scene, state, **tasks):
    for task_id, task_state in tasks.items():
        scene.airflow.set_task("etl", "today", task_id, task_state)
    scene.airflow.update_run("etl", "today", state)


def about_lateness(scene):
    return [m for m in scene.messages if m.kind == "late"]


@pytest.mark.parametrize("limit", ["deadline: '06:00'", TASK_DEADLINE])
@pytest.mark.parametrize(
    ("ends", "words"), [("05:58", "etl met"), ("06:02", "etl has recovered")], ids=["in time", "late"]
)
def test_the_ending_of_a_deadline_in_doubt_says_whether_it_was_met(scene, limit, ends, words):
    running_since_five(scene, limit)
    scene.begin("05:55")
    scene.airflow.down = True
    scene.at(ends)
    finish(scene, "success", publish_a="success", publish_b="success")
    scene.until("06:04")
    scene.airflow.down = False
    scene.until("06:07")

    opened, ended = about_lateness(scene)
    assert "may have missed" in opened.text
    assert (ended.event, ended.text[: len(words)]) == ("ended", words)
    assert ("may have missed" in ended.text) == (ends < "06:00")


@pytest.mark.parametrize("first", ["skipped", "success"])
def test_tasks_that_a_timed_out_run_skipped_miss_their_deadline(scene, first):
    running_since_five(scene, TASK_DEADLINE)
    scene.now = scene.time("05:30")
    finish(scene, "failed", publish_a=first, publish_b="skipped")
    scene.poll()
    scene.begin("06:00")
    scene.until("06:03")

    (late,) = about_lateness(scene)
    assert (late.event, "publish_b (skipped)" in late.text) == ("opened", True)
    assert [row.result for row in scene.rows("deadlines")][-1] == "missed"


def test_a_task_that_a_branch_skipped_meets_its_deadline_though_the_run_fails_later(scene):
    running_since_five(scene, TASK_DEADLINE)
    finish(scene, "running", publish_a="success", publish_b="skipped")
    scene.now = scene.time("05:40")
    finish(scene, "failed", tidy_up="failed")
    scene.poll()
    scene.begin("06:00")
    scene.until("06:03")

    assert about_lateness(scene) == []


def test_a_late_task_has_not_recovered_when_its_run_times_out(scene):
    running_since_five(scene, "tasks: {'publish*': {finish_within: 30m}}")
    scene.until("05:32")
    finish(scene, "failed", publish_a="success", publish_b="skipped")
    scene.until("05:35")

    assert [m.event for m in about_lateness(scene)] == ["opened"]


def missing_its_run(scene):
    scene.airflow.add_dag("etl", schedule="0 5 * * *", next_due=scene.time("05:00"))
    scene.begin("04:59")
    scene.begin("05:30")
    scene.until("05:32")


def test_a_missed_run_stays_missed_when_its_dag_breaks(scene):
    missing_its_run(scene)
    scene.airflow.break_dag("etl")
    scene.until("05:40")
    scene.airflow.mend_dag("etl")
    scene.until("05:45")
    assert [m.event for m in scene.messages if m.kind == "missed"] == ["opened"]

    scene.airflow.add_run("etl", "today", "running", run_type="scheduled", due=scene.time("05:00"))
    scene.airflow.update_dag("etl", next_due=scene.time("05:00") + DAY)
    scene.until("05:47")
    assert scene.incidents == []


def test_a_pause_ends_a_missed_run_without_saying_that_it_came(scene):
    missing_its_run(scene)
    scene.airflow.update_dag("etl", paused=True)
    scene.until("05:35")

    _, ended = (m for m in scene.messages if m.kind == "missed")
    assert ended.text.startswith("etl is paused, so no run is expected.")


def test_a_warning_that_was_sent_first_is_shown_under_the_missed_deadline(scene):
    running_since_five(scene, "sla: 30m, deadline: '06:00'")
    scene.until("05:31")
    scene.begin("06:00")

    late, slow = scene.incidents
    assert (slow.kind, slow.caused_by, slow.inhibited) == ("slow", late.id, False)
    assert [(m.kind, m.notice.effects) for m in scene.messages] == [("slow", ()), ("late", ())]
