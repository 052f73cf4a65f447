"""Airflow behind a managed service, a proxy or private TLS, on loopback stand-ins."""

import logging
import ssl
import subprocess
import sys
from base64 import b64encode
from datetime import datetime, timezone

import httpx
import pytest
import trustme

from sla_gate.airflow import Airflow, LoginRefused, Unreachable
from sla_gate_tests.airflow.stubs import full_text, through
from sla_gate_tests.fake_airflow.loopback import serve


def python(code, *args):
    return [sys.executable, "-Sc", code, *map(str, args)]


def guard(fake, turn_away):
    """A proxy that needs a login on every path, even those that Airflow leaves open."""
    return lambda request: fake.handle(request) if "Authorization" in request.headers else turn_away()


def test_the_token_command_runs_once_and_again_on_expiry(fake, tmp_path):
    file = tmp_path / "a token; $HOME"
    file.write_text(fake.issue_token() + "\n")
    airflow = fake.client(token_command=python("import sys; print(open(sys.argv[1]).read())", file))
    assert airflow.dag("orders")
    file.unlink()
    assert airflow.dag("orders")
    fake.expire_tokens()
    file.write_text(fake.issue_token())
    assert airflow.dag("orders")


@pytest.mark.parametrize(
    ("command", "why"),
    [
        (python("import sys; print('s3cr3t'); sys.exit('s3cr3t')"), "exited with status 1"),
        (python("print('Your token is s3cr3t')"), "one token and nothing else"),
        (python("'s3cr3t'"), "one token and nothing else"),
        (python("print('s3cr3t')"), "refused the token from token_command"),
        (["./no-such-program", "s3cr3t"], "Cannot start"),
    ],
)
def test_a_bad_token_command_is_explained_without_its_arguments_or_output(fake, command, why):
    with pytest.raises(LoginRefused, match=why) as caught:
        fake.client(token_command=command).dags()
    assert "s3cr3t" not in full_text(caught.value)


def test_a_token_command_that_hangs_is_ended_with_the_budget(fake):
    airflow = fake.client(token_command=python("import time; time.sleep(600)"))
    airflow.version()
    with airflow.within(0.3), pytest.raises(Unreachable, match="did not end in time"):
        airflow.dags()


@pytest.mark.parametrize("status", [302, 401, 403])
def test_a_proxy_that_guards_every_path_gets_the_login_on_health_too(fake, status):
    turned_away = []

    def turn_away():
        turned_away.append(status)
        return httpx.Response(status, headers={"Location": "https://sso.test/"})

    airflow = through(fake, guard(fake, turn_away), token=fake.issue_token())
    assert airflow.version() == fake.version
    turned_away.clear()
    assert airflow.health()
    assert turned_away == []


def test_a_guarding_proxy_and_no_login_asks_for_one(fake):
    airflow = through(fake, guard(fake, lambda: httpx.Response(401)), username=None)
    with pytest.raises(LoginRefused, match="needs a login"):
        airflow.version()


@pytest.mark.parametrize("redirected", ["/", "/dags", "/auth/token"])
def test_no_request_follows_a_redirect(redirected, fake):
    if redirected == "/auth/token":
        fake.major = 3
    misdirected = []

    def redirect(request):
        if redirected not in request.url.path:
            return fake.handle(request)
        return httpx.Response(307, headers={"Location": f"{elsewhere}/?state=s3cr3t"})

    with (
        serve(misdirected.append) as elsewhere,
        serve(redirect) as url,
        Airflow(fake.settings(url)) as airflow,
        pytest.raises(Unreachable) as caught,
    ):
        airflow.dags()
    assert misdirected == []
    assert "s3cr3t" not in str(caught.value)


def test_extra_headers_go_with_every_request(fake):
    def gateway(request):
        return fake.handle(request) if request.headers.get("X-Key") == "k" else httpx.Response(500)

    assert through(fake, gateway, headers={"X-Key": "k"}).dag("orders")


