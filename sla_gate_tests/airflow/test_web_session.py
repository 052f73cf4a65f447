"""The session cookie that spares Airflow 2 from hashing the password. The contract tests try a real one."""

import httpx
import pytest

from sla_gate.airflow import LoginRefused
from sla_gate_tests.airflow.stubs import through
from sla_gate_tests.fake_airflow import FakeAirflow


@pytest.fixture
def fake(clock):
    fake = FakeAirflow(2, clock)
    fake.add_dag("orders")
    return fake


def hashes(fake, airflow, reads=50):
    before = fake.password_checks
    assert all(airflow.dag("orders") for _ in range(reads))
    return fake.password_checks - before


def logins(fake):
    return fake.requests.count(("POST", "/login/"))


def test_a_short_command_opens_no_session(fake):
    assert (hashes(fake, fake.client(keep_session=True), reads=10), logins(fake)) == (10, 0)


def test_an_expired_session_costs_no_read_and_is_renewed_once_an_hour(fake, clock):
    airflow = fake.client(keep_session=True)
    assert hashes(fake, airflow) == 30
    fake.login_form.sessions.clear()
    assert hashes(fake, airflow) == 50
    clock.advance(hours=1)
    assert (hashes(fake, airflow), logins(fake)) == (1, 2)


def test_a_slow_read_that_began_before_the_login_does_not_end_the_session(fake):
    def log_in_meanwhile(request):
        if request.url.path.endswith("/pools"):
            hashes(fake, airflow)
        return fake.handle(request)

    airflow = through(fake, log_in_meanwhile, keep_session=True)
    airflow.pools()
    assert (hashes(fake, airflow), logins(fake)) == (0, 1)


def test_a_missing_right_does_not_end_the_session(fake):
    def forbid_pools(request):
        return httpx.Response(403) if request.url.path.endswith("/pools") else fake.handle(request)

    airflow = through(fake, forbid_pools, keep_session=True)
    hashes(fake, airflow)
    with pytest.raises(LoginRefused, match="lacks the right"):
        airflow.pools()
    assert hashes(fake, airflow) == 0


@pytest.mark.parametrize("status", [200, 302, 404, 500])
def test_without_a_login_form_the_password_goes_on_working(fake, status):
    asked = []

    def no_form(request):
        if request.url.path != "/login/":
            return fake.handle(request)
        asked.append(request.method)
        return httpx.Response(status, html="<p>Sign in with Okta</p>")

    assert (hashes(fake, through(fake, no_form, keep_session=True)), asked) == (50, ["GET"])


def test_no_session_is_used_where_anonymous_users_may_read(fake):
    def public(request):
        if "Authorization" not in request.headers and request.url.path.endswith("/dags"):
            return httpx.Response(200, json={"dags": [], "total_entries": 0})
        return fake.handle(request)

    assert (hashes(fake, through(fake, public, keep_session=True)), logins(fake)) == (50, 0)


def test_the_cookie_stays_out_of_errors(fake):
    airflow = fake.client(keep_session=True)
    hashes(fake, airflow)
    [cookie] = fake.login_form.sessions
    assert cookie not in airflow.session.quote(f"no such thing: {cookie}")
