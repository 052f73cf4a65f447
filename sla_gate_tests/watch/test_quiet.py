"""A busy, healthy Airflow is quiet, and the same detectors still see what is wrong."""

from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from sla_gate_tests.watch.histories import (
    AUTO,
    DAY,
    GRAPH,
    HOUR,
    MINUTE,
    SECOND,
    alerts,
    deadlines,
    end,
    jump,
    on_assets,
    past_run,
    scheduled,
    start,
)

# Queues


def rush(scene, state, *, running=1, waiting=6):
    """DAGs that start together, with one task each, on an executor with too few slots."""
    scene.rules(AUTO)
    scene.poll()
    for n in range(running + waiting):
        scene.airflow.add_run(f"d{n}", "r", "running", run_type="scheduled")
        scene.airflow.set_task(f"d{n}", "r", "load", "running" if n < running else state)
    scene.until(scene.now + MINUTE)


def move_the_queue(scene, minutes):
    """For so long, another DAG's task starts every 8 minutes, after waiting as long."""
    for n in range(minutes // 8):
        scene.airflow.add_run("other", f"r{n}", "running", run_type="backfill")
        scene.airflow.set_task("other", f"r{n}", "load", "queued")
        scene.poll()
        jump(scene, scene.now + 8 * MINUTE - SECOND)
        scene.now += SECOND
        scene.airflow.set_task("other", f"r{n}", "load", "running")


@pytest.mark.parametrize("state", ["scheduled", "queued"])
def test_a_queue_for_the_executor_is_stuck_only_once_it_stands_still(either, state):
    rush(either, state)
    for n in range(1, 6):
        either.at(either.now + 3 * MINUTE, every=3 * MINUTE)
        either.airflow.set_task(f"d{n}", "r", "load", "running")
        either.poll()
    either.until("00:28", every=2 * MINUTE)

    assert either.story == ["00:26 stuck opened"]


@pytest.mark.parametrize("state", ["scheduled", "queued"])
def test_a_task_that_others_overtake_without_waiting_is_stuck(scene, state):
    rush(scene, state, running=0, waiting=1)
    for n in range(12):
        scene.airflow.add_run("other", f"r{n}", "running")
        scene.airflow.set_task("other", f"r{n}", "load", "running")
        scene.until(scene.now + MINUTE)

    assert [(m.kind, m.notice.incident.dag_id) for m in scene.messages] == [("stuck", "d0")]


@pytest.mark.parametrize(("stays_full", "stuck_at"), [(True, "00:44"), (False, "00:12")])
def test_a_task_is_in_line_while_others_of_higher_priority_keep_the_executor_full(
    scene, stays_full, stuck_at
):
    rush(scene, "scheduled", running=3, waiting=2)
    scene.until("00:02")
    scene.airflow.set_task("d0", "r", "load", "success")
    scene.airflow.set_task("d3", "r", "load", "running")
    scene.poll()
    if not stays_full:
        scene.airflow.set_task("d1", "r", "load", "success")
    for before, task_id in pairwise(["load", *"abcdefgh"]):
        scene.until(scene.now + 4 * MINUTE)
        scene.airflow.set_task("d3", "r", before, "success")
        scene.airflow.set_task("d3", "r", task_id, "running")
    scene.until("00:50")

    assert scene.story == [f"{stuck_at} stuck opened"]


@pytest.mark.parametrize("ended", [False, True], ids=["running", "between_two_polls"])
def test_a_cleared_run_has_been_queued_only_since_it_was_cleared(either, ended):
    scheduled(either, "start_within: 10m")
    start(either)
    either.at("05:50", every=10 * MINUTE)
    if ended:
        either.airflow.update_run("etl", "today", "success")
    either.airflow.clear_run("etl", "today")
    either.poll()
    either.until("06:05")

    assert either.story == ["06:00 stuck opened"]
    assert "queued for 10 min" in either.messages[0].text


# Missed runs


@pytest.mark.parametrize(("recreated", "expected"), [(False, ["Wed 08:11 missed critical"]), (True, [])])
def test_a_run_that_a_restored_database_lacks_is_owed_again(either, recreated, expected):
    scheduled(either, AUTO)
    start(either)
    end(either)
    jump(either, "08:00")
    either.airflow.delete_run("etl", "today")
    either.airflow.update_dag("etl", next_due=either.time("05:00"))
    either.until("08:03")
    if recreated:
        start(either, due=either.time("05:00"), following=DAY - 3 * HOUR)
    either.until("08:15")

    assert alerts(either) == expected


# Rhythm


def fed(scene, every, *, days, runs_at=lambda moment: True):
    """The DAG `etl`, which an asset has started until now."""
    scene.rules(AUTO)
    scene.airflow.add_dag("etl")
    scene.airflow.schedule_on("etl", "s3://outside")
    for ago in range(days * DAY // every, 0, -1):
        if runs_at(moment := scene.now - ago * every):
            scene.airflow.add_run(
                "etl", f"r{ago}", "success", run_type="data", started=moment, ended=moment + MINUTE
            )
    while scene.poll().behind:
        pass


@pytest.mark.parametrize("days_on", [0, 2, 3], ids=["wednesday", "friday", "saturday"])
def test_a_five_minute_feed_that_stops_is_stale_within_half_an_hour(scene, days_on):
    scene.now += days_on * DAY + 12 * HOUR
    fed(scene, 5 * MINUTE, days=2)
    jump(scene, "13:00")

    assert scene.story == ["12:20 stale opened"]


def in_office_hours(moment):
    local = moment.astimezone(ZoneInfo("America/Los_Angeles"))
    return local.weekday() < 5 and 8 <= local.hour < 18


@pytest.mark.parametrize(
    ("stops", "stale"),
    [(20 * HOUR, "Wed 20:15"), (DAY + 2 * HOUR, "Thu 16:15"), (3 * DAY + 2 * HOUR, "Mon 16:15")],
)
def test_a_feed_that_keeps_office_hours_is_stale_only_in_them(scene, stops, stale):
    scene.now += stops
    fed(scene, 15 * MINUTE, days=3, runs_at=in_office_hours)
    jump(scene, scene.now + 3 * DAY)

    assert alerts(scene) == [f"{stale} stale warning"]


@pytest.mark.parametrize("broken_at", [None, "03:00", "08:00"])
def test_a_daily_feed_is_stale_hours_after_its_usual_time_despite_a_short_import_error(scene, broken_at):
    on_assets(scene, AUTO, at="07:00")
    if broken_at:
        jump(scene, broken_at)
        scene.airflow.break_dag("etl")
        scene.until(scene.now + MINUTE)
        scene.airflow.mend_dag("etl")
        scene.until(scene.now + MINUTE)
    jump(scene, "13:00")

    assert [(m.kind, m.at.hour) for m in scene.messages] == [("stale", 10)]
    assert "Expected: About Wed 13 Jan 07:0" in scene.messages[0].text


def test_a_pause_over_the_usual_time_excuses_that_run_and_no_more(scene):
    on_assets(scene, AUTO, at="07:00")
    for clock, paused in ("05:00", True), ("20:00", False):
        jump(scene, clock)
        scene.airflow.update_dag("etl", paused=paused)
        scene.until(scene.now + MINUTE)
    jump(scene, scene.now + DAY)

    assert [f"{m.at:%a %H}" for m in scene.alerts if m.kind == "stale"] == ["Thu 10"]


def test_days_that_a_daily_feed_once_skipped_do_not_delay_the_next_alert(scene):
    scene.rules(AUTO)
    for ago in {*range(1, 31)} - {7, 9, 10}:
        past_run(scene, scene.time("07:00") - ago * DAY, run_type="data")
    jump(scene, "23:00")

    assert [(m.kind, m.at.hour <= 13) for m in scene.messages] == [("stale", True)]


# Slow runs


def every_five_minutes(scene, minutes):
    """Runs of `etl` that take so long, with a poll at each start and end."""
    begins = scene.now
    moments = [(begins + 5 * n * MINUTE, n, "running") for n in range(len(minutes))]
    moments += [(begins + (5 * n + took) * MINUTE, n, "success") for n, took in enumerate(minutes)]
    for moment, n, state in sorted(moments):
        jump(scene, moment - SECOND)
        scene.now, run_id = moment, f"{begins:%H%M}_{n}"
        if state == "running":
            start(scene, run_id, following=5 * MINUTE)
        else:
            scene.airflow.set_task("etl", run_id, "load", "success")
            scene.airflow.update_run("etl", run_id, "success")
            scene.poll()


@pytest.mark.parametrize(
    ("minutes", "story"),
    [
        ([4, 1, 4, 4, 1], []),
        ([4, 4, 4, 1], ["05:13 slow opened", "05:16 slow ended"]),
        ([24, 1, 1, 1, 1], []),
        ([28, 1, 1, 1, 1, 1, 1], ["05:25 slow opened", "05:28 slow ended"]),
        ([4] * 6, ["05:13 slow opened"]),
    ],
    ids=["two_in_a_row", "three_in_a_row", "one_over", "far_over", "stays_slow"],
)
def test_a_frequent_dag_is_slow_after_three_slow_runs_or_one_far_over(scene, minutes, story):
    scheduled(scene, AUTO, cron="*/5 * * * *", every=5 * MINUTE, runs=12, took=lambda _: MINUTE)
    every_five_minutes(scene, minutes)

    assert scene.story == story


def test_a_dag_that_has_no_work_at_the_weekend_is_not_slow_on_monday(scene):
    scene.now += 5 * DAY + 8 * HOUR  # Monday
    scene.rules(AUTO)
    scene.airflow.add_dag("etl", graph=GRAPH)
    for ago in range(5 * DAY // (15 * MINUTE), 0, -1):
        moment = scene.now - ago * 15 * MINUTE
        works = moment.weekday() < 5 and 0 <= moment.hour < 7 and moment.date() != scene.now.date()
        past_run(scene, moment, 4 * MINUTE if works else SECOND)
    while scene.poll().behind:
        pass
    every_five_minutes(scene, [4] * 4)

    assert scene.story == []


def test_resolving_a_slow_incident_accepts_the_slower_runs(scene):
    scheduled(scene, AUTO, cron="*/5 * * * *", every=5 * MINUTE, runs=12, took=lambda _: MINUTE)
    every_five_minutes(scene, [4] * 4)
    incidents = scene.incidents
    with scene.store.write() as tx:
        scene.services.incidents.resolve(tx, incidents, "It has more data now.", "ana")
    scene.now += MINUTE
    every_five_minutes(scene, [4] * 3)

    assert scene.story == ["05:13 slow opened", "05:20 slow ended"]


@pytest.mark.parametrize(
    ("rule", "waits", "works", "slow_at"),
    [(AUTO, 40, 25, None), (AUTO, 40, 60, "06:10"), (AUTO, 160, 5, "07:30"), ("sla: 30m", 40, 5, "05:30")],
    ids=["waited", "waited_and_slow", "starved", "fixed_limit"],
)
def test_a_learnt_limit_does_not_count_the_wait_in_a_moving_queue(scene, rule, waits, works, slow_at):
    scheduled(scene, rule, runs=12)
    airflow = scene.airflow
    start(scene)
    airflow.set_task("etl", "today", "load", "scheduled")
    move_the_queue(scene, waits)
    airflow.set_task("etl", "today", "load", "running")
    end(scene, after=works * MINUTE, wait=None)

    assert [(m.kind, m.time) for m in scene.alerts] == ([("slow", slow_at)] if slow_at else [])


# Empty runs


@pytest.mark.parametrize("check", ["success", "skipped"], ids=["short_circuit", "skips_all"])
@pytest.mark.parametrize(("at", "kinds"), [("18:00", []), ("17:00", ["empty"])])
@pytest.mark.parametrize("days_on", [2, 3], ids=["friday", "first saturday"])
def test_a_dag_may_skip_what_it_skips_at_that_time_every_day(scene, check, at, kinds, days_on):
    scene.rules(AUTO)
    scene.now = due = scene.time(at) + days_on * DAY
    scene.airflow.add_dag("etl", graph=GRAPH)
    for ago in range(2 * DAY // (5 * MINUTE), 0, -1):
        moment = due - ago * 5 * MINUTE
        states = {} if 7 <= moment.hour < 18 else {"wait": check, "load": "skipped"}
        past_run(scene, moment, MINUTE, **states)
    while scene.poll().behind:
        pass
    for n in range(2):
        start(scene, f"r{n}", following=None)
        end(scene, f"r{n}", after=5 * MINUTE / 2, wait=check, load="skipped")

    assert [m.kind for m in scene.alerts] == kinds


@pytest.mark.parametrize("dags", [3, 12])
def test_empty_runs_of_usual_length_are_found_however_many_end_together(scene, dags):
    scene.rules(AUTO)
    ids = [f"d{n}" for n in range(dags)]
    for dag_id in (*ids, "works"):
        for ago in range(3, 0, -1):
            past_run(scene, scene.now - ago * DAY, dag_id=dag_id)
        scene.airflow.add_run(dag_id, "today", "running", run_type="scheduled")
    scene.poll()
    scene.at("00:20", every=10 * MINUTE)
    for dag_id in (*ids, "works"):
        scene.airflow.set_task(dag_id, "today", "wait", "success" if dag_id == "works" else "skipped")
        scene.airflow.set_task(dag_id, "today", "load", "success" if dag_id == "works" else "skipped")
        scene.airflow.update_run(dag_id, "today", "success")
    scene.until("00:22")

    assert {(m.notice.incident.dag_id, m.kind) for m in scene.messages} == {(one, "empty") for one in ids}


# Deadlines


@pytest.mark.parametrize("deadline", ["'04:00'", "{at: '04:00', window: 6h}"])
def test_a_daily_run_that_a_deploy_moves_past_its_deadline_misses_it_on_the_first_morning(either, deadline):
    scheduled(either, f"deadline: {deadline}", at="03:00", cron="0 3 * * *")
    start(either)
    end(either)
    jump(either, "15:00")
    either.airflow.update_dag("etl", schedule="0 5 * * *", next_due=either.time("05:00") + DAY)
    jump(either, either.time("05:00") + DAY - SECOND)
    either.now += SECOND
    start(either, "moved")
    end(either, "moved")

    assert [f"{m.time} {m.event}" for m in either.messages if m.kind == "late"] == [
        "04:00 opened",
        "05:20 ended",
    ]
    assert "due only Thu 14 Jan 05:00" in either.alerts[-1].text


def test_a_weekday_dag_owes_no_daily_deadline_at_the_weekend(scene):
    scene.now += 2 * DAY
    scheduled(scene, "deadline: '04:00'", at="03:00", cron="0 3 * * 1-5")
    start(scene, following=3 * DAY)
    end(scene)
    jump(scene, scene.time("02:00") + 3 * DAY)

    assert scene.story == []


@pytest.mark.parametrize("seen", ["deployed_while_watching", "deployed_before_the_watch", "rule_came_first"])
def test_a_dag_that_was_deployed_today_owes_no_earlier_deadline(either, seen):
    named = "dags: [{match: etl, deadline: '07:00', severity: {dag_unavailable: off}}]"
    either.rules(named if seen == "rule_came_first" else AUTO)
    either.now = either.time("10:00")
    if seen != "deployed_before_the_watch":
        either.poll()
    either.now += MINUTE
    either.airflow.add_dag("etl", graph=GRAPH, schedule="0 5 * * *", next_due=either.time("05:00") + DAY)
    fields = {"due": either.time("05:00"), "queued": either.now}
    either.airflow.add_run("etl", "first", "running", run_type="scheduled", **fields)
    either.now += MINUTE
    either.rules(named)
    end(either, "first")

    assert (either.story, deadlines(either)) == ([], [])


# One cause, few pages


def test_a_run_that_holds_the_only_slot_causes_no_missed_run_while_it_makes_progress(scene):
    scheduled(scene, "start_within: 10m", cron="0 * * * *", every=HOUR, max_active_runs=1)
    start(scene, following=HOUR)
    scene.airflow.set_task("etl", "today", "wait", "running")
    jump(scene, "05:55")
    scene.airflow.set_task("etl", "today", "wait", "success")
    scene.airflow.set_task("etl", "today", "load", "running")
    scene.poll()
    jump(scene, "07:00")

    assert alerts(scene) == ["Wed 06:55 missed critical"]


@pytest.mark.parametrize(("moves_for", "missed_at"), [(80, "06:30"), (160, "07:00")])
def test_a_run_that_holds_the_only_slot_causes_no_missed_run_while_it_is_in_a_moving_queue(
    scene, moves_for, missed_at
):
    scheduled(scene, "start_within: 10m", cron="0 * * * *", every=HOUR, max_active_runs=1)
    start(scene, following=HOUR)
    scene.airflow.set_task("etl", "today", "load", "scheduled")
    move_the_queue(scene, moves_for)
    scene.until("07:45")

    assert [m.time for m in scene.alerts if m.kind == "missed"] == [missed_at]


def test_a_run_for_which_others_are_missed_is_not_also_sent_as_slow(scene):
    scheduled(scene, "sla: 2h", cron="0 * * * *", every=HOUR, max_active_runs=1)
    start(scene, following=HOUR)
    jump(scene, "07:30")

    assert alerts(scene) == ["Wed 06:10 missed critical"]


def test_a_stuck_run_is_not_also_sent_as_slow(scene):
    scheduled(scene, "sla: 30m")
    start(scene)
    scene.airflow.set_task("etl", "today", "load", "queued")
    scene.poll()
    jump(scene, "05:40")

    assert alerts(scene) == ["Wed 05:10 stuck warning"]


def test_empty_runs_explain_a_stale_consumer_while_the_next_one_is_under_way(scene):
    fed_by_etl(scene, HOUR, 20 * MINUTE)
    for run_id in "five", "six":
        start(scene, run_id, following=HOUR)
        end(scene, run_id, wait="skipped", load="skipped")
        jump(scene, scene.now + 40 * MINUTE)

    assert [m.kind for m in scene.alerts] == ["empty"]
    assert [incident.kind for incident in scene.incidents if incident.inhibited] == ["stale"]


@pytest.mark.parametrize(("past_runs", "stuck_at"), [(10, "05:45"), (0, "05:10")])
def test_a_wait_for_a_full_pool_is_stuck_only_once_the_holder_takes_longer_than_usual(
    scene, past_runs, stuck_at
):
    scene.airflow.add_dag("train")
    for ago in range(past_runs, 0, -1):
        past_run(scene, scene.now - ago * DAY, 30 * MINUTE, dag_id="train")
    scheduled(scene, "start_within: 10m")
    scene.airflow.set_pool("gpu", 1, full=True)
    scene.airflow.add_run("train", "today", "running")
    scene.airflow.set_task("train", "today", "load", "running", pool="gpu")
    start(scene)
    scene.airflow.set_task("etl", "today", "load", "scheduled", pool="gpu")
    scene.poll()
    scene.until("05:50", every=5 * MINUTE)

    assert scene.story == [f"{stuck_at} stuck opened"]


def test_a_wait_for_a_pool_does_not_count_against_a_learnt_limit(scene):
    scheduled(scene, "sla: auto, start_within: 2h", runs=10)
    start(scene)
    scene.airflow.set_task("etl", "today", "load", "scheduled", pool="gpu")
    scene.until("05:25", every=5 * MINUTE)
    scene.airflow.set_task("etl", "today", "load", "running", pool="gpu")
    scene.poll()
    jump(scene, "06:00")

    assert alerts(scene) == ["Wed 05:55 slow warning"]


def fed_by_etl(scene, every, took):
    runs = DAY // every + 6
    scheduled(scene, AUTO, cron="0 * * * *", every=every, runs=runs, took=lambda _: took)
    scene.airflow.add_asset("s3://orders", ("etl", "load"))
    scene.airflow.add_dag("mart")
    scene.airflow.schedule_on("mart", "s3://orders")
    for ago in range(runs, 0, -1):
        past_run(scene, scene.now - ago * every + took, MINUTE, dag_id="mart", run_type="data")


def test_a_consumer_is_not_stale_while_its_producer_is_within_its_limit(scene):
    fed_by_etl(scene, 5 * MINUTE, MINUTE)
    start(scene, following=DAY)
    jump(scene, "05:30")

    assert [(m.kind, m.notice.incident.dag_id) for m in scene.alerts] == [("slow", "etl")]
    assert [incident.kind for incident in scene.incidents if incident.inhibited] == ["stale"]


def test_a_consumer_that_its_working_producer_no_longer_starts_is_stale(scene):
    fed_by_etl(scene, 5 * MINUTE, 4 * MINUTE)
    for number in range(5):
        start(scene, f"run_{number}", following=5 * MINUTE)
        end(scene, f"run_{number}", after=4 * MINUTE)
        scene.now += MINUTE

    assert [(m.kind, m.notice.incident.dag_id) for m in scene.alerts] == [("stale", "mart")]


def test_a_frequent_dag_that_hangs_is_slow_at_a_limit_that_a_nightly_rush_has_raised(scene):
    scheduled(
        scene,
        AUTO,
        cron="*/5 * * * *",
        every=5 * MINUTE,
        runs=20,
        took=lambda n: (40 if n > 17 else 1) * MINUTE,
    )
    start(scene, following=DAY)
    jump(scene, "06:30")

    assert alerts(scene) == ["Wed 06:00 slow warning"]


@pytest.mark.parametrize(("feed_is_watched", "sent"), [(True, ("feed", "12:30")), (False, ("etl", "12:21"))])
def test_a_dag_behind_a_stopped_feed_gives_the_feed_time_to_be_stale_first(scene, feed_is_watched, sent):
    scene.rules(AUTO if feed_is_watched else "dags: [{match: etl, sla: auto}]")
    airflow, scene.now = scene.airflow, scene.now + 12 * HOUR
    for dag_id, asset in ("feed", "s3://outside"), ("etl", "s3://fed"):
        airflow.add_dag(dag_id, graph=GRAPH)
        airflow.schedule_on(dag_id, asset)
    airflow.add_asset("s3://fed", ("feed", "load"))
    for ago in range(2 * DAY // (5 * MINUTE), 0, -1):
        begins = scene.now - ago * 5 * MINUTE
        if ago not in (*range(20, 24), *range(30, 34)):  # these gaps give the feed a later limit
            past_run(scene, begins, 10 * SECOND, dag_id="feed", run_type="data")
        past_run(scene, begins + 20 * SECOND, 10 * SECOND, run_type="data")
    while scene.poll().behind:
        pass
    scene.until("12:40")

    assert [(m.notice.incident.dag_id, m.time) for m in scene.alerts] == [sent]
