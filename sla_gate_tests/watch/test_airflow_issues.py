"""Faults that Airflow's users have reported in public, each with its source. DAGs and times are made up."""

from datetime import datetime, timedelta, timezone

from sla_gate.model import Event, TaskNode

HOUR = timedelta(hours=1)


def test_a_slow_task_in_a_manual_run_is_timed_from_its_own_start(either):  # apache/airflow#9233
    either.rules("dags: [{match: ledger_rebuild, tasks: {reindex: {sla: 20m}}}]")
    airflow = either.airflow
    airflow.add_dag("ledger_rebuild")
    either.begin("08:58")
    either.at("09:00")
    airflow.add_run("ledger_rebuild", "by_hand", "running")
    airflow.set_task("ledger_rebuild", "by_hand", "reindex", None)
    either.at("09:40")
    airflow.set_task("ledger_rebuild", "by_hand", "reindex", "running")
    either.until("10:20", every=timedelta(minutes=2), restarting=True)

    assert either.story == ["10:00 slow opened"]
    for words in ("ledger_rebuild", "by_hand", "reindex", "SLA of 20 min", "after 20 min"):
        assert words in either.alerts[0].text


def test_a_data_triggered_dag_goes_stale_until_a_newer_success(either):  # apache/airflow#38099
    either.rules("dags: [{match: stock_rollup, fresh_within: 6h}]")
    either.now = either.time("02:10")
    either.airflow.add_run("stock_rollup", "old", "success", run_type="data")
    either.begin("08:00")
    either.at("08:30")
    either.airflow.add_run("stock_rollup", "new", "running", run_type="data")
    either.at("08:40")
    either.airflow.update_run("stock_rollup", "new", "success")
    either.until("08:45")

    assert either.story == ["08:10 stale opened", "08:41 stale ended"]
    assert "02:10" in either.alerts[0].text


def test_a_task_that_never_starts_misses_its_local_deadline(either):  # apache/airflow#18031
    either.rules("""
        dags:
          - match: morning_prices
            tasks: {send_prices: {deadline: {at: "07:00", timezone: America/Toronto}}}
    """)
    airflow = either.airflow
    airflow.add_dag("morning_prices", graph={"wait": TaskNode(("send_prices",)), "send_prices": TaskNode()})
    airflow.add_run("morning_prices", "yesterday", "success", ended=either.now - 20 * HOUR)
    either.now = either.time("06:00")
    airflow.add_run("morning_prices", "today", "running", run_type="scheduled")
    airflow.set_task("morning_prices", "today", "wait", "running")
    airflow.set_task("morning_prices", "today", "send_prices", None)
    either.poll()
    either.messages.clear()
    either.until("13:00", every=timedelta(minutes=10))

    assert either.story == ["12:00 late opened"]
    message = either.alerts[0]
    assert "07:00 America/Toronto" in message.text
    assert "send_prices (not started)" in message.text
    assert message.notice.incident.blocking_task_ids == ("wait",)


def test_late_instances_of_a_mapped_task_make_one_message(either):  # apache/airflow#72519, #35275
    airflow = either.airflow
    airflow.add_run("region_sales", "yesterday", "success", ended=either.now - 23 * HOUR)
    either.rules("""
        dags:
          - match: region_sales
            deadline: "06:00"
            tasks: {fetch_region: {deadline: "02:30"}}
    """)
    either.now = either.time("01:00")
    airflow.add_run("region_sales", "today", "running", run_type="scheduled")
    for index in range(40):
        state = "running" if index in (7, 18, 31) else "success"
        airflow.set_task("region_sales", "today", "fetch_region", state, index)
    either.poll()
    either.at("03:00", every=timedelta(minutes=5))
    for index in (7, 18, 31):
        airflow.set_task("region_sales", "today", "fetch_region", "success", index)
    either.at("05:20", every=timedelta(minutes=5))
    airflow.update_run("region_sales", "today", "success")
    either.until("06:30", every=timedelta(minutes=5))

    assert either.story == ["02:30 late opened", "03:05 late ended"]
    assert "3 of 40" in either.alerts[0].text
    assert all(f"fetch_region[{index}]" in either.alerts[0].text for index in (7, 18, 31))


def test_a_failed_run_is_not_called_late_hours_afterwards(either):  # apache/airflow#60927
    either.rules("dags: [{match: invoice_sync, finish_within: 2h}]")
    either.airflow.add_run("invoice_sync", "nightly", "running", started=either.time("01:00"))
    either.begin("01:00")
    either.at("01:08")
    either.airflow.set_task("invoice_sync", "nightly", "push", "failed")
    either.airflow.update_run("invoice_sync", "nightly", "failed")
    either.poll()
    either.until("04:00", every=timedelta(minutes=10))

    assert either.story == ["01:08 failed opened"]
    assert either.alerts[0].notice.incident.task_ids == ("push",)
    assert [row.result for row in either.rows("attempts")] == ["missed"]


