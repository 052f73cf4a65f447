import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from email.utils import format_datetime

import httpx
import pytest

from sla_gate.airflow import Airflow, AirflowError, LoginRefused, Refused, Unreachable
from sla_gate.errors import UsageError
from sla_gate.model import Task
from sla_gate_tests.airflow.stubs import full_text, through
from sla_gate_tests.fake_airflow import FakeAirflow

READS = {
    "health": (),
    "dag": ("orders",),
    "dags": (),
    "import_errors": (),
    "task_graph": ("orders",),
    "pools": (),
    "run": ("orders", "r"),
    "runs": (),
    "tasks": (),
}


@pytest.mark.parametrize("read", READS)
def test_a_read_costs_one_request(fake, airflow, read):
    getattr(airflow, read)(*READS[read])
    assert len(fake.requests) == 1


def test_nothing_is_asked_until_something_is_read(fake):
    airflow = fake.client()
    assert airflow.now() == fake.clock()
    assert airflow.run_url("orders", "r") == "http://airflow.test"
    assert fake.requests == []


def test_threads_share_one_detection_and_one_login(fake):
    airflow = fake.client()
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda _: airflow.dag("orders"), range(8)))
    assert len(fake.requests) == 8 + 2  # two versions tried on 2; one, and a token, on 3


def test_requests_share_a_connection(fake):
    with fake.serve() as url, Airflow(fake.settings(url)) as airflow:
        for _ in range(5):
            airflow.dags()
    assert len(fake.connections) == 1


def test_a_path_prefix_is_kept_in_requests_and_links(fake):
    fake.prefix = "/team/airflow"
    airflow = fake.client()
    assert airflow.dag("orders")
    assert airflow.dag_url("orders").startswith("http://airflow.test/team/airflow/dags/orders")


def test_links_follow_the_version(fake, airflow):
    run = {2: "/dags/orders/grid?dag_run_id=a%2Bb", 3: "/dags/orders/runs/a%2Bb"}[fake.major]
    log = {2: "&task_id=load&map_index=4&tab=logs", 3: "/tasks/load/mapped/4"}[fake.major]
    assert airflow.run_url("orders", "a+b") == f"http://airflow.test{run}"
    assert airflow.log_url(Task("orders", "a+b", "load", "failed", 4)) == f"http://airflow.test{run}{log}"
    assert fake.requests == []


@pytest.mark.parametrize("name", ["~", ".", "..", "", "a/b", "a\n"])
def test_an_id_that_would_address_something_else_is_bad_usage(fake, airflow, name):
    for call in (
        lambda: airflow.dag(name),
        lambda: airflow.start_run(name, "r", conf={}, note=""),
        lambda: airflow.start_run("orders", name, conf={}, note=""),
    ):
        with pytest.raises(UsageError):
            call()
    assert fake.requests == []


@pytest.mark.parametrize("name", ["~", ""])
def test_a_run_id_that_stands_for_all_runs_is_bad_usage(airflow, name):
    with pytest.raises(UsageError):
        airflow.run("orders", name)


def test_an_id_with_signs_of_a_url_arrives_whole(fake, airflow):
    fake.add_run("größe", "a?b#c %2F+")
    assert airflow.run("größe", "a?b#c %2F+").run_id == "a?b#c %2F+"


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503])
def test_a_temporary_error_is_retried(fake, airflow, status):
    fake.fail_next(2, status)
    assert airflow.dag("orders")


def test_a_lasting_error_is_unreachable_after_three_tries(fake, airflow):
    fake.fail_next(9, 503)
    with pytest.raises(Unreachable, match="503 Service Unavailable"):
        airflow.dag("orders")
    assert len(fake.requests) == 3


def test_a_refusal_is_not_retried(fake, airflow):
    fake.fail_next(9, 400)
    with pytest.raises(Refused):
        airflow.dags()
    assert len(fake.requests) == 1


@pytest.mark.parametrize("body", [b"<html>", b"", b"[]", b"{}", b'{"dags": [', b"\xff", b"[" * 100_000])
def test_a_body_that_is_not_the_answer_is_unreachable(fake, body):
    def garble(request):
        return httpx.Response(200, content=body) if "/dags" in request.url.path else fake.handle(request)

    for read in "dag", "dags", "runs", "task_graph":
        with pytest.raises(Unreachable):
            getattr(through(fake, garble), read)(*READS[read])


def test_a_proxys_404_never_means_that_the_dag_is_gone(fake, airflow):
    fake.fail_next(9, 404)
    with pytest.raises(Unreachable):
        airflow.dag("orders")


@pytest.mark.parametrize("read", READS)
def test_reads_keep_working_across_an_upgrade_of_airflow(read, clock):
    fake = FakeAirflow(2, clock)
    fake.add_run("orders", "r")
    airflow = fake.client()
    airflow.dags()
    fake.major = 3
    answer = getattr(airflow, read)(*READS[read])
    assert answer is not None
    assert answer == getattr(fake.client(), read)(*READS[read])
    assert airflow.version() == fake.version


