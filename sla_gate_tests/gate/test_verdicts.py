import pickle
from datetime import timedelta

import pytest

from sla_gate.model import Launch, Verdict
from sla_gate_tests.gate.logs import ERROR, give_log


def posts(scene):
    return [path for method, path in scene.airflow.requests if method == "POST" and path.endswith("/dagRuns")]


def test_a_run_within_its_sla_is_healthy_and_alerts_nobody(either):
    either.airflow.add_dag("etl")
    outcome = either.check("etl", sla_seconds=60, meanwhile=either.runs_end("success", after=30))

    assert outcome.verdict is Verdict.HEALTHY
    assert 30 <= outcome.duration_seconds < 32
    assert either.messages == []
    (audit,) = either.rows("audits")
    assert (audit.verdict, audit.launched_by, audit.run_id) == ("HEALTHY", "UI or API", outcome.run_id)
    assert audit.closed_at is not None


@pytest.mark.parametrize(("seconds", "verdict"), [(600, Verdict.HEALTHY), (600.001, Verdict.AT_RISK)])
def test_the_default_sla_is_ten_minutes_inclusive(scene, seconds, verdict):
    scene.airflow.add_run("etl", "done", "success", started=scene.now - timedelta(seconds=seconds))

    assert scene.check("etl", run_id="done").verdict is verdict


def test_a_run_is_reported_as_it_passes_its_sla_and_not_again_when_it_ends(either):
    either.airflow.add_dag("etl")
    outcome = either.check("etl", sla_seconds=60, meanwhile=either.runs_end("success", after=200))
    either.until(either.now + timedelta(minutes=3))

    assert outcome.verdict is Verdict.AT_RISK
    (message,) = either.messages
    assert message.at - outcome.run.started == timedelta(seconds=60)
    assert (message.kind, message.severity) == ("slow", "warning")
    assert "it took 3 min 2" in either.incidents[0].summary


def test_a_green_run_with_a_failed_task_is_at_risk(either):
    either.airflow.add_dag("etl")
    outcome = either.check("etl", meanwhile=either.runs_end("success", failed_task="crunch"))

    assert outcome.verdict is Verdict.AT_RISK
    assert [m.severity for m in either.messages] == ["warning"]
    assert "crunch" in outcome.reason


def test_an_ignored_task_does_not_spoil_a_green_run(scene):
    scene.rules("dags: [{match: etl, ignore_tasks: ['optional_*']}]")
    scene.airflow.add_run("etl", "run", "success")
    scene.airflow.set_task("etl", "run", "load", "success")
    scene.airflow.set_task("etl", "run", "optional_export", "failed")

    assert scene.check("etl", run_id="run").verdict is Verdict.HEALTHY


def test_a_green_run_whose_tasks_cannot_be_read_is_never_healthy(scene):
    scene.airflow.add_run("etl", "done", "success")
    scene.airflow.fail_next(10_000, matching="taskInstances")

    assert scene.check("etl", run_id="done").verdict is Verdict.ERROR


def test_a_failed_task_is_found_on_pages_that_overlap(either):
    either.airflow.unstable_paging = True
    either.airflow.add_run("tile_render", "run", "success")
    for index in range(260):
        either.airflow.set_task(
            "tile_render", "run", "render", "failed" if index == 100 else "success", index
        )

    assert either.check("tile_render", run_id="run").reason.endswith("task render[100] failed.")


def test_a_bad_gateway_during_a_long_wait_changes_nothing(scene):
    scene.airflow.add_dag("etl")
    progress, hiccup = scene.runs_end("success", after=1700), scene.now + timedelta(minutes=15)

    def meanwhile():
        nonlocal hiccup
        progress()
        if scene.now >= hiccup:
            hiccup += timedelta(days=1)
            scene.airflow.fail_next(7, 502)
            scene.airflow.expire_tokens()

    outcome = scene.check("etl", sla_seconds=1800, meanwhile=meanwhile)

    assert (outcome.verdict, scene.messages) == (Verdict.HEALTHY, [])
    assert len(scene.airflow.requests) < 1700  # under one a second


def test_a_trigger_whose_reply_is_lost_makes_one_run(either):  # apache/airflow#28486
    either.airflow.add_dag("refund_batch")
    either.airflow.lose_next_reply()
    outcome = either.check("refund_batch", meanwhile=either.runs_end("success"))

    assert (outcome.verdict, either.messages) == (Verdict.HEALTHY, [])
    assert len(either.airflow.runs_of("refund_batch")) == 1


