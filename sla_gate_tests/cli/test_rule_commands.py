import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from sla_gate.clock import utc_now
from sla_gate_tests.actions.services import PagerDutyAccount, SlackApp

TEAM = """\
channels:
  pager: {type: pagerduty, routing_key: {env: PAGER_KEY}}
  chat: {type: slack, webhook_url: {env: CHAT_URL}}
dags:
- {match: etl, deadline: close, notify: [pager, chat]}
"""


@pytest.fixture
def team(served):
    served.rules("include: teams/*.yaml\ncalendars: {close: {at: '09:00'}}")
    Path("teams").mkdir()
    Path("teams/a.yaml").write_text(TEAM)
    return Path("teams/a.yaml")


@pytest.mark.parametrize("args", [[], ["teams/a.yaml"]])
def test_validate_needs_no_secret_network_or_store(run, served, team, args):
    done = run("validate", *args)
    assert (done.code, "a.yaml is valid: 1 rule." in done.out) == (0, True), done.err
    assert "CHAT_URL and PAGER_KEY" in done.out
    assert (list(served.airflow.requests), Path("home").exists()) == ([], False)


def test_validate_lists_each_mistake_with_its_file_and_line(run, team):
    team.write_text(TEAM + "- {match: b, slaa: 1h}\n- {match: c, notify: pagr}")
    done = run("validate")
    assert (done.code, "a.yaml, line 6" in done.err, "a.yaml, line 7" in done.err) == (3, True, True)


@pytest.mark.parametrize("args", [[], ["missing.yaml"]])
def test_validate_fails_without_a_file(run, args):
    assert run("validate", *args).code == 3


def test_validate_refuses_a_blank_file_as_the_watch_would(run, team):
    team.write_text("# Nothing yet.\n")
    done = run("validate")
    assert (done.code, "dags: []" in done.err) == (3, True)


@pytest.mark.parametrize(
    "args", [["status"], ["silence", "etl", "--for", "1h", "--reason", "upgrade"], ["scan"]]
)
def test_on_call_commands_run_on_the_last_good_rules_and_say_so(run, served, args):
    served.airflow.add_dag("etl")
    served.rules("dags: [{match: etl}]")
    run("scan")
    served.rules("dags: [{match: etl, slaa: 1h}]")
    done = run(*args)
    assert done.code in (0, 1), done.err  # 1 is an open incident
    assert ("line 1" in done.err, "last good version" in done.err) == (True, True)


def test_doctor_fails_on_a_broken_file_and_tests_the_rest(run, served):
    served.rules("dags: [{match: '*'}]")
    run("doctor")
    served.rules("dags: [")
    done = run("doctor")
    assert (done.code, "last good version" in done.out, "The login works" in done.out) == (3, True, True)


@pytest.mark.parametrize("down", [False, True])
def test_doctor_gives_the_next_three_deadlines_even_without_airflow(run, served, down):
    served.rules("dags: [{match: etl, deadline: '06:30'}]")
    served.airflow.add_dag("etl")
    if down:
        served.airflow.passwords.clear()
    before = utc_now()
    done = run("doctor", "etl", "--json")
    first, *later = map(datetime.fromisoformat, done.json["next_deadlines"])
    assert (done.code, done.json["ok"]) == ((3, False) if down else (0, True))
    assert (f"{first:%H:%M %z}", before < first <= utc_now() + timedelta(days=1)) == ("06:30 +0000", True)
    assert later == [first + timedelta(days=1), first + timedelta(days=2)]


def test_doctor_says_where_each_key_was_set_and_which_tag_is_bad(run, served):
    served.rules("dags: [{match: '*', sla: 1h, fresh_within: 1d}]")
    served.airflow.add_dag("etl", tags=("sla-gate:sla=2h", "sla-gate:dedline=06:30"))
    answer = run("doctor", "etl", "--json").json
    places = {row["key"]: row["from"] for row in answer["rule"]}
    assert (places["sla"], places["fresh_within"], places["start_within"]) == (
        ["tag sla-gate:sla=2h"],
        ["line 1"],
        [],
    )
    assert "did you mean 'deadline'?" in answer["tag_problems"][0]


@pytest.mark.parametrize(
    ("keys", "code", "words"),
    [
        ("match: 'fin_*'", 0, "fin_* (line 1) matches no DAG."),
        ("match: tag:finanse", 0, "did you mean tag:finance?"),
        ("match: 'fin_*', deadline: '06:30'", 3, "matches no DAG"),
        ("match: ordres", 3, "did you mean orders?"),
        ("match: orders, depends_on: ingest", 0, "depends on ingest, which Airflow does not list"),
    ],
)
def test_doctor_names_what_matches_no_dag(run, served, keys, code, words):
    served.rules(f"dags: [{{{keys}}}]")
    served.airflow.add_dag("orders", tags=("finance",))
    done = run("doctor")
    assert (done.code, words in done.out) == (code, True), done.out