def test_a_green_run_that_hides_a_failed_task_is_reported_once(either):  # apache/airflow#15468
    airflow = either.airflow
    graph = {"crunch": TaskNode(("release_cluster",)), "release_cluster": TaskNode((), "all_done")}
    airflow.add_dag("cluster_report", graph=graph)
    either.begin("04:00")
    airflow.add_run("cluster_report", "run", "running")
    airflow.set_task("cluster_report", "run", "flaky", "up_for_retry")
    either.at("04:14")
    airflow.set_task("cluster_report", "run", "flaky", "success")
    airflow.set_task("cluster_report", "run", "crunch", "failed")
    either.poll()
    either.at("04:15")
    airflow.update_run("cluster_report", "run", "success")
    either.poll()
    either.until("04:30")

    assert either.story == ["04:15 failed opened"]
    assert "shows success in Airflow, but task crunch failed" in either.alerts[0].text
    assert either.alerts[0].severity == "warning"


def test_queued_runs_are_stuck_but_a_moving_queue_is_not(either):  # apache/airflow#18051
    either.rules("dags: [{match: '*', start_within: 15m}]")
    airflow, ten = either.airflow, either.time("10:00")
    for dag_id in ("orders_hourly", "clicks_hourly"):
        airflow.add_dag(dag_id, schedule="0 * * * *", next_due=ten)
    either.begin("09:58")
    either.at("10:00")
    for dag_id in ("orders_hourly", "clicks_hourly"):
        airflow.add_run(dag_id, "ten", run_type="scheduled")
        airflow.update_dag(dag_id, next_due=ten + HOUR)
    for index in range(10):
        airflow.add_run(
            "archive_catchup",
            f"old{index}",
            run_type="scheduled",
            due=ten - (20 - index) * 24 * HOUR,
            queued=ten,
        )
    either.poll()
    for index in range(8):
        airflow.update_run("archive_catchup", f"old{index}", "success")
        either.until(either.now + timedelta(minutes=5))

    assert either.story == ["10:15 stuck opened"] * 2
    assert {m.notice.incident.dag_id for m in either.alerts} == {"orders_hourly", "clicks_hourly"}
    assert "queued for 15 min" in either.alerts[0].text


def test_a_pause_that_freezes_a_run_does_not_silence_it(either):  # apache/airflow#71381
    either.rules("dags: [{match: partner_export, start_within: 30m, severity: {dag_unavailable: off}}]")
    airflow = either.airflow
    airflow.add_run("partner_export", "run", "running", started=either.time("14:00"))
    either.begin("14:00")
    either.at("14:05")
    airflow.update_dag("partner_export", paused=True)
    either.at("14:06")
    airflow.set_task("partner_export", "run", "upload", "scheduled")
    either.poll()
    either.until("15:00")

    assert either.story == ["14:36 stuck opened"]
    assert "Why: The DAG is paused." in either.alerts[0].text
    assert {method for method, path in airflow.requests if path != "/auth/token"} == {"GET"}


def watch_fleet_metrics(scene):
    scene.rules("""
        airflow: {grace: 5m}
        dags: [{match: fleet_metrics, schedule: {cron: "*/10 * * * *"}}, {match: other}]
    """)
    scene.airflow.add_dag("other")
    scene.airflow.add_run("fleet_metrics", "last", "success", ended=scene.time("10:50"))
    scene.begin("10:55")
    scene.at("11:00")
    scene.airflow.remove_dag("fleet_metrics")
    scene.poll()


def test_a_dag_that_vanishes_is_reported_once_and_others_are_still_evaluated(either):  # apache/airflow#58717
    watch_fleet_metrics(either)
    either.at("11:40")
    either.fail("other", "run")
    either.until("12:00")

    assert either.story == ["11:05 dag_unavailable opened", "11:41 failed opened"]
    assert "missing from Airflow" in either.alerts[0].text


def test_a_dag_that_is_back_within_the_grace_sends_nothing(either):
    watch_fleet_metrics(either)
    either.at("11:03")
    either.airflow.update_dag("fleet_metrics", active=True)
    either.until("11:09")

    assert either.story == []


def test_an_import_error_is_reported_once_with_its_file_and_error(either):  # apache/airflow#27089
    either.airflow.add_dag("tax_rates")
    either.begin("16:15")
    either.at("16:20")
    either.airflow.break_dag("tax_rates", "ModuleNotFoundError: No module named 'vat'")
    either.poll()
    either.at("16:50")
    either.airflow.mend_dag("tax_rates")
    either.until("16:55")

    assert either.story == ["16:22 dag_unavailable opened", "16:51 dag_unavailable ended"]
    assert "tax_rates.py" in either.alerts[0].text
    assert "No module named 'vat'" in either.alerts[0].text


