import getpass

import pytest


@pytest.fixture
def incident_id(run, served):
    served.airflow.add_dag("etl", tags=["money"])
    served.airflow.add_run("etl", "bad", "failed")
    return run("scan", "--json").json["incidents"][0]["id"]


def test_show_says_who_was_sent_what_and_who_acknowledged(run, served, incident_id):
    assert incident_id in served.alerts[0]
    first, second = run("ack", incident_id), run("ack", incident_id[:6])
    shown = run("show", incident_id, "--json").json

    assert (first.code, second.code, "already acknowledged" in second.out) == (0, 0, True)
    assert shown["acknowledged_by"] == getpass.getuser()
    assert [event["type"] for event in shown["events"]][:4] == [
        "opened",
        "notified",
        "delivered",
        "acknowledged",
    ]
    assert "Delivered to" in run("show", incident_id).out
    assert f"acknowledged by {getpass.getuser()}" in run("status").out


def test_incidents_lists_ended_ones_too(run, incident_id):
    run("snooze", incident_id, "2h")
    assert "snoozed for" in run("incidents").out
    run("resolve", "tag:money")

    (listed,) = run("incidents", "tag:money", "--json").json["incidents"]
    assert (listed["id"], listed["caused_by"], bool(listed["ended_at"])) == (incident_id, None, True)
    assert run("incidents", "other*", "--json").json == {"incidents": []}


@pytest.mark.parametrize(
    ("pattern", "words", "silenced"),
    [("tag:money", "matches 1 DAG: etl", True), ("tag:mony", "matches no DAG", False)],
)
def test_silence_says_what_its_pattern_matches(run, incident_id, pattern, words, silenced):
    assert words in run("silence", pattern, "--for", "1h", "--reason", "planned").err
    assert run("status", "--json").json["incidents"][0]["silenced"] is silenced


@pytest.mark.parametrize(
    "args",
    [
        ["show", "nothing"],
        ["ack", "nothing"],
        ["snooze", "nothing", "1h"],
        ["snooze", "x", "0s"],
        ["incidents", "a b"],
    ],
)
def test_bad_input_is_refused(run, args):
    done = run(*args)

    assert (done.code, done.out, done.err.startswith("Error: ")) == (3, "", True)