def test_doctor_names_a_silence_that_matches_no_dag(run, served):
    served.rules("dags: [{match: '*'}]")
    served.airflow.add_dag("orders", tags=("finance",))
    for pattern in ("tag:finance", "tag:sales"):
        run("silence", pattern, "--for", "1h", "--reason", "upgrade")
    out = run("doctor").out
    assert ("for tag:sales, matches no DAG" in out, "tag:finance" in out) == (True, False)


def test_an_incident_can_be_handled_while_the_rule_file_is_broken(run, served):
    served.rules("dags: [{match: etl}]")
    served.airflow.add_dag("etl")
    served.airflow.add_run("etl", "nightly", "failed", run_type="scheduled")
    (incident,) = run("scan", "--json").json["incidents"]
    served.rules("dags: [")
    for args in ["show"], ["ack"], ["snooze", "1h"], ["resolve", "--reason", "loaded by hand"]:
        done = run(args[0], incident["id"], *args[1:])
        assert (done.code, "last good version" in done.err) == (0, True), (args, done.err)


def test_incidents_outlive_a_blank_file_and_end_with_their_rule(run, served):
    served.airflow.add_run("etl", "nightly", "failed", run_type="scheduled")
    found = []
    for text in "dags: [{match: etl}]", "", "dags: [{match: other_*}]":
        served.rules(text)
        found.append(sorted(each["kind"] for each in run("scan", "--json").json["incidents"]))
    assert found == [["failed"], ["failed", "watch_degraded"], []]


@pytest.mark.parametrize(("service", "key"), [(SlackApp, "app_token"), (PagerDutyAccount, "api_key")])
def test_doctor_tries_the_key_that_listens_and_posts_nothing(run, served, service, key):
    service = served.enter_context(service())
    served.rules(json.dumps({"channels": {"team": service.settings}}))
    good = run("doctor")
    served.rules(json.dumps({"channels": {"team": service.settings | {key: "wr0ng-wr0ng"}}}))
    bad = run("doctor")

    assert (good.code, f"its {key} works" in good.out) == (0, True), good.out
    assert (bad.code, f"its {key} does not work" in bad.out, "wr0ng" in bad.out) == (3, True, False)
    assert not service.accepted


def test_without_a_typed_secret_commands_work_and_alerts_wait_for_the_file(run, served, monkeypatch):
    for name in ("SLACK_WEBHOOK_URL", "AIRFLOW_PASSWORD"):  # or the secrets are found there
        monkeypatch.delenv(name)
    login = f"url: '{served.url}', username: {served.airflow.username}, password: {served.airflow.password}"
    chat = f"channels: {{chat: {{type: slack, webhook_url: '{served.inbox.webhook_url}'}}}}\n"
    good = f"airflow: {{{login}}}\n{chat}dags: [{{match: '*'}}]"
    served.rules(good)
    served.airflow.add_dag("etl")
    served.airflow.add_run("etl", "monday", "failed")
    run("scan")
    (incident,) = run("status", "--json").json["incidents"]
    sent = len(served.alerts)

    served.rules("")
    acknowledged = run("ack", incident["id"])
    assert (acknowledged.code, "channels.chat.webhook_url" in acknowledged.err) == (0, True)
    silenced = run("silence", "other", "--for", "1h", "--reason", "upgrade")
    assert (silenced.code, len(served.alerts)) == (0, sent)
    assert "Channel chat: its secret is not known" in run("doctor").out
    for command in ("watch", "up", "scan"):
        refused = run(command)
        assert (refused.code, "could alert nobody" in refused.err) == (3, True)
    assert (run("check", "etl").code, len(served.airflow.runs_of("etl"))) == (3, 1)
    assert run("status", "--json").json["incidents"][1:] == []

    served.rules(good)
    run("scan")
    assert any("has acknowledged" in text for text in served.alerts[sent:])


def test_the_gate_starts_no_run_with_a_conf_that_has_lost_its_secret(run, served):
    served.rules("dags: [{match: etl, gate: {conf: {logins: [{password: hunter2}]}}}]")
    served.airflow.add_dag("etl")
    served.runs_end("success")
    run("status")
    served.rules("dags: [")
    done = run("check", "etl")

    assert (done.code, "cannot send the conf" in done.err, served.airflow.runs_of("etl")) == (3, True, [])


@pytest.mark.parametrize("text", ["", "# dags: [{match: etl}]"])
def test_an_empty_rule_file_with_no_last_good_version_is_refused(run, served, text):
    served.rules(text)
    done = run("scan")
    assert (done.code, "write `dags: []`" in done.err) == (3, True)


def test_a_channel_s_key_in_an_import_error_is_neither_printed_nor_stored(run, served):
    pager = served.enter_context(PagerDutyAccount())
    key = pager.settings["routing_key"]
    served.rules(json.dumps({"channels": {"team": pager.settings}, "dags": [{"match": "*"}]}))
    served.airflow.add_dag("etl")
    served.airflow.break_dag("etl", f"ValueError: PagerDuty refused {key}")

    printed = repr([run("scan"), run("doctor", "etl"), run("check", "etl")])
    assert ("PagerDuty refused ***" in printed, key in printed) == (True, False)
    assert not any(key.encode() in file.read_bytes() for file in Path("home").rglob("*") if file.is_file())