def watch_shop_footfall(scene):
    scene.now = datetime(2026, 10, 24, 16, 31, tzinfo=timezone.utc)
    scene.rules("dags: [{match: shop_footfall, schedule: {cron: '30 6-18 * * *', timezone: Europe/Madrid}}]")
    scene.airflow.add_dag("shop_footfall", schedule="30 6-18 * * *", next_due=scene.now + 12 * HOUR)
    scene.airflow.add_run("shop_footfall", "last", "success", run_type="scheduled", due=scene.time("16:30"))
    scene.poll()
    scene.now += 11 * HOUR
    scene.begin("04:00")


def test_a_run_missed_when_the_clocks_change_is_reported_at_the_local_time(either):  # apache/airflow#35558
    watch_shop_footfall(either)
    either.until("09:00", every=timedelta(minutes=5))

    assert either.story == ["05:40 missed opened"]


def test_runs_that_follow_the_clock_change_send_nothing(either):
    watch_shop_footfall(either)
    for clock in ("05:30", "06:30", "07:30"):
        either.at(clock, every=timedelta(minutes=5))
        either.airflow.add_run("shop_footfall", clock, "success", run_type="scheduled")
    either.until("08:00", every=timedelta(minutes=5))

    assert either.story == []


def test_a_dead_scheduler_is_one_incident_however_many_runs_it_misses(either):  # apache/airflow#22895
    either.rules("{airflow: {grace: 3m}, dags: [{match: '*'}]}")
    for index in range(12):
        either.airflow.add_dag(f"dag{index}", schedule="15 * * * *", next_due=either.time("03:15"))
    either.begin("02:55")
    either.at("03:01")
    either.airflow.set_health("scheduler", False, either.time("03:00"))
    either.poll()
    either.until("04:00")

    assert either.story == ["03:03 airflow_down opened"]
    assert "scheduler is down: its last heartbeat was Wed 13 Jan 03:00" in either.alerts[0].text


def test_one_bad_health_reading_sends_nothing(either):
    either.begin("03:00")
    either.airflow.set_health("scheduler", False, either.now)
    either.until("03:01")
    either.airflow.set_health("scheduler", True)
    either.until("03:10")

    assert either.story == []


def test_six_thousand_late_runs_are_one_message_across_a_restart(scene):  # apache/airflow#21072
    scene.rules("dags: [{match: '*'}, {match: meter_readings, finish_within: 30m}]")
    airflow, step = scene.airflow, timedelta(minutes=5)
    airflow.add_dag("meter_readings", schedule="*/5 * * * *")
    airflow.add_dag("other")
    scene.begin("09:00")
    for index in range(6000):
        airflow.add_run(
            "meter_readings",
            f"r{index}",
            run_type="scheduled",
            due=scene.now - (6010 - index) * step,
            queued=scene.now,
        )
    scene.until("09:01")
    for half in (range(3000), range(3000, 6000)):
        for index in half:
            airflow.update_run("meter_readings", f"r{index}", "success")
        scene.until(scene.now + timedelta(minutes=1), restarting=True)
    scene.fail("other", "run")
    scene.until("09:05")

    assert [f"{m.time} {m.kind}" for m in scene.alerts] == ["09:01 late", "09:04 failed"]
    incident = scene.alerts[0].notice.incident
    assert (incident.count, incident.last_due - incident.first_due) == (6000, 5999 * step)


def test_a_failed_task_is_found_on_pages_that_overlap(either):  # apache/airflow#41283
    airflow = either.airflow
    airflow.unstable_paging = True
    airflow.add_dag("tile_render")
    either.begin("05:00")
    airflow.add_run("tile_render", "run", "running")
    for index in range(260):
        airflow.set_task("tile_render", "run", "render", "failed" if index == 100 else "success", index)
    airflow.update_run("tile_render", "run", "success")
    either.until("05:05")

    assert either.story == ["05:01 failed opened"]
    assert "render[100]" in either.alerts[0].text


def test_a_token_is_renewed_without_an_alert(either):  # dagster-io/dagster#31505
    either.airflow.add_dag("etl")
    either.begin("05:00")
    either.airflow.expire_tokens()
    either.fail("etl", "run")
    either.until("05:05")

    assert either.story == ["05:01 failed opened"]


def test_a_wrong_password_is_reported_as_such_and_ends_nothing(either):
    either.airflow.add_dag("etl")
    either.begin("05:00")
    either.fail("etl", "run")
    either.until("05:01")
    either.sign_in_with(password="not-the-password")
    either.airflow.add_run("etl", "later", "success")
    either.until("05:30")

    assert either.story == ["05:01 failed opened", "05:02 airflow_down opened"]
    assert "cannot sign in" in either.messages[1].text
    assert "not-the-password" not in repr(either.messages)

    either.sign_in_with()
    either.until("05:31")
    assert [m.event for m in either.messages[2:]] == [Event.ENDED] * 2
