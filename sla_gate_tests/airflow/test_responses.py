from datetime import timedelta

import pytest

from sla_gate.model import Component, Pool, RunType
from sla_gate_tests.airflow.stubs import editing
from sla_gate_tests.fake_airflow import FakeAirflow

HOUR = timedelta(hours=1)
VERSIONS = ["2.9.3", "2.11.2", "3.0.6", "3.3.2"]


def test_a_scheduled_run_is_due_at_the_end_of_its_interval_not_at_its_logical_date(fake, airflow, clock):
    due = clock() - HOUR
    fake.add_run("orders", "r", "running", run_type="scheduled", due=due, logical_date=due - 24 * HOUR)
    assert airflow.run("orders", "r").due == due


def test_airflow_2_has_no_due_time_for_a_manual_run_but_now_and_then_its_start(fake, airflow, clock):
    created = clock()
    fake.add_run("orders", "r", logical_date=created - 24 * HOUR)
    clock.advance(hours=1)
    expected = clock() if fake.major == 2 else created
    assert airflow.run("orders", "r").due == expected
    fake.update_run("orders", "r", "running")
    clock.advance(hours=1)
    assert airflow.run("orders", "r").due == expected


def test_a_finished_run_without_dates_has_an_end_that_stays_put(fake, airflow, clock):
    fake.add_run("orders", "r", "failed", started=None, ended=None)
    first = airflow.run("orders", "r")
    clock.advance(hours=1)
    assert first.ended
    assert airflow.run("orders", "r") == first


def test_an_unfinished_run_has_no_end_even_if_airflow_kept_the_old_one(fake, airflow, clock):
    fake.add_run("orders", "r", "running", ended=clock())
    assert airflow.run("orders", "r").ended is None


@pytest.mark.parametrize(("given", "read"), [*((kind, kind) for kind in RunType), ("novel", RunType.MANUAL)])
def test_run_types_read_alike(fake, airflow, given, read):
    fake.add_run("orders", "r", run_type=given)
    looks_manual = given is RunType.TRIGGERED and fake.major == 2
    assert airflow.run("orders", "r").run_type is (RunType.MANUAL if looks_manual else read)


@pytest.mark.parametrize("version", VERSIONS)
def test_tries_count_the_tries_begun(version):
    fake = FakeAirflow(version=version)
    fake.add_run("orders", "r")
    airflow = fake.client()
    life = [
        ("queued", 0),
        ("running", 1),
        ("deferred", 1),
        ("up_for_retry", 1),
        ("scheduled", 1),
        ("failed", 2),
    ]
    for state, tries in life:
        fake.set_task("orders", "r", "load", state)
        assert airflow.tasks().items[0].tries == tries, state


@pytest.mark.parametrize("version", VERSIONS)
def test_an_import_error_has_its_dags_file_and_no_secret(version):
    fake = FakeAirflow(version=version)
    fake.add_dag("orders")
    fake.break_dag("orders", f"OSError: postgres://etl:hunter22@db/x {'y' * 999}\nSee the docs")
    airflow = fake.client()
    [fault] = airflow.import_errors().items
    assert fault.file == airflow.dag("orders").file
    assert fault.error.startswith("OSError: postgres://etl:***@db/x")
    assert len(fault.error) <= 300
    assert airflow.dags().items == ()


@pytest.mark.parametrize(
    ("summary", "schedule"),
    [
        ("@daily", "@daily"),
        ("Dataset or 0 * * * *", "0 * * * *"),
        ("Asset or 0 * * * *", "0 * * * *"),
        *((summary, None) for summary in ("None", "@once", "@continuous", "Dataset", "Partitioned Asset")),
    ],
)
def test_only_a_schedule_by_time_counts(fake, airflow, summary, schedule):
    fake.update_dag("orders", schedule=summary)
    assert airflow.dag("orders").schedule == schedule


def test_times_come_back_in_utc(fake, clock):
    fake.add_run("orders", "r", "running")
    airflow = editing(fake, "dag_runs", lambda rows: rows[0].update(start_date="2027-01-13T10:00:00+01:00"))
    assert airflow.runs().items[0].started.isoformat() == clock().isoformat()


def test_health_gives_the_deployed_components(fake, airflow, clock):
    fake.set_health("scheduler", False, clock() - HOUR)
    fake.set_health("triggerer", True)
    processor = [Component("dag_processor", True, clock())] if fake.major == 3 else []
    assert airflow.health() == (
        Component("database", True),
        Component("scheduler", False, clock() - HOUR),
        Component("triggerer", True, clock()),
        *processor,
    )


def test_a_pool_is_full_without_open_slots_unless_it_has_no_limit(fake, airflow):
    fake.set_pool("warehouse", 2, full=True)
    fake.set_pool("endless", -1)
    assert airflow.pools()[1:] == (Pool("warehouse", 2, True), Pool("endless", -1, False))
