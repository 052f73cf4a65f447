"""What the client may rely on. The same tests run on the fake and on real Airflow, to keep the two alike."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from functools import partial
from uuid import uuid4

import httpx
import pytest

from sla_gate.airflow import Airflow, DateTaken, LoginRefused, Refused, Unreachable, clear
from sla_gate.clock import utc_now
from sla_gate.demo.airflow_install import TESTED
from sla_gate.model import Component, Pool, RunState, RunType, TaskNode
from sla_gate_tests.airflow.servers import SCHEDULES, FakeServer, RealServer
from sla_gate_tests.waiting import eventually

MINUTE = timedelta(minutes=1)


def start(airflow, dag_id, **conf):
    return airflow.start_run(dag_id, f"contract__{uuid4().hex}+00:00", conf=conf, note="A test").run


def ids(listing):
    return [run.run_id for run in listing.items]


@pytest.fixture(scope="class")
def airflow(server):
    with Airflow(server.settings()) as airflow:
        yield airflow


@pytest.fixture(scope="class")
def failed(airflow):
    run = start(airflow, "always_fails")
    eventually(lambda: airflow.run(run.dag_id, run.run_id).finished)
    return airflow.run(run.dag_id, run.run_id)


class Contract:
    def test_the_version_and_health_need_no_login(self, server):
        with Airflow(server.settings(username=None, password=None)) as anonymous:
            assert anonymous.version() == server.version
            health = {component.name: component for component in anonymous.health()}
            assert abs(anonymous.now() - utc_now()) < timedelta(seconds=0.5)
        assert health["database"].healthy
        assert abs(health["scheduler"].last_heartbeat - utc_now()) < 2 * MINUTE
        never_deployed = (
            Component("triggerer", healthy=False) if anonymous.session.release >= (3, 4) else None
        )
        assert health.get("triggerer") == never_deployed

    @pytest.mark.parametrize(
        ("login", "remedy"),
        [
            ({"password": "not-the-password"}, "refused the username and password"),
            ({"token": "not-a-token"}, "refused the token"),
            ({"username": None}, "needs a login"),
        ],
    )
    def test_a_bad_login_is_refused_and_never_looks_like_no_dags(self, server, login, remedy):
        with Airflow(server.settings(**login)) as airflow, pytest.raises(LoginRefused, match=remedy):
            airflow.dag("always_fails")

    def test_a_wrong_path_prefix_is_not_taken_for_airflow(self, server):
        lost = Airflow(server.settings(url=f"{server.url}/wrong"))
        with lost, pytest.raises(Unreachable, match="No API of Airflow"):
            lost.dags()

    def test_a_viewer_reads_everything_and_starts_nothing(self, server, failed):
        with Airflow(server.viewer_settings()) as viewer:
            assert viewer.dags().items
            assert viewer.import_errors().complete
            assert viewer.pools()
            assert viewer.task_graph("contract_cron")
            assert failed in viewer.runs(states=[RunState.FAILED]).items
            assert viewer.tasks(states=["failed"]).items
            log = f"/dags/{failed.dag_id}/dagRuns/{failed.run_id}/taskInstances/load/logs/1"
            accept = "text/plain" if server.major == 2 else "application/json"
            assert b"KeyError" in viewer.session.stream(log, b"".join, accept=accept)
            with pytest.raises(LoginRefused, match="lacks the right to POST"):
                start(viewer, "always_fails")
            assert viewer.dag("always_fails")

    def test_airflow_2_takes_a_session_cookie_in_place_of_the_password(self, server):
        if server.major == 3:
            pytest.skip("Airflow 3 checks a password once, for a token")

        class Recording(httpx.HTTPTransport):
            def handle_request(self, request):
                sent_password.append("Authorization" in request.headers)
                return super().handle_request(request)

        sent_password = []
        with Airflow(server.viewer_settings(), transport=Recording()) as viewer:
            assert all(viewer.dag("always_fails") for _ in range(40))
        assert sum(sent_password) == 30

    def test_dags_show_their_schedule_only_if_it_is_by_time(self, airflow):
        listing = airflow.dags()
        dags = {dag.dag_id: dag for dag in listing.items}
        assert listing.complete
        assert {dag_id: dags[dag_id].schedule for dag_id in SCHEDULES} == SCHEDULES
        assert (dags["always_fails"].schedule, dags["always_fails"].next_due) == (None, None)

    def test_a_dag_reads_the_same_alone_and_in_the_list(self, airflow):
        dag = airflow.dag("contract_cron")
        assert (dag.paused, dag.active, dag.broken) == (True, True, False)
        assert (dag.tags, dag.owners, dag.max_active_runs) == (("finance",), ("ada",), 3)
        assert dag.next_due.utcoffset() == timedelta()
        assert dag in airflow.dags().items

    def test_what_does_not_exist_is_none_or_empty(self, airflow):
        assert airflow.dag("no_such_dag") is None
        assert airflow.run("always_fails", "no_such_run") is None
        assert airflow.task_graph("no_such_dag") == {}
        for listing in airflow.runs("no_such_dag"), airflow.tasks("always_fails", "no_such_run"):
            assert (listing.items, listing.complete) == ((), True)
        with pytest.raises(Refused, match="not found"):
            start(airflow, "no_such_dag")

    def test_the_graph_gives_downstream_tasks_and_trigger_rules(self, airflow):
        graph = airflow.task_graph("contract_cron")
        assert graph == {"render": TaskNode(("tidy",)), "tidy": TaskNode((), "all_done")}

    def test_the_default_pool_has_room(self, airflow):
        assert Pool("default_pool", 128, full=False) in airflow.pools()

    def test_a_failed_run_names_its_tasks_and_their_tries(self, airflow, failed):
        assert (failed.state, failed.run_type) == (RunState.FAILED, RunType.MANUAL)
        assert failed.due <= failed.started <= failed.ended
        tasks = airflow.tasks(failed.dag_id, failed.run_id).items
        assert {task.task_id: (task.state, task.tries, task.max_tries) for task in tasks} == {
            "extract": ("success", 1, 1),
            "load": ("failed", 1, 1),
            "publish": ("upstream_failed", 0, 1),
        }

    def test_runs_are_filtered_by_state_and_change(self, airflow, failed):
        before, after = failed.started - MINUTE, utc_now() + MINUTE
        for match in (
            {"states": [RunState.QUEUED, RunState.FAILED]},
            {"updated_since": before, "updated_until": after},
        ):
            assert failed in airflow.runs(**match).items
        for miss in (
            {"states": [RunState.SUCCESS]},
            {"updated_since": after},
            {"updated_until": before},
        ):
            assert failed.run_id not in ids(airflow.runs(**miss))

    def test_tasks_are_filtered_by_state_and_change(self, airflow, failed):
        before, after = failed.started - MINUTE, utc_now() + MINUTE
        [load] = airflow.tasks(failed.dag_id, failed.run_id, states=["failed"]).items
        assert load in airflow.tasks(updated_since=before, updated_until=after).items
        for miss in ({"updated_since": after}, {"updated_until": before}):
            assert load not in airflow.tasks(**miss).items

    def test_tasks_can_be_counted_without_being_read(self, airflow, failed):
        counted = airflow.tasks(failed.dag_id, failed.run_id, limit=0)
        assert (counted.items, counted.total) == ((), 3)

    def test_a_task_that_skips_itself_took_time_and_those_that_follow_it_took_none(self, airflow):
        run = start(airflow, "contract_skips")
        eventually(lambda: airflow.run(run.dag_id, run.run_id).finished)
        skipped = partial(airflow.tasks, states=["skipped"], updated_since=run.due - MINUTE)
        for took_time, task_ids in (False, {"check", "work"}), (True, {"check"}):
            listed = skipped(took_time=took_time).items
            assert {task.task_id for task in listed if task.run_id == run.run_id} == task_ids

    def test_runs_come_newest_first_from_any_offset(self, airflow):
        made = [start(airflow, "contract_data").run_id for _ in range(3)][::-1]
        assert ids(airflow.runs("contract_data"))[:3] == made
        assert ids(airflow.runs("contract_data", by_due=True, limit=3)) == made
        page = airflow.runs("contract_data", offset=1, limit=1)
        assert (ids(page), page.total, page.complete) == (made[1:2], 3, False)

    def test_mapped_tasks_are_listed_past_the_cap_of_a_page(self, airflow):
        run = start(airflow, "contract_wide")
        listing = airflow.tasks(run.dag_id, run.run_id, states=["none"])
        assert listing.complete
        assert sorted(task.map_index for task in listing.items) == list(range(130))
        assert {(task.state, task.tries, task.max_tries) for task in listing.items} == {(None, 0, 3)}
        page = airflow.session.get(f"/dags/{run.dag_id}/dagRuns/~/taskInstances", {"limit": 130})
        assert len(page["task_instances"]) == (130 if airflow.session.release <= (3, 0) else 100)

    def test_only_airflow_2_refuses_an_unknown_parameter(self, airflow, server):
        if server.major == 2:
            with pytest.raises(Refused, match="colour"):
                airflow.session.get("/dags", {"colour": "red"})
        else:
            assert airflow.session.get("/dags", {"colour": "red"})["dags"]

    def test_starting_twice_makes_one_run(self, airflow, server):
        first = airflow.start_run("contract_once", "twice", conf={"rows": 10}, note="First")
        second = airflow.start_run("contract_once", "twice", conf={}, note="Second")
        assert (first.created, second.created) == (True, False)
        assert (second.run.state, second.run.started, second.run.ended) == (RunState.QUEUED, None, None)
        conf, interval, note = server.stored(first.run)
        assert (conf, note) == ({"rows": 10}, "First")
        assert all(interval)

    def test_a_taken_logical_date_names_the_other_run(self, server):
        instant = utc_now()
        with Airflow(server.settings()) as airflow:
            airflow.session.now = lambda: instant
            other = start(airflow, "contract_once")
            with pytest.raises(DateTaken) as refusal:
                airflow.start_run("contract_once", "too_late", conf={}, note="")
            assert other.run_id in str(refusal.value)
            assert airflow.run("contract_once", "too_late") is None

    def test_an_id_that_airflow_forbids_is_refused_with_its_reason(self, airflow):
        with pytest.raises(Refused, match="scheduled"):
            airflow.start_run("contract_once", "scheduled__2024-01-01T00:00:00+00:00", conf={}, note="")

    def test_four_racing_repeats_make_one_run_with_the_same_conf_and_interval(self, airflow, server):
        run = start(airflow, "contract_interval", region="north")
        server.mark(run, "failed")

        def repeat(_):
            with Airflow(server.settings()) as racer:
                return racer.repeat_run(run, "repeat", note="Again")

        with ThreadPoolExecutor(server.writers_at_once) as pool:
            outcomes = list(pool.map(repeat, range(4)))
        assert any(outcome.created for outcome in outcomes)
        assert ids(airflow.runs("contract_interval")) == ["repeat", run.run_id]
        assert server.stored(outcomes[0].run) == (*server.stored(run)[:2], "Again")
        assert airflow.repeat_run(run, "repeat_at_the_next_date", note="").created
        assert airflow.run(run.dag_id, run.run_id).ended

    def test_clearing_takes_only_the_failed_tasks_of_one_run(self, airflow, server):
        run, other = start(airflow, "contract_mapped"), start(airflow, "contract_mapped")
        ids = run.dag_id, run.run_id
        for each in run, other:
            server.fail_one_mapped_task(each)

        def states(run):
            return {task.label: task.state for task in airflow.tasks(run.dag_id, run.run_id).items}

        before = states(run)
        with Airflow(server.viewer_settings()) as viewer:
            listed = clear.failed_tasks(viewer, *ids)
            with pytest.raises(LoginRefused, match="role User"):
                clear.clear_tasks(viewer, run, ())
        assert [task.label for task in listed] == ["render[south]", "tidy"]
        assert states(run) == before
        server.pause(run.dag_id)
        clear.clear_tasks(airflow, run, ())
        assert clear.failed_tasks(airflow, *ids) == []
        after = {task.key: task.state for task in airflow.tasks(*ids).items}
        assert after == {("render", 0, 0): "success", ("render", 1, 0): None, ("tidy", -1, 0): None}
        cleared = airflow.run(*ids)
        assert (cleared.state, cleared.started) == (RunState.QUEUED, None)
        assert states(other) == before
        with pytest.raises(Refused):
            clear.clear_tasks(airflow, replace(run, run_id="no_such_run"), ())

    def test_a_failed_task_keeps_the_stamp_of_its_start_only_on_2_9(self, airflow, failed):
        [load] = airflow.tasks(failed.dag_id, failed.run_id, states=["failed"]).items
        stamped_at_its_end = load in airflow.tasks(failed.dag_id, updated_since=load.ended).items
        assert stamped_at_its_end == (airflow.session.release > (2, 9))

    def test_a_run_with_a_slash_in_its_id_is_found(self, airflow, server):
        server.add_run("contract_cron", "s3/key")
        assert airflow.run("contract_cron", "s3/key").run_id == "s3/key"
        tasks = airflow.tasks("contract_cron", "s3/key")
        assert ({task.task_id for task in tasks.items}, tasks.complete) == ({"render", "tidy"}, True)

    def test_a_page_without_a_count_says_whether_more_follow(self, airflow):
        newest = [start(airflow, "contract_once") for _ in range(2)][-1]
        page = airflow.runs("contract_once", limit=1, count=False)
        assert (ids(page), page.complete) == ([newest.run_id], False)
        assert airflow.runs("contract_once", limit=100, count=False).complete

    def test_a_draining_dag_counts_as_paused(self, airflow, server):
        if airflow.session.release < (3, 4):
            pytest.skip("Airflow 3.4 added draining")
        server.drain("contract_wide")
        assert airflow.session.get("/dags/contract_wide")["is_paused"] is False
        assert airflow.dag("contract_wide").paused
        server.pause("contract_wide")

    def test_links_lead_to_pages_of_the_ui(self, airflow, failed):
        [load] = airflow.tasks(failed.dag_id, failed.run_id, states=["failed"]).items
        links = airflow.dag_url(load.dag_id), airflow.run_url(load.dag_id, load.run_id), airflow.log_url(load)
        assert {httpx.get(link).status_code for link in links} <= {200, 302}

    def test_an_import_error_names_the_file_as_its_dags_do(self, airflow, server):
        with server.broken_file():
            [fault] = eventually(lambda: airflow.import_errors().items)
            assert airflow.import_errors().complete
            dag = airflow.dag("contract_cron")
            assert (dag.broken, dag.file) == (True, fault.file)
            assert dag.dag_id in {listed.dag_id for listed in airflow.dags(inactive=True).items}
            assert fault.error == "ModuleNotFoundError: No module named 'gone'"
            with pytest.raises(Refused):
                start(airflow, "contract_cron")


class TestFake(Contract):
    @pytest.fixture(scope="class", params=list(TESTED))
    @classmethod
    def server(cls, request):
        with FakeServer.start(request.param) as server:
            yield server


class TestReal(Contract):
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, real_airflow):
        with RealServer.start(real_airflow) as server:
            yield server
