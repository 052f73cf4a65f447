import os
from collections import defaultdict
from functools import partial
from random import Random

import pytest

from sla_gate.history import replay as replaying
from sla_gate.history.feed import no_progress
from sla_gate.history.importer import import_history
from sla_gate.history.replay import mailings, replay
from sla_gate.history.sync import refresh_mirror
from sla_gate.model import Kind
from sla_gate.store import outbox
from sla_gate.store.mirror import tables
from sla_gate.store.report_queries import Period
from sla_gate_tests.report.histories import DAY, HOUR, MINUTE, past_run, runs_that_skip
from sla_gate_tests.scene import Scene
from sla_gate_tests.store.busy_night import REFUSED, fail, succeed

SEEDS = int(os.environ.get("SLA_GATE_TEST_SEEDS", "2"))
STEP = 5 * MINUTE
RULES = """
airflow: {grace: 5m}
channels: {team: {type: log}, pager: {type: log, min_severity: critical}}
maintenance: [{at: "03:00", for: 30m}]
dags:
  - {match: "*", remind_every: 1h, severity: {will_be_late: "off"}}
  - {match: timed, sla: 20m, fresh_within: 90m, after_failures: 2}
  - {match: due, sla: 15m, finish_within: 25m}
  - {match: clocked, deadline: {cron: "45 * * * *"}, tasks: {load: {sla: 20m}}}
"""


def replayed(scene, since):
    settings = scene.services.settings
    refresh_mirror(scene.services.airflow, scene.store, settings.keep_history, no_progress)
    with scene.store.read() as tx:
        return replay(tx, scene.services.airflow, settings, Period(since, scene.now + MINUTE))


def live_through_random_runs(scene, random, hours):
    """Half-hourly runs that overlap, fail and overrun. Every change is at the time of a poll."""
    airflow, script = scene.airflow, defaultdict(list)
    for dag_id in ("timed", "due", "clocked"):
        graph = {"load": ("publish",), "publish": ()}
        airflow.add_dag(dag_id, schedule="*/30 * * * *", next_due=scene.now, graph=graph)
        past_run(scene, dag_id, scene.now - 30 * MINUTE)
        for due in (scene.now + index * 30 * MINUTE for index in range(2 * hours + 1)):
            run, steps = (dag_id, f"{due:%H%M}"), random.choice([1, 2, 2, 3, 4, 5, 7, 11])
            task, state = random.choice([("success",) * 2] * 4 + [("failed",) * 2, ("failed", "success")])
            script[due] += [
                partial(airflow.add_run, *run, "running", run_type="scheduled"),
                partial(airflow.set_task, *run, "load", "running"),
                partial(airflow.update_dag, dag_id, next_due=due + 30 * MINUTE),
            ]
            script[due + random.randint(1, steps) * STEP].append(
                partial(airflow.set_task, *run, "load", task)
            )
            script[due + steps * STEP].append(partial(airflow.update_run, *run, state))
    for moment in [scene.now + index * STEP for index in range(12 * hours)]:
        scene.now = moment
        for action in script[moment]:
            action()
        scene.poll()
        scene.until(moment + MINUTE)  # when the watch checks its findings again


def story(messages):
    return sorted(
        (
            f"{m.at:%H:%M}",
            m.channel,
            i.dag_id,
            i.kind,
            m.notice.event,
            i.severity,
            i.run_id or "",
            i.count,
        )
        for m in messages
        for i in [m.notice.incident]
    )


def record(scene):
    attempts = [(row.dag_id, row.run_id, row.clean, row.result, row.cause) for row in scene.rows("attempts")]
    deadlines = [
        (row.deadline, row.dag_id, row.run_id, row.result, row.cause) for row in scene.rows("deadlines")
    ]
    return set(attempts), set(deadlines)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_replay_and_import_agree_with_the_live_watch(tmp_path, seed):
    with Scene(tmp_path, major=2 + seed % 2) as scene:
        scene.rules(RULES)
        began = scene.now
        live_through_random_runs(scene, Random(seed), hours=3)
        assert len(scene.messages) > 10
        assert story(replayed(scene, began)) == story(scene.messages)

        watched, before = record(scene), f"run_{began - 30 * MINUTE:%m%d_%H%M%S}"
        with scene.store.write() as tx:
            for table in (tables.attempts, tables.deadlines, tables.tasks, tables.bookmarks):
                tx.delete(table)
        import_history(scene.services)
        attempts, deadlines = record(scene)
        assert {row for row in attempts if row[1] != before} == {
            row for row in watched[0] if row[1] != before
        }
        assert deadlines == {row for row in watched[1] if row[0] > began - 30 * MINUTE}


def test_a_replay_sends_and_records_nothing(scene):
    past_run(scene, "orders", scene.now - HOUR, state="failed")
    assert len(replayed(scene, scene.now - DAY)) == 1
    assert [scene.rows(table) for table in ("incidents", "deadlines")] == [[]] * 2
    assert [row.clean for row in scene.rows("attempts")] == [None]
    with scene.store.read() as tx:
        assert not outbox.waiting_since(tx)


def test_a_storm_is_one_digest_for_people_and_single_pages_for_a_pager(scene):
    scene.rules("""
        channels:
          team: {type: slack, webhook_url: "https://slack.test/hook"}
          pager: {type: pagerduty, routing_key: key}
    """)
    for index in range(12):
        past_run(scene, f"dag_{index}", scene.now - HOUR, state="failed")
    sent = mailings(replayed(scene, scene.now - DAY), scene.services.settings)
    assert [len(mailing.notices) for mailing in sent["team"]] == [12]
    assert [len(mailing.notices) for mailing in sent["pager"]] == [1] * 12


