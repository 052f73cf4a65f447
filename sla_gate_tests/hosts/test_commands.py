import json
import signal

from sla_gate_tests.waiting import eventually


def finish(process):
    out, err = process.communicate(timeout=60)
    return process.returncode, out, err


def test_watch_alerts_follows_edits_and_outlives_a_scan_with_other_rules(served):
    served.rules("dags: [{match: first}]")
    served.airflow.add_run("first", "run", "failed")
    served.airflow.add_dag("second")
    with served.start("watch", "--port", "0") as watch:
        try:
            eventually(lambda: served.alerts)
            served.rules("dags: [{match: first}, {match: second}]")
            served.airflow.add_run("second", "run", "failed")
            eventually(lambda: len(served.alerts) == 2)

            (served.folder / "other.yaml").write_text("dags: [{match: second}]")
            served.env["SLA_GATE_CONFIG"] = "other.yaml"
            code, out, err = finish(served.start("scan", "--json"))
            assert (code, "other rules" in err) == (2, True)
            assert "second" in [incident["dag_id"] for incident in json.loads(out)["incidents"]]
            assert [row.ended_at for row in served.rows("incidents")] == [None, None]
        finally:
            watch.send_signal(signal.SIGTERM)
        assert finish(watch)[0] == 0
    assert len(served.alerts) == 2
