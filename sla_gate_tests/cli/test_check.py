import getpass
import json
import shlex
import signal
import threading

import dagster as dg
import pytest

from sla_gate_tests.waiting import eventually

BOTH_GATES = ("--auto-remediate", "--no-dry-run")


def test_json_is_all_that_a_pipe_gets(run, served):
    served.airflow.add_dag("etl")
    served.runs_end("success")
    done = run("check", "etl", "--json", "--sla", "1.5 min")

    assert (done.code, done.err) == (0, "")
    assert list(done.json) == [
        *("dag_id", "run_id", "state", "started", "ended", "duration_seconds", "sla_seconds"),
        *("verdict", "reason", "retry_run_id", "retry_decision"),
    ]
    assert (done.json["verdict"], done.json["sla_seconds"]) == ("HEALTHY", 90)
    assert [audit.launched_by for audit in served.rows("audits")] == [f"CLI, user {getpass.getuser()}"]


def test_the_command_in_the_alert_starts_the_retry(run, served):
    served.airflow.add_run("etl", "manual__2027-01-13T00:00:00+00:00", "failed")
    held = run("check", "etl", "--run", "latest", "--auto-remediate")
    command = held.out.partition("To retry it: ")[2].strip()

    assert (held.code, served.retries()) == (2, [])
    assert command in json.dumps(served.inbox.messages[0].payload)
    assert run(*shlex.split(command)[1:], "--json").json["retry_decision"] == "started"
    assert len(served.retries()) == 1


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["etl", "--sla", "0"], "--sla"),
        (["etl", "--sla", "-5"], "--sla"),
        (["etl", "--timeout", "soon"], "--timeout"),
        (["etl", "--conf", "[1]"], "not an object"),
        (["etl", "--conf", "{rows: 1}"], "not valid JSON"),
        (["etl", "--conf", '{"a": 1}', "--run", "latest"], "only one"),
        (["../etl"], "not a DAG id"),
        (["etl", "--bogus"], "--bogus"),
        ([], "DAG"),
    ],
)
def test_bad_usage_exits_3_and_reaches_nobody(run, served, args, words):
    done = run("check", *args)

    assert (done.code, done.out) == (3, "")
    assert words in done.err
    assert "Traceback" not in done.err
    assert (served.airflow.requests, served.alerts) == ([], [])


def test_a_wrong_password_is_one_sentence_without_the_password(run, served, monkeypatch):
    monkeypatch.setenv("AIRFLOW_PASSWORD", "not-the-password")
    done = run("check", "etl")

    assert (done.code, len(done.err.splitlines()), len(served.alerts)) == (3, 1, 1)
    assert "not-the-password" not in done.err + repr(served.inbox.messages) + repr(served.rows("audits"))


@pytest.mark.parametrize("suffix", ["/", "/api/v1", "/api/v2/"])
def test_a_url_as_people_paste_it_works(run, served, monkeypatch, suffix):
    monkeypatch.setenv("AIRFLOW_BASE_URL", served.url + suffix)
    served.airflow.add_run("etl", "run", "success")

    assert run("check", "etl", "--run", "run").code == 0


def test_an_alert_that_could_not_be_sent_is_named_and_kept(run, served, monkeypatch):
    monkeypatch.setenv("SLACK_WEBHOOK_URL", served.inbox.url + "/hooks/revoked-secret")
    served.airflow.add_run("etl", "run", "failed")
    done = run("check", "etl", "--run", "run")

    assert done.code == 2
    assert "Not sent to slack" in done.err
    assert "revoked-secret" not in done.err

    monkeypatch.setenv("SLACK_WEBHOOK_URL", served.inbox.webhook_url)
    run("scan")
    assert ["etl failed" in alert for alert in served.alerts] == [True]


