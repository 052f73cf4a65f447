"""`will_be_late` along a chain."""

import pytest

from sla_gate_tests.dependencies.pipeline import DAY, HOUR, LINKS, MINUTE

REPORT = "{match: report, deadline: '09:00', notify: [finance]}"


def test_a_failure_is_a_forecast_at_once_with_the_time_to_fix_it_by(chain):
    chain.add("report", "trigger")
    chain.rules(REPORT, ingest=None)
    chain.begin()
    chain.at("02:10", chain.fail)

    assert chain.sent == ["02:10 finance report will_be_late"]
    assert "Fix by: Wed 13 Jan 07:30 UTC. ingest must be running by then." in chain.text(0)


def test_a_run_that_is_due_hours_later_is_forecast(chain):
    chain.add("report", "sensor")
    chain.airflow.update_dag("report", schedule="0 6 * * *", next_due=chain.midnight + 6 * HOUR)
    chain.rules(REPORT, ingest=None)
    chain.begin()
    chain.at("02:10", chain.fail)

    assert chain.sent == ["02:10 finance report will_be_late"]


def test_a_running_dag_whose_sensor_has_not_started_is_not_taken_for_the_root(chain):
    chain.add("clean", "sensor")
    chain.add("report", "asset", "clean", ready=3.5 * HOUR)
    chain.rules(REPORT)
    chain.scene.begin("01:00")
    chain.poll()
    chain.scene.now = chain.scene.time("02:00")
    for dag_id in "ingest", "clean":
        chain.start_scheduled(dag_id)
    chain.airflow.set_task("clean", "today", "wait", "scheduled", started=None, waits_for=())
    chain.at("02:01", chain.fail)

    assert chain.sent == ["02:01 data ingest failed", "02:01 finance ingest failed blocked"]


@pytest.mark.parametrize("link", LINKS[:2])
def test_a_delay_is_a_forecast_when_the_deadline_goes_out_of_reach(chain3, link):
    chain3.add("report", link)
    chain3.rules(REPORT, ingest=None)
    chain3.begin()
    chain3.until("07:59")
    chain3.until("08:02", MINUTE)

    assert chain3.sent == ["08:01 finance report will_be_late"]
    assert "ingest had to finish by Wed 13 Jan 08:00 UTC" in chain3.text(0)


def test_a_slow_root_that_was_reported_is_sent_again_when_it_puts_a_deadline_at_risk(chain3):
    chain3.add("report", "asset")
    chain3.rules(REPORT.replace("finance", "data"), ingest="{match: ingest, sla: 1h, notify: [data]}")
    chain3.begin()
    chain3.until("03:00")
    chain3.until("08:20")

    assert chain3.sent == ["03:00 data ingest slow", "08:20 data ingest slow"]
    assert "This puts report's 09:00 deadline at risk." in chain3.text(1)


def test_an_upstream_that_the_dag_has_done_without_is_no_forecast(chain3):
    chain3.airflow.add_dag("retired", paused=True)
    chain3.add("report", "trigger", "retired")
    chain3.rules(REPORT)
    chain3.begin()

    assert chain3.sent == []


def test_a_paused_upstream_is_a_forecast(chain3):
    chain3.add("report", "asset")
    chain3.rules(REPORT, ingest=None)
    chain3.scene.begin("01:00")
    chain3.airflow.update_dag("ingest", paused=True)
    chain3.until("01:20")

    assert chain3.sent == ["01:20 finance report will_be_late"]
    assert "waits for ingest, which is paused" in chain3.text(0)


@pytest.mark.parametrize("link", LINKS[:2])
def test_a_healthy_day_is_quiet(chain3, link):
    chain3.add("report", link)
    chain3.rules(REPORT.replace("09:00", "03:45"))
    chain3.begin()
    chain3.at("02:30", chain3.succeed)
    chain3.at("02:31", chain3.release, "report")
    chain3.at("03:31", chain3.succeed, "report")
    chain3.until("23:00", 10 * HOUR)

    assert chain3.scene.messages == []


@pytest.mark.parametrize(("next_run", "sent"), [(3 * HOUR, 1), (DAY, 2)])
def test_a_failure_is_no_risk_if_the_next_run_comes_in_time(chain3, next_run, sent):
    chain3.add("report", "asset")
    chain3.rules(REPORT)
    chain3.begin()
    chain3.airflow.update_dag("ingest", schedule="custom", next_due=chain3.midnight + next_run)
    chain3.at("02:10", chain3.fail)

    assert len(chain3.sent) == sent
    assert ("at risk" in chain3.text(0)) == (sent == 2)


def test_the_forecast_ends_when_a_rerun_is_in_time(chain3):
    chain3.add("report", "asset")
    chain3.rules(REPORT, ingest=None)
    chain3.begin()
    chain3.at("02:10", chain3.fail)
    chain3.at("03:00", chain3.rerun)

    assert chain3.scene.story == ["02:10 will_be_late opened", "03:00 will_be_late ended"]


def test_a_forecast_that_came_true_ends_only_with_the_run(chain3):
    chain3.add("report", "asset")
    chain3.rules(REPORT, ingest=None)
    chain3.begin()
    chain3.at("02:10", chain3.fail)
    chain3.at("08:10", chain3.rerun)
    chain3.at("08:40", chain3.succeed)
    chain3.at("08:41", chain3.release, "report")
    chain3.until("09:01")
    chain3.at("09:41", chain3.succeed, "report")

    assert [m.time for m in chain3.scene.messages if m.event == "ended"] == ["09:41"] * 2
