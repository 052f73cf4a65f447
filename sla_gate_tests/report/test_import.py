import pytest

from sla_gate.airflow import AirflowError
from sla_gate.history import feed, importer, sync
from sla_gate.history.importer import import_history
from sla_gate.store import cursor
from sla_gate_tests.report.histories import DAY, HOUR, MINUTE, daily_runs, figures, past_run, runs_that_skip

DEADLINE = "dags: [{match: '*', deadline: '01:00'}]"


def deadline_results(scene):
    return [row.result for row in sorted(scene.rows("deadlines"), key=lambda row: row.deadline)]


def test_past_runs_are_evaluated_by_the_rules(either):
    either.rules("dags: [{match: '*', sla: 10m}]")
    daily_runs(either, "orders", [5, 11], last=2)
    past_run(either, "orders", either.now - DAY, state="failed", failed_task="load")
    import_history(either.services)
    rows = sorted(either.rows("attempts"), key=lambda row: row.ended)
    assert [(row.result, row.cause, row.watched) for row in rows] == [
        ("met", None, False),
        ("missed", "took 11 min, against an SLA of 10 min", False),
        ("missed", "failed in task load", False),
    ]


def test_an_import_neither_causes_nor_uses_up_an_alert(scene):
    scene.airflow.add_dag("orders")
    scene.poll()
    scene.now += MINUTE
    scene.fail("orders", "bad")
    scene.now += MINUTE
    with scene.store.read() as tx:
        before = cursor.load(tx)
    import_history(scene.services)
    scene.services.notifier.deliver(0)
    with scene.store.read() as tx:
        assert cursor.load(tx) == before
    assert (scene.messages, scene.incidents, len(scene.rows("attempts"))) == ([], [], 1)
    scene.poll()
    assert scene.story == ["00:02 failed opened"]
    assert [row.watched for row in scene.rows("attempts")] == [True]


def test_a_day_that_the_cron_line_skipped_is_a_missed_deadline(either):
    either.rules(DEADLINE)
    either.airflow.add_dag("orders", schedule="0 0 * * *", next_due=either.now)
    daily_runs(either, "orders", [5, 90], last=3)
    daily_runs(either, "orders", [5])
    import_history(either.services)
    assert deadline_results(either) == ["met", "missed", "missed", "met"]


def test_a_weekly_dag_owes_nothing_on_other_days(scene):
    scene.rules(DEADLINE)
    scene.airflow.add_dag("orders", schedule="7 days, 0:00:00", next_due=scene.now + 4 * DAY)
    for ago in (10, 3):
        past_run(scene, "orders", scene.now - ago * DAY)
    import_history(scene.services)
    assert deadline_results(scene) == ["met", "met"]


def test_deadlines_go_on_being_recorded_when_no_run_comes(scene):
    scene.rules(DEADLINE)
    daily_runs(scene, "orders", [5])
    import_history(scene.services)
    scene.now += 2 * DAY
    import_history(scene.services)
    assert deadline_results(scene) == ["met", "missed", "missed"]


def test_a_task_can_meet_its_deadline_in_a_run_that_ends_later(scene):
    scene.rules("dags: [{match: '*', tasks: {load: {deadline: '01:00'}}}]")
    for ago, minutes in ((2, 30), (1, 70)):
        due = scene.now - ago * DAY
        run_id = past_run(scene, "orders", due, 120)
        scene.airflow.set_task("orders", run_id, "load", "success", started=due, ended=due + minutes * MINUTE)
    import_history(scene.services)
    assert deadline_results(scene) == ["met", "missed"]


def test_clearing_a_run_keeps_its_miss_and_forgets_its_failed_task(scene):
    scene.rules("dags: [{match: '*', sla: 10m}]")
    run_id = past_run(scene, "orders", scene.now - DAY, state="failed", failed_task="load")
    import_history(scene.services)
    scene.airflow.clear_run("orders", run_id)
    scene.airflow.update_run("orders", run_id, "running")
    scene.now += MINUTE
    scene.airflow.set_task("orders", run_id, "load", "success")
    scene.airflow.update_run("orders", run_id, "success")
    scene.now += MINUTE
    row = figures(scene)["orders"]
    assert (row.tally.runs, row.tally.misses, row.tally.met, row.timed) == (2, 1, 1, 1)


def test_a_later_import_asks_only_for_what_changed(scene):
    for index in range(30):
        daily_runs(scene, f"dag_{index}", [5] * 8)
    import_history(scene.services)
    scene.now += DAY
    past_run(scene, "dag_0", scene.now - HOUR)
    scene.airflow.requests.clear()
    import_history(scene.services)
    assert len(scene.rows("attempts")) == 241
    assert len(scene.airflow.requests) < 12