def test_a_dag_that_left_airflow_long_ago_raises_nothing(scene):
    scene.rules("dags: [{match: '*', deadline: '01:00'}]")
    past_run(scene, "orders", scene.now - 9 * DAY, state="failed")
    scene.airflow.remove_dag("orders")
    assert replayed(scene, scene.now - 3 * DAY) == []


@pytest.mark.parametrize(("minutes", "warned"), [(100, True), (20, False)])
def test_a_replay_includes_the_forecast(either, minutes, warned):
    either.rules("dags: [{match: '*', deadline: '01:30'}]")
    graph = {"load": ("publish",), "publish": ()}
    either.airflow.add_dag("orders", schedule="0 0 * * *", next_due=either.now, graph=graph)
    for ago in range(13, 0, -1):
        due, load = either.now - ago * DAY, minutes if ago == 1 else 20 + ago % 3
        run_id = past_run(either, "orders", due, load + 30)
        now, either.now = either.now, due + (load + 30) * MINUTE
        either.airflow.set_task("orders", run_id, "load", "success", started=due, ended=due + load * MINUTE)
        either.airflow.set_task("orders", run_id, "publish", "success", started=due + load * MINUTE)
        either.now = now
    sent = replayed(either, either.now - 2 * DAY)
    early = [one.at for one in sent if one.notice.incident.kind is Kind.WILL_BE_LATE][:1]
    assert [at <= either.now - DAY + 65 * MINUTE for at in early] == [True] * warned


@pytest.mark.parametrize(
    "limits", ["sla: auto", "sla: 17m, deadline: '09:15', finish_within: 6h, fresh_within: 70m"]
)
@pytest.mark.parametrize("seed", range(max(SEEDS // 2, 1)))
def test_passing_over_routine_runs_changes_no_message(scene, monkeypatch, seed, limits):
    scene.rules(f"dags: [{{match: '*', {limits}}}]")
    scene.airflow.add_dag("orders", schedule="0 * * * *", next_due=scene.now)
    random = Random(seed)
    for ago in range(160, 0, -1):
        minutes = 10 * random.lognormvariate(0, 0.2) * random.choice([1] * 60 + [0.2, 2, 8])
        state, wait = random.choice([("success", 0)] * 60 + [("failed", 0), ("success", 25), (None, 0)])
        due = scene.now - ago * HOUR
        if state:
            past_run(scene, "orders", due, minutes, state, wait=wait)
    found, routine_until = [], replaying.routine_until
    monkeypatch.setattr(
        replaying, "routine_until", lambda *args: found.append(routine_until(*args)) or found[-1]
    )
    quick = replayed(scene, scene.now - 7 * DAY)
    monkeypatch.setattr(replaying, "routine_until", lambda *_: None)
    assert any(found)
    assert quick == replayed(scene, scene.now - 7 * DAY) != []


@pytest.mark.parametrize("was_watched", [True, False], ids=["stored diagnoses", "logs"])
def test_a_replay_groups_a_shared_error_and_sends_a_new_error_as_the_watch_does(tmp_path, was_watched):
    def told(messages):
        return [(f"{m.at:%H:%M}", m.notice.event, m.notice.page, m.notice.incident.summary) for m in messages]

    with Scene(tmp_path, major=2) as scene:
        for dag_id in "abc":
            scene.airflow.add_dag(dag_id)
        began = scene.begin("00:10").at
        for dag_id, error in [*((name, REFUSED) for name in "abc"), ("a", "KeyError: 'region'")]:
            scene.now += STEP
            fail(scene, dag_id, f"{scene.now:%H%M}", error)
            scene.poll()
        scene.until("00:40", STEP)
        for dag_id in "abc":
            succeed(scene, dag_id, "good")
        scene.poll()
        live = told(scene.messages)
        if not was_watched:
            scene.environ["SLA_GATE_DATABASE_URL"] = f"sqlite:///{tmp_path}/new.db"
            scene.restart()

        assert sorted(told(replayed(scene, began))) == sorted(live)
    assert [(time, event, page, text[:13]) for time, event, page, text in live if event != "ended"] == [
        ("00:15", "opened", 0, "a failed in t"),
        ("00:20", "opened", 0, "2 DAGs failed"),
        ("00:30", "updated", 1, "a failed in t"),
        ("00:35", "updated", 0, "3 DAGs failed"),
    ]


def test_a_replay_sees_the_repair_of_a_run_behind_a_hundred_other_failures(scene):
    began, day = scene.now, scene.now - 9 * DAY
    scene.sleep(60)
    scene.fail("etl", "first", run_type="backfill", due=day)
    for index in range(101):
        scene.sleep(60)
        scene.fail("etl", f"run_{index}", run_type="scheduled")
    scene.sleep(60)
    scene.airflow.add_run("etl", "again", "success", run_type="backfill", due=day)

    endings = [one.notice.incident for one in replayed(scene, began) if one.notice.event == "ended"]
    assert [one.run_id for one in endings] == ["first"]


def test_a_replay_finds_an_empty_run_among_routine_ones(scene):
    runs_that_skip(scene, [()] * 70 + [("wait", "load")] + [()] * 70)

    sent = replayed(scene, scene.now - 6 * DAY)

    assert [str(one.notice.incident.kind) for one in sent] == ["empty", "empty"]
