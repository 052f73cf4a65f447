import getpass
from datetime import timedelta

import pytest

from sla_gate_tests.web.boards import client_of, failure, words

TOKEN = "correct-horse-battery"
WATCH = "dags: [{match: '*'}]\n"
WITH_TOKEN = WATCH + f"board: {{token: {TOKEN}}}"
WITH_PROXY = WATCH + "board: {user_header: X-Forwarded-User, trusted_proxies: 10.0.4.0/24}"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
PUBLIC = {"/healthz", "/sign-in", "/sign-out", "/static/{name}"}


@pytest.fixture
def incident(scene):
    scene.begin("01:00")
    return failure(scene)


def acknowledged_by(scene):
    return scene.incidents[0].acknowledged_by


def sign_in(board, name="Ana", token=TOKEN, back=""):
    return board.post("/sign-in", data={"name": name, "token": token, "back": back})


@pytest.mark.parametrize(
    ("host", "code"),
    [
        ("localhost:3001", 200),
        ("127.0.0.1:8080", 200),
        ("[::1]:3001", 200),
        ("SLA.example.com", 200),
        ("other.example", 400),
        ("localhost.other.example", 400),
        ("127.0.0.1.other.example", 400),
        ("[", 400),
        ("", 400),
    ],
)
def test_it_answers_only_to_its_own_names(scene, board, host, code):
    scene.rules(WATCH + "board_url: https://sla.example.com/board")
    assert board.get("/", headers={"Host": host}).status_code == code


@pytest.mark.parametrize(
    ("headers", "accepted"),
    [
        ({"Origin": "http://localhost:3001", "Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "https://sla.example.com"}, True),
        ({}, True),
        ({"Origin": "http://localhost:3000"}, False),
        ({"Origin": "https://other.example"}, False),
        ({"Origin": "null"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
    ],
)
def test_a_form_counts_only_from_the_board_itself(scene, board, incident, headers, accepted):
    scene.rules(WATCH + "board_url: https://sla.example.com")
    answer = board.post(f"/incidents/{incident.id}/acknowledge", headers=headers)
    expected = (200, getpass.getuser()) if accepted else (403, None)
    assert (answer.status_code, acknowledged_by(scene)) == expected


def test_no_get_changes_anything(scene, board, incident):
    scene.rules("dags: [{match: '*', allow_rerun: true}]")
    before = scene.incidents
    for action in ("acknowledge", "snooze", "resolve", "rerun"):
        assert board.get(f"/incidents/{incident.id}/{action}").status_code in (200, 405), action
    assert (scene.incidents, scene.airflow.clears) == (before, [])


def test_with_a_token_every_address_but_the_public_ones_needs_it(scene, board, incident):
    scene.rules(WITH_TOKEN)
    for route in board.app.routes:
        if route.path not in PUBLIC:
            answer = board.request(min(route.methods), route.path.replace("{id}", incident.id))
            assert (answer.status_code, "orders" in answer.text) == (401, False), route.path
    assert board.get("/healthz").text == "ok\n"
    assert board.get("/api/incidents", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert board.get("/metrics", headers=BEARER | {"Host": "sla-gate:3001"}).status_code == 200


def test_a_person_signs_in_lands_where_they_were_going_and_acts_by_name(scene, board, incident):
    scene.rules(WITH_TOKEN)
    address = f"incidents/{incident.id}"
    assert f'name="back" value="{address}"' in board.get(address).text
    assert "not the board's token" in words(sign_in(board, token="wrong é"))
    assert "Give your name" in words(sign_in(board, name=" "))

    landed = sign_in(board, name="Zoë; K:", token=f" {TOKEN}\n", back=address)

    assert landed.url.path == f"/{address}"
    assert TOKEN not in str(dict(board.cookies))
    board.post(f"{address}/acknowledge")
    assert acknowledged_by(scene) == "Zoë; K:"
    assert board.post("/sign-out").status_code == 401


@pytest.mark.parametrize(
    "back", ["//other.example", "https://other.example", "\\\\other.example", "a\r\nb: c"]
)
def test_signing_in_never_leads_to_another_site(scene, board, back):
    scene.rules(WITH_TOKEN)
    assert sign_in(board, back=back).url.host == "localhost"


@pytest.mark.parametrize("change", ["new token", "time", "other name"])
def test_a_session_ends_with_its_token_or_its_time_and_cannot_be_edited(scene, board, change):
    scene.rules(WITH_TOKEN)
    assert sign_in(board).status_code == 200
    [(name, cookie)] = board.cookies.items()
    board.cookies.clear()
    if change == "new token":
        scene.rules(WITH_TOKEN.replace(TOKEN, "another-token"))
    elif change == "time":
        scene.now += timedelta(days=91)
    else:
        cookie = cookie.replace("Ana", "Ben")
    assert board.get("/", headers={"Cookie": f"{name}={cookie}"}).status_code == 401


@pytest.mark.parametrize(("peer", "user"), [("10.0.4.7", "ana"), ("10.0.5.7", None), ("127.0.0.1", None)])
def test_the_user_header_is_believed_only_from_the_proxy(scene, incident, peer, user):
    scene.rules(WITH_PROXY)
    with client_of(scene, local=False, peer=peer) as board:
        assert board.get("/").status_code == 403
        headers = {"X-Forwarded-User": "ana", "X-Forwarded-For": "10.0.4.7"}
        board.post(f"/incidents/{incident.id}/acknowledge", headers=headers)
    assert acknowledged_by(scene) == user


def test_taking_the_login_away_does_not_open_the_board_to_other_machines(scene):
    scene.rules(WITH_TOKEN)
    with client_of(scene, local=False) as board:
        assert board.get("/", headers=BEARER).status_code == 200
        scene.rules(WATCH)
        assert board.get("/").status_code == 403


def test_pages_allow_no_inline_script_and_no_frame(board):
    policy = board.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def test_a_huge_form_is_refused(board):
    assert board.post("/sign-in", data={"name": "x" * 20_000}).status_code == 413
