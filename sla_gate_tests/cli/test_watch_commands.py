import json
from datetime import timedelta
from pathlib import Path

import pytest

from sla_gate.clock import utc_now
from sla_gate_tests.actions.services import PagerDutyAccount


def test_scan_and_status_exit_by_the_worst_open_incident(run, served):
    served.rules("dags: [{match: '*', sla: 1m}]")
    served.airflow.add_dag("etl")
    assert [run("scan").code, run("status").code] == [0, 0]

    served.airflow.add_run("etl", "long", "running", started=utc_now() - timedelta(hours=1))
    assert [run("scan").code, run("status").code] == [1, 1]

    served.airflow.add_run("other", "bad", "failed")
    assert [run("scan").code, run("status").code] == [2, 2]
    assert len(served.alerts) == 2


def test_json_lists_each_incident_with_its_fields(run, served):
    served.airflow.add_run("etl", "bad", "failed")
    served.airflow.set_task("etl", "bad", "load", "failed")

    for command in ("scan", "status"):
        (incident,) = run(command, "--json").json["incidents"]
        fields = [incident[name] for name in ("kind", "severity", "dag_id", "run_id", "task_ids", "summary")]
        assert fields == ["failed", "critical", "etl", "bad", ["load"], "etl failed in task load."]
        assert incident["opened_at"].endswith("+00:00")


def test_neither_says_all_is_well_when_the_state_is_unknown(run, served):
    assert run("status").code == 3

    served.airflow.fail_next(1000, 503)
    scanned = run("scan", "--json")

    assert (scanned.code, scanned.json["incidents"], run("status").code) == (3, [], 3)
    assert "503" in scanned.err


def test_a_scan_without_alerts_stores_no_incident_and_loses_none(run, served):
    served.airflow.add_run("etl", "bad", "failed")
    assert (run("scan", "--no-alerts").code, served.alerts, served.rows("incidents")) == (2, [], [])

    run("scan")
    run("scan")
    assert len(served.alerts) == 1


def test_a_first_scan_sends_one_summary(run, served):
    for name in ("alpha", "beta", "gamma"):
        served.airflow.add_run(name, "bad", "failed")
    run("scan")

    (message,) = served.inbox.messages
    assert all(name in str(message.payload) for name in ("alpha", "beta", "gamma"))


def test_a_silence_can_be_set_listed_and_lifted(run, served):
    served.airflow.add_run("etl", "bad", "failed")
    run("silence", "e*", "--kind", "failed", "--for", "2h", "--reason", "warehouse upgrade")
    assert run("scan", "--json").json["incidents"][0]["silenced"]
    listed = run("silence", "--list").out
    assert ("warehouse upgrade" in listed, served.alerts) == (True, [])

    assert run("silence", "--lift", listed.split()[0]).out == "No silence is in force.\n"
    run("scan")
    assert len(served.alerts) == 1


@pytest.mark.parametrize(
    "args",
    [
        ["silence", "etl"],
        ["silence", "--lift", "99999"],
        ["silence", "label:x", "--for", "1h", "--reason", "r"],
        ["resolve", "etl"],
    ],
)
def test_a_bad_silence_or_resolve_is_refused(run, args):
    done = run(*args)

    assert (done.code, done.out) == (3, "")
    assert done.err.startswith("Error: ")


def test_resolve_ends_an_incident_for_good(run, served):
    served.airflow.add_run("etl", "bad", "failed")
    incident_id = run("scan", "--json").json["incidents"][0]["id"]

    assert run("resolve", incident_id, "--reason", "loaded by hand").code == 0
    assert run("scan").code == 0
    assert ["loaded by hand" in alert for alert in served.alerts] == [False, True]


@pytest.mark.parametrize("args", [["--help"], ["status"], ["scan"], ["doctor"]])
def test_commands_that_need_no_dagster_do_not_import_it(served, args):
    report = "import atexit, sys; atexit.register(lambda: print('dagster' in sys.modules))"

    assert served.start(*args, before=report).communicate()[0].splitlines()[-1] == "False"


def test_a_dead_scheduler_is_named_within_its_grace_and_with_none_is_an_incident(run, served):
    served.airflow.set_health("scheduler", False, utc_now())
    waiting = run("scan")
    assert (waiting.code, "scheduler is down" in waiting.err) == (0, True)

    served.rules("airflow: {grace: 0s}")
    assert [incident["kind"] for incident in run("scan", "--json").json["incidents"]] == ["airflow_down"]


def test_a_channels_key_in_an_import_error_is_neither_printed_nor_stored(run, served):
    pager = served.enter_context(PagerDutyAccount())
    key = pager.settings["routing_key"]
    served.rules(json.dumps({"channels": {"team": pager.settings}, "dags": [{"match": "*"}]}))
    served.airflow.add_dag("etl")
    served.airflow.break_dag("etl", f"ValueError: PagerDuty refused {key}")

    printed = repr([run("scan"), run("doctor", "etl"), run("check", "etl")])
    assert ("PagerDuty refused ***" in printed, key in printed) == (True, False)
    assert not any(key.encode() in file.read_bytes() for file in Path("home").rglob("*") if file.is_file())