@pytest.mark.parametrize("step", ["Reading runs", "Evaluating DAGs"])
def test_a_stopped_import_resumes_where_it_was(scene, monkeypatch, step):
    monkeypatch.setattr(feed, "BATCH_ROWS", 10)
    monkeypatch.setattr(importer, "RECORDS_AT_ONCE", 7)
    scene.rules(DEADLINE)
    for dag_id in ("orders", "stock"):
        daily_runs(scene, dag_id, [5] * 20)
    totals = {}

    def stop_half_way(name, done, total):
        if name == step and done >= total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_history(scene.services, stop_half_way)
    import_history(scene.services, lambda name, _, total: totals.update({name: total}))
    assert totals["Reading runs"] <= 20
    assert (len(scene.rows("attempts")), deadline_results(scene)) == (40, ["met"] * 40)


def test_a_page_that_does_not_come_loses_no_run(scene):
    for index in range(250):
        past_run(scene, "orders", scene.now - (index + 1) * HOUR)
    answer = scene.airflow.transport.handler
    refusals = iter(range(3))

    def flaky(request):
        if request.url.params.get("offset") == "100" and next(refusals, None) is not None:
            scene.airflow.fail_next()
        return answer(request)

    scene.airflow.transport.handler = flaky
    assert figures(scene)["orders"].tally.runs == 250
    assert list(refusals) == []


def test_nothing_is_recorded_from_runs_whose_failed_tasks_could_not_be_read(scene):
    past_run(scene, "orders", scene.now - DAY, failed_task="export")
    scene.airflow.fail_next(3, matching="taskInstances")
    with pytest.raises(AirflowError):
        import_history(scene.services)
    import_history(scene.services)
    assert [row.clean for row in scene.rows("attempts")] == [False]


def test_the_import_goes_back_as_far_as_history_is_kept(scene):
    daily_runs(scene, "orders", [5] * 39)
    for days in (33, 37, 32):
        scene.rules(f"keep_history: {days}d")
        import_history(scene.services)
        assert len(scene.rows("attempts")) == days


def test_a_learnt_limit_is_the_same_whether_imported_at_once_or_in_two_parts(scene):
    scene.rules("dags: [{match: '*', sla: auto}]")
    daily_runs(scene, "orders", [10] * 12)
    import_history(scene.services)
    scene.now += DAY
    daily_runs(scene, "orders", [16])
    import_history(scene.services)
    rows = sorted(scene.rows("attempts"), key=lambda row: row.ended)
    assert [row.sla_seconds for row in rows] == [86400] + [4200] * 9 + [900] * 3
    assert rows[-1].result == "missed"


def test_the_search_for_retries_keeps_to_the_newest_tasks(scene, monkeypatch):
    monkeypatch.setattr(feed, "BATCH_ROWS", 2)
    monkeypatch.setattr(sync, "MOST_SUCCESSES_SEARCHED", 4)
    for ago in range(1, 20):
        past_run(scene, "orders", scene.now - ago * DAY, retried="new" if ago < 6 else "old")
    assert list(figures(scene)["orders"].retried_tasks) == ["new"]


def test_a_dag_that_an_import_sees_first_still_reaches_the_watch(scene):
    scene.rules("dags: [{match: 'sales_*', deadline: '23:00'}, {match: other}]")
    scene.airflow.add_dag("other")
    scene.until("00:04")
    assert len(scene.incidents) == 1  # the pattern matches nothing
    scene.airflow.add_dag("sales_daily")
    import_history(scene.services)
    scene.until("00:07")
    assert [incident for incident in scene.incidents if incident.dag_id is None] == []


def test_dags_that_left_airflow_before_the_watch_change_no_incident(scene):
    scene.rules("dags: [{match: 'sales_*', deadline: '00:05'}, {match: other}]")
    scene.airflow.add_dag("other")
    past_run(scene, "sales_old", scene.now - 9 * DAY, state="failed")
    scene.airflow.remove_dag("sales_old")
    scene.until("00:04")
    story = scene.story
    import_history(scene.services)
    scene.until("00:08")
    assert scene.story == story


def test_an_import_finds_an_empty_run_of_usual_length(either):
    runs_that_skip(either, [()] * 70 + [("wait", "load")] + [()] * 70)
    import_history(either.services)

    assert [row.cause for row in either.rows("attempts") if row.result != "met"] == ["no task succeeded"]


def test_a_task_that_skips_itself_in_every_run_costs_no_request_each_and_hides_no_empty_run(scene):
    runs_that_skip(scene, [("load",)] * 70 + [("wait", "load")] + [("load",)] * 9)
    import_history(scene.services)

    assert [row.cause for row in scene.rows("attempts") if row.result != "met"] == ["no task succeeded"]
    assert sum("/past_" in path for _, path in scene.airflow.requests) == 2