def test_a_missing_dagster_home_is_named(run, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", "nowhere")
    done = run("check", "etl")

    assert (done.code, done.err.startswith("Error: DAGSTER_HOME is nowhere")) == (3, True)


@pytest.mark.parametrize(
    ("tag", "code", "verdict"), [("tag:core", 2, "UNREACHABLE"), ("tag:side", 0, "HEALTHY")]
)
def test_several_dags_exit_with_the_worst(run, served, tag, code, verdict):
    for dag_id, tags, state in [
        ("a", ["core"], "failed"),
        ("b", ["core", "side"], "success"),
        ("c", [], "success"),
    ]:
        served.airflow.add_dag(dag_id, tags=tags)
        served.airflow.add_run(dag_id, "run", state)
    done = run("check", "c", tag, "b", "--run", "latest", "--json")

    assert (done.code, done.json["verdict"]) == (code, verdict)
    assert [check["dag_id"] for check in done.json["checks"]] == (["c", "a", "b"] if code else ["c", "b"])


def test_several_dags_run_side_by_side(run, served):
    started = []

    def end_once_both_have_started(new):
        started.append(new)
        for each in started if len(started) == 2 else ():
            served.airflow.update_run(each.dag_id, each.run_id, "success")

    served.airflow.on_trigger = end_once_both_have_started
    for dag_id in "ab":
        served.airflow.add_dag(dag_id)
    done = run("check", "a", "b", "--timeout", "30s")

    assert (done.code, done.out.count("HEALTHY")) == (0, 2)


def test_a_tag_that_matches_nothing_is_no_pass(run, served):
    served.airflow.add_dag("etl", tags=["finance"])
    done = run("check", "etl", "tag:finanse")

    assert (done.code, served.alerts, served.airflow.runs_of("etl")) == (3, [], [])
    assert "No DAG matches tag:finanse" in done.err


@pytest.mark.parametrize(("dag_id", "code"), [("etl", 2), ("paused", 3)])
def test_no_alerts_gives_the_verdict_and_opens_no_incident(run, served, dag_id, code):
    served.airflow.add_dag("etl")
    served.airflow.add_dag("paused", paused=True)
    served.runs_end("failed")

    assert run("check", dag_id, "--no-alerts").code == code
    assert (served.alerts, served.rows("incidents"), served.rows("followed")) == ([], [], [])
    assert [audit.closed_at is not None for audit in served.rows("audits")] == [True]


def test_checks_show_in_dagster_under_a_job_of_their_own_and_a_typo_does_not(run, served, monkeypatch):
    (served.folder / "dagster.yaml").touch()
    monkeypatch.setenv("DAGSTER_HOME", str(served.folder))
    served.airflow.add_run("etl", "run", "success")
    served.airflow.add_run("orders", "run", "failed")
    done = run("check", "etl", "ordrs", "orders", "--run", "run")

    assert (done.code, len(served.alerts)) == (3, 1)
    assert "ordrs: Airflow has no DAG ordrs; did you mean orders?" in done.err
    with dg.DagsterInstance.get() as instance:
        assert instance.get_dynamic_partitions("gated_dags") == ["etl", "orders"]
        assert [(shown.job_name, shown.is_success) for shown in instance.get_runs()] == [
            ("sla_gate_check", False),
            ("sla_gate_check", True),
        ]


def test_a_broken_dagster_costs_a_warning_and_not_the_verdict(run, served, monkeypatch):
    (served.folder / "dagster.yaml").write_text("storage: nonsense")
    monkeypatch.setenv("DAGSTER_HOME", str(served.folder))
    served.airflow.add_run("etl", "run", "failed")
    done = run("check", "etl", "--run", "run", "--wait-for-dag", "1m")

    assert (done.code, len(served.alerts), done.err.startswith("Warning: not shown")) == (2, 1, True)


def test_four_racing_processes_start_one_retry(served):
    served.airflow.add_run("etl", "run", "failed")
    racers = [served.start("check", "etl", "--run", "run", "--json", *BOTH_GATES) for _ in range(4)]
    decisions = sorted(json.loads(racer.communicate()[0])["retry_decision"] for racer in racers)

    assert decisions == ["already_started"] * 3 + ["started"]
    assert (len(served.retries()), len(served.rows("claims")), len(served.alerts)) == (1, 1, 1)


def test_a_kill_between_the_claim_and_the_post_still_ends_with_one_retry(run, served):
    served.airflow.add_run("etl", "run", "failed")
    die = "import os, sla_gate.airflow as a; a.Airflow.repeat_run = lambda *_, **__: os.kill(os.getpid(), 9)"
    killed = served.start("check", "etl", "--run", "run", *BOTH_GATES, before=die)
    killed.communicate()
    assert (killed.returncode, len(served.rows("claims")), served.retries()) == (-9, 1, [])

    assert run("check", "etl", "--run", "run", "--json", *BOTH_GATES).json["retry_decision"] == "started"
    assert (len(served.rows("claims")), len(served.retries())) == (1, 1)


@pytest.mark.parametrize(("stop", "in_dagster"), [(signal.SIGINT, False), (signal.SIGTERM, True)])
def test_a_cancelled_check_is_reported_and_leaves_its_run_alone(served, stop, in_dagster):
    served.airflow.add_dag("etl")
    if in_dagster:
        served.env["DAGSTER_HOME"] = str(served.folder)
    posted = threading.Event()
    served.airflow.on_trigger = lambda _: posted.set()
    on_sigint = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    check = served.start("check", "etl", before=on_sigint)
    assert posted.wait(60)
    if in_dagster:
        eventually(lambda: any(served.folder.glob("storage/*/compute_logs/*")))
    check.send_signal(stop)
    _, errors = check.communicate(timeout=60)

    assert check.returncode == 3
    assert "Traceback" not in errors
    assert ["cancelled or killed" in alert for alert in served.alerts] == [True]
    assert [run.state for run in served.airflow.runs_of("etl")] == ["queued"]