def test_a_taken_logical_date_is_not_passed_off_as_our_run(either):  # apache/airflow#28486
    either.airflow.add_run("refund_batch", "theirs", "success", logical_date=either.now)
    outcome = either.check("refund_batch")

    assert (outcome.verdict, outcome.run) == (Verdict.ERROR, None)
    assert [m.kind for m in either.messages] == ["gate_error"]
    assert "theirs" in either.messages[0].text
    assert len(either.airflow.runs_of("refund_batch")) == 1


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda airflow: airflow.update_dag("orders", paused=True), "unpause it"),
        (lambda airflow: airflow.break_dag("orders", "NameError: vat"), "NameError: vat"),
        (lambda airflow: airflow.remove_dag("orders"), "restore the file"),
        (lambda airflow: airflow.set_health("scheduler", False), "scheduler is down"),
        (lambda airflow: airflow.passwords.clear(), "password"),
        (lambda airflow: setattr(airflow, "down", True), "airflow.test"),
    ],
)
def test_what_cannot_run_is_refused_before_anything_is_created(either, spoil, words):
    either.airflow.add_dag("orders")
    spoil(either.airflow)
    outcome = either.check("orders")

    assert outcome.verdict is Verdict.ERROR
    assert words in outcome.reason
    assert posts(either) == []
    assert [(m.kind, m.severity) for m in either.messages] == [("gate_error", "critical")]


@pytest.mark.parametrize(
    "request_",
    [{"sla_seconds": 0}, {"sla_seconds": -5}, {"sla_seconds": float("nan")}, {"timeout_seconds": 1e18}],
)
def test_bad_usage_alerts_nobody(scene, request_):
    outcome = scene.check("etl", **request_)

    assert (outcome.verdict, scene.messages, scene.airflow.requests) == (Verdict.ERROR, [], [])


def test_a_run_that_outlasts_the_timeout_is_left_alone_and_followed(scene):
    scene.rules("")
    scene.airflow.add_dag("etl")
    outcome = scene.check("etl", timeout_seconds=60, meanwhile=scene.runs_end("success", after=9999))
    assert (outcome.verdict, outcome.run.state) == (Verdict.ERROR, "running")

    scene.airflow.update_run("etl", outcome.run_id, "failed")
    scene.poll()

    assert sorted(f"{m.kind} {m.event}" for m in scene.messages) == [
        "failed opened",
        "gate_error ended",
        "gate_error opened",
    ]


def test_a_scheduler_that_dies_during_the_wait_ends_it_after_the_grace(scene):
    scene.airflow.add_dag("etl")
    began = scene.now
    outcome = scene.check("etl", meanwhile=lambda: scene.airflow.set_health("scheduler", False))

    assert "scheduler is down" in outcome.reason
    assert scene.now - began < timedelta(minutes=4)


def test_a_verdict_ends_the_gates_error(scene):
    scene.airflow.add_dag("etl", paused=True)
    scene.check("etl")
    scene.airflow.update_dag("etl", paused=False)
    scene.check("etl", meanwhile=scene.runs_end("success"))

    assert scene.incidents == []


def test_each_bad_verdict_is_alerted_though_the_incident_is_open(scene):
    scene.airflow.add_dag("etl")
    for _ in range(2):
        scene.check("etl", meanwhile=scene.runs_end("failed", failed_task="load"))

    assert [m.event for m in scene.messages] == ["opened", "updated"]


def test_a_run_is_alerted_once_whether_the_gate_or_the_watch_sees_it_first(either):
    either.airflow.add_dag("etl")
    either.poll()
    either.fail("etl", "watched_first")
    either.until(either.now + timedelta(minutes=1))
    either.check("etl", run_id="watched_first")
    assert len(either.messages) == 1

    progress = either.runs_end("failed", failed_task="load")
    either.check("etl", meanwhile=lambda: (progress(), either.poll()))
    either.until(either.now + timedelta(minutes=3))

    assert [m.event for m in either.messages] == ["opened", "updated"]
    assert "Retry: Not started" in either.messages[1].text
    assert either.incidents[0].count == 2


def test_latest_is_the_most_recently_due_run_that_started(either):
    for run_id, state, hours in [("newer", "failed", 1), ("older", "success", 2), ("waiting", "queued", 0)]:
        either.airflow.add_run(
            "etl", run_id, state, run_type="scheduled", due=either.now - timedelta(hours=hours)
        )

    assert either.check("etl", run_id="latest").run_id == "newer"
    assert posts(either) == []


def test_a_re_execution_adopts_the_run_of_its_root(scene):
    scene.airflow.add_dag("etl")
    scene.check("etl", launch=Launch("a", "a", "UI or API", False), meanwhile=scene.runs_end("success"))
    again = scene.check("etl", launch=Launch("b", "a", "UI or API", False))

    assert (again.run_id, len(posts(scene))) == ("sla_gate__a", 1)


def test_automation_starts_only_what_a_gate_rule_names_exactly(scene):
    scene.rules("dags: [{match: '*', gate: {run: latest}}, {match: canary, gate: {conf: {rows: 10}}}]")
    scene.airflow.add_dag("canary")
    scene.airflow.add_run("etl", "theirs", "success")

    assert scene.check("etl", automated=True).run_id == "theirs"
    scene.check("canary", automated=True, meanwhile=scene.runs_end("success"))
    assert [run.conf for run in scene.airflow.runs_of("canary")] == [{"rows": 10}]