def test_a_private_authority_is_trusted_only_through_ca_file(fake, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with fake.serve(tls=tls) as url:
        with Airflow(fake.settings(url, ca_file=tmp_path / "ca.pem")) as airflow:
            assert airflow.dag("orders")
        for ca_file, why in (None, "set ca_file"), (tmp_path / "lost.pem", r"lost\.pem: No such file"):
            airflow = Airflow(fake.settings(url, ca_file=ca_file), backoff=())
            with airflow, pytest.raises(Unreachable, match=why):
                airflow.dags()


@pytest.mark.parametrize(
    ("certificate", "remedy"),
    [
        (lambda ca: trustme.CA().issue_cert("127.0.0.1"), "Add the authority"),
        (lambda ca: ca.issue_cert("airflow.test"), "host name that the certificate lists"),
        (
            lambda ca: ca.issue_cert("127.0.0.1", not_after=datetime(2020, 1, 1, tzinfo=timezone.utc)),
            "Renew the certificate",
        ),
        (None, "does not use TLS"),
    ],
)
def test_a_failed_handshake_names_its_own_remedy(fake, tmp_path, certificate, remedy):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    if certificate:
        certificate(authority).configure_cert(tls)
    with fake.serve(tls=certificate and tls) as url:
        airflow = Airflow(
            fake.settings(url.replace("http:", "https:"), ca_file=tmp_path / "ca.pem"), backoff=()
        )
        with airflow, pytest.raises(Unreachable, match=remedy):
            airflow.dags()


def test_an_authority_that_python_3_13_refuses_is_explained(fake, tmp_path, monkeypatch):
    def strict(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    (tmp_path / "names").write_text("subjectAltName=IP:127.0.0.1")
    for command in (
        f"req -x509 {new_key} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"req {new_key} -subj /CN=airflow -keyout key.pem -out request.pem",
        "x509 -req -in request.pem -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out cert.pem",
    ):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    monkeypatch.setattr(ssl, "create_default_context", strict)
    with fake.serve(tls=tls) as url:
        airflow = Airflow(fake.settings(url, ca_file=tmp_path / "ca.pem"), backoff=())
        with airflow, pytest.raises(Unreachable, match="keyUsage=critical,keyCertSign"):
            airflow.dags()


def test_requests_go_through_the_proxy_with_its_login(fake):
    logins = set()

    def proxy(request):
        logins.add(request.headers["Proxy-Authorization"])
        return fake.handle(request)

    with serve(proxy) as proxy_url, serve(lambda _: httpx.Response(500)) as url:
        settings = fake.settings(url, proxy=proxy_url.replace("//", "//me:p%40ss@"))
        with Airflow(settings) as airflow:
            assert airflow.dag("orders")
    assert logins == {"Basic " + b64encode(b"me:p@ss").decode()}


class MwaaStandIn:
    """AWS's CreateWebLoginToken and the environment's web server, at one address."""

    def __init__(self, fake):
        self.fake = fake
        self.aws_status = 200
        self.secrets = ["one-minute-web-token"]

    def __call__(self, request):
        login, cookie = {2: ("/aws_mwaa/login", "session"), 3: ("/pluginsv2/aws_mwaa/login", "_token")}[
            self.fake.major
        ]
        if request.url.path == "/webtoken/prod":
            assert "/eu-west-1/airflow/aws4_request" in request.headers["Authorization"]
            return httpx.Response(self.aws_status, json={"WebToken": self.secrets[0]})
        if request.url.path == login and request.content.decode() == f"token={self.secrets[0]}":
            self.secrets.append(self.fake.issue_token())
            return httpx.Response(302, headers={"Set-Cookie": f"{cookie}={self.secrets[-1]}; Path=/; Secure"})
        if self.fake.major == 2 and "Cookie" in request.headers:
            request.headers["Authorization"] = request.headers["Cookie"].replace("session=", "Bearer ")
        return self.fake.handle(request) if "Authorization" in request.headers else httpx.Response(401)


@pytest.fixture
def mwaa(fake, monkeypatch, tmp_path):
    pytest.importorskip("boto3", reason="needs the mwaa extra")
    stand_in = MwaaStandIn(fake)
    with serve(stand_in) as url:
        aws = {
            "ENDPOINT_URL": url,
            "DISABLE_HOST_PREFIX_INJECTION": "true",
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": tmp_path / "none",
            "SHARED_CREDENTIALS_FILE": tmp_path / "none",
            "ACCESS_KEY_ID": "stand-in",
            "SECRET_ACCESS_KEY": "stand-in",
            "MAX_ATTEMPTS": 1,
        }
        for name, value in aws.items():
            monkeypatch.setenv(f"AWS_{name}", str(value))
        settings = fake.settings(url, mwaa={"environment": "prod", "region": "eu-west-1"})
        with Airflow(settings, backoff=()) as stand_in.airflow:
            yield stand_in


def test_an_mwaa_session_is_opened_renewed_and_never_logged(fake, mwaa, caplog):
    caplog.set_level(logging.DEBUG)
    assert mwaa.airflow.dag("orders")
    assert mwaa.airflow.health()
    fake.expire_tokens()
    assert mwaa.airflow.dag("orders")
    assert len(mwaa.secrets) == 3
    assert [secret for secret in mwaa.secrets if secret in caplog.text] == []


@pytest.mark.parametrize(("status", "error"), [(403, LoginRefused), (500, Unreachable)])
def test_a_refusal_by_aws_differs_from_an_outage(mwaa, status, error):
    mwaa.aws_status = status
    with pytest.raises(error, match="AWS gave no login"):
        mwaa.airflow.dags()


def test_mwaa_without_its_extra_names_the_extra(fake, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(LoginRefused, match="`mwaa` extra"):
        fake.client(mwaa={"environment": "prod"}).dags()
