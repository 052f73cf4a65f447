"""Once a trouble is over, the DAGs behind it catch up without pages of their own."""

import pytest

from sla_gate_tests.dependencies.pipeline import MINUTE, Pipeline
from sla_gate_tests.gate.logs import refuse

AUTO = "{match: '*', sla: auto, notify: [data]}"


@pytest.fixture
def sensing(scene):
    """`report` usually waits 30 minutes and works for 60, so its limit is 2 h 15 min."""
    chain = Pipeline(scene, days=12)
    chain.add("report", "sensor")
    chain.rules(ingest=AUTO)
    return chain


@pytest.mark.parametrize(("hangs", "more"), [(False, []), (True, ["05:45 data report slow"])])
def test_a_learnt_limit_does_not_count_an_unusual_wait_for_another_dag(sensing, hangs, more):
    sensing.begin()
    sensing.at("02:10", sensing.fail)
    sensing.at("03:30", sensing.rerun)
    sensing.at("04:00", sensing.succeed)
    sensing.at("04:00", sensing.release, "report")
    sensing.until("05:00", 15 * MINUTE)
    if not hangs:
        sensing.succeed("report")
    sensing.until("06:00", 15 * MINUTE)

    assert sensing.sent == ["02:10 data ingest failed", *more]


def test_a_run_that_a_shared_error_held_up_has_its_time_while_other_dags_still_fail(sensing):
    def fail_both():
        sensing.airflow.add_run("other", "today", "running")
        for dag_id in "ingest", "other":
            sensing.airflow.set_task(dag_id, "today", "load", "failed")
            refuse(sensing.airflow, dag_id, "today")
            sensing.airflow.update_run(dag_id, "today", "failed")

    def rerun():
        sensing.rerun()
        sensing.airflow.set_task("ingest", "today", "load", "success")

    sensing.begin()
    sensing.at("02:10", fail_both)
    sensing.until("04:30", 15 * MINUTE)
    sensing.at("04:30", rerun)
    sensing.at("05:00", sensing.succeed)
    sensing.at("05:01", sensing.release, "report")
    sensing.until("06:00", 15 * MINUTE)
    assert [one.kind for one in sensing.scene.incidents if one.dag_id == "report"] == ["slow"]
    sensing.at("06:01", sensing.succeed, "report")

    assert sensing.sent == ["02:10 data None shared_error"]