@pytest.mark.parametrize("rules", ["", "dags: [{match: etl}]"])
def test_automation_without_a_gate_rule_checks_the_latest_run_and_starts_nothing(scene, rules):
    scene.rules(rules)
    scene.airflow.add_run("etl", "theirs", "success")
    outcome = scene.check("etl", automated=True)

    assert (outcome.verdict, outcome.run_id, posts(scene)) == (Verdict.HEALTHY, "theirs", [])


@pytest.mark.parametrize(("conf", "sent"), [(None, {"rows": 10}), ({}, {}), ({"a": 1}, {"a": 1})])
def test_a_given_conf_replaces_the_rules_even_if_empty(scene, conf, sent):
    scene.rules("dags: [{match: etl, gate: {conf: {rows: 10}}}]")
    scene.airflow.add_dag("etl")
    scene.check("etl", conf=conf, meanwhile=scene.runs_end("success"))

    assert [run.conf for run in scene.airflow.runs_of("etl")] == [sent]


def test_a_slow_airflow_delays_the_verdict_and_its_diagnosis_but_loses_neither(either):
    either.fail("etl", "run")
    give_log(either.airflow, "etl", "run")
    either.slow_down(35)
    outcome = either.check("etl", run_id="run", auto_remediate=True, dry_run=False)

    assert (outcome.verdict, outcome.retry) == (Verdict.UNREACHABLE, "started")
    assert outcome.diagnosis.error == ERROR
    assert [ERROR in m.text for m in either.messages] == [False, True]


def test_scheduled_gates_do_not_pile_runs_up(scene):
    scene.rules("dags: [{match: canary, gate: {}}]")
    scene.airflow.add_run("canary", "sla_gate__earlier", "running")
    outcome = scene.check("canary", automated=True, meanwhile=scene.runs_end("success"))

    assert (outcome.run_id, posts(scene)) == ("sla_gate__earlier", [])


@pytest.mark.parametrize(("past_runs", "hours"), [(10, 1.5), (3, 4), (0, 24)])
def test_an_automatic_sla_comes_from_the_runs_before_that_did_their_work(scene, past_runs, hours):
    def add_run(run_id, hours):
        scene.now += timedelta(hours=hours)
        scene.airflow.add_run("etl", run_id, "success", started=scene.now - timedelta(hours=hours))

    scene.rules("dags: [{match: etl, sla: auto}]")
    for index in range(past_runs):
        add_run(f"r{index}", 1)
    add_run("spoilt", 9)
    scene.airflow.set_task("etl", "spoilt", "load", "failed")
    add_run("checked", 9)

    assert scene.check("etl", run_id="checked").sla == timedelta(hours=hours)


@pytest.mark.parametrize(
    ("states", "verdict", "still_open"),
    [
        (["skipped", "skipped"], Verdict.AT_RISK, ["failed", "empty"]),
        ([], Verdict.AT_RISK, ["failed", "empty"]),
        (["success", "skipped"], Verdict.HEALTHY, []),
    ],
)
def test_a_green_run_with_no_successful_task_is_at_risk_and_ends_nothing(either, states, verdict, still_open):
    either.airflow.add_dag("etl", graph={"wait": ["load"], "load": []})
    either.fail("etl", "bad")
    either.check("etl", run_id="bad")
    either.now += timedelta(hours=1)
    either.airflow.add_run("etl", "green", "success")
    for task_id, state in zip(["wait", "load"], states, strict=False):
        either.airflow.set_task("etl", "green", task_id, state)

    assert either.check("etl", run_id="green").verdict is verdict
    assert [incident.kind for incident in either.incidents] == still_open


def test_conf_reaches_airflow_and_not_the_outcome(scene):
    scene.airflow.add_dag("etl")
    outcome = scene.check("etl", conf={"key": "hush-hush"}, meanwhile=scene.runs_end("failed"))

    assert scene.airflow.runs_of("etl")[0].conf == {"key": "hush-hush"}
    assert b"hush-hush" not in pickle.dumps((outcome, scene.messages))


def test_a_run_that_the_watch_only_counted_is_still_the_gates_to_report(scene):
    scene.airflow.add_dag("etl")
    scene.poll()
    for run_id in ("alerted", "counted"):
        scene.fail("etl", run_id)
        scene.until(scene.now + timedelta(minutes=1))
    for _ in range(2):
        scene.check("etl", run_id="counted")

    assert [(m.event, m.notice.incident.run_id) for m in scene.messages] == [
        ("opened", "alerted"),
        ("updated", "counted"),
    ]
    assert scene.incidents[0].count == 2