def test_a_run_can_be_started_right_after_an_upgrade():
    fake = FakeAirflow(2)
    fake.add_dag("orders")
    airflow = fake.client()
    airflow.dags()
    fake.major = 3
    assert airflow.start_run("orders", "r", conf={}, note="").created


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_off_every_request(fake, airflow, clock, as_date):
    after = format_datetime(clock() + timedelta(seconds=90), usegmt=True) if as_date else "90"
    fake.fail_next(1, 429, headers={"Retry-After": after})
    for _ in range(2):
        with pytest.raises(Unreachable, match="429"):
            airflow.dags()
        clock.advance(seconds=45)
    assert len(fake.requests) == 1
    assert airflow.dags().complete


def test_a_short_retry_after_is_waited_out_if_the_budget_allows(fake, airflow, monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    fake.fail_next(1, 429, headers={"Retry-After": "3"})
    with airflow.within(2), pytest.raises(Unreachable, match="429"):
        airflow.dags()
    assert sum(waits) == 0
    assert airflow.dags().complete
    assert sum(waits) == 3


@pytest.mark.parametrize(("skew", "seen"), [(0, 0), (1.5, 0), (-1.5, 0), (300, 300), (-300, -300)])
def test_now_follows_the_servers_clock_without_jitter(fake, clock, skew, seen):
    airflow = fake.client(clock=lambda: clock() - timedelta(seconds=skew))
    for _ in range(20):
        airflow.health()
        assert (airflow.now() - clock()).total_seconds() + skew == seen
        clock.advance(seconds=0.37)


def test_a_corrected_clock_is_followed(fake, clock):
    behind = timedelta(minutes=5)
    airflow = fake.client(clock=lambda: clock() - behind)
    airflow.health()
    behind = timedelta()
    airflow.health()
    assert airflow.now() == clock()


def test_an_expired_token_is_renewed_without_an_error(clock):
    fake = FakeAirflow(3, clock)
    airflow = fake.client()
    airflow.dags()
    clock.advance(days=2)
    fake.requests.clear()
    assert airflow.dags().complete
    assert [method for method, _ in fake.requests] == ["GET", "POST", "GET"]


def test_a_token_that_a_restart_made_invalid_is_renewed():
    servers = [FakeAirflow(3)]
    airflow = through(servers[0], lambda request: servers[-1].handle(request))
    airflow.dags()
    servers.append(FakeAirflow(3))
    assert airflow.dags().complete


def test_a_wrong_password_is_tried_once_a_minute(fake, clock):
    fake.passwords["admin"] = "changed"
    airflow = fake.client()
    airflow.version()
    fake.requests.clear()
    for _ in range(12):
        with pytest.raises(LoginRefused, match="Cannot sign in"):
            airflow.dags()
        assert airflow.health()
        clock.advance(seconds=5)
    assert len([path for _, path in fake.requests if not path.endswith("health")]) == 1
    fake.passwords["admin"] = fake.password
    assert airflow.dags().complete


def test_basic_auth_switched_off_is_named_with_its_remedy():
    fake = FakeAirflow(2)
    fake.basic_auth = False
    with pytest.raises(
        LoginRefused, match=r"auth_backends must include airflow\.api\.auth\.backend\.basic_auth"
    ):
        fake.client().dags()


def test_a_missing_right_costs_no_new_login(fake):
    viewer = fake.client(viewer=True)
    for _ in range(3):
        with pytest.raises(LoginRefused, match="role User"):
            viewer.start_run("orders", "r", conf={}, note="")
    assert fake.requests.count(("POST", "/auth/token")) == (fake.major == 3)


def test_health_is_asked_without_the_login(fake):
    logins = []

    def record(request):
        logins.append(request.headers.get("Authorization"))
        return fake.handle(request)

    airflow = through(fake, record)
    airflow.dags()
    airflow.health()
    assert logins[-2]
    assert logins[-1] is None


@pytest.mark.parametrize("fault", [400, 401, 403, 404, 422, 500, 302, "network"])
def test_no_error_or_log_repeats_a_credential_even_if_the_server_echoes_it(fake, caplog, fault):
    caplog.set_level(logging.DEBUG)
    sent = [fake.password, "gateway-key-123"]

    def echo(request):
        if "/dags" not in request.url.path:
            return fake.handle(request)
        sent.append(request.headers["Authorization"].split()[1])
        text = " and ".join(sent[:2] + sent[-1:])
        if fault == "network":
            raise httpx.ProxyError(text, request=request)
        return httpx.Response(fault, json={"detail": text}, headers={"Location": f"/{text}"})

    with pytest.raises(AirflowError) as caught:
        through(fake, echo, headers={"X-Key": sent[1]}).start_run("orders", "r", conf={}, note="")
    said = full_text(caught.value) + caplog.text
    assert "HTTP Request" in said
    assert [secret for secret in sent if secret in said] == []
