"""Signed-in requests to whichever API the server has. Paths start after `/api/v1` or `/api/v2`."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import cache, partial, wraps
from threading import Lock
from typing import Any, ParamSpec, TypeVar, cast

from sla_gate.airflow import time_budget
from sla_gate.airflow.errors import LoginRefused, Moved, Refused, TimedOut, TooLarge, Unreachable
from sla_gate.airflow.login import Login, password_login, refusal, sign_in
from sla_gate.airflow.transport import Call, HttpReply, Params, Transport, Usage
from sla_gate.airflow.web_session import WebSession
from sla_gate.config.airflow import AirflowSettings

T = TypeVar("T")
Json = dict[str, Any]

_API = {2: "/api/v1", 3: "/api/v2"}
_SECONDS_AFTER_REFUSAL = 60  # directories lock an account that keeps failing

P = ParamSpec("P")


class Conflict(Refused):
    """A 409, which does not say reliably what was in the way."""


class Session:
    def __init__(self, settings: AirflowSettings, transport: Transport, backoff: Sequence[float]) -> None:
        self.known_major: int | None = None  # as last seen; costs no request
        self._settings = settings
        self._backoff = backoff
        self._transport = transport
        self._detecting = Lock()
        self._version: str | None = None
        self._behind_login = False  # a proxy wants the login even where Airflow does not
        self._signing_in = Lock()
        self._login: Login | None = None
        password = password_login(settings) if settings.keep_session else None
        self._web_session = WebSession(transport, *password) if password else None
        self._refusal: tuple[float, str] | None = None

    def close(self) -> None:
        self._transport.close()

    def now(self) -> datetime:
        return self._transport.server_clock.now()

    @property
    def usage(self) -> Usage:
        return self._transport.usage

    def quote(self, text: str) -> str:
        """Airflow's text as one short line, without our credentials or anything like one."""
        return self._transport.quote(text)

    @property
    def version(self) -> str:
        if version := self._version:
            return version
        with time_budget.holding(self._detecting):
            self._version = version = self._version or self.retrying(self._detect)
            return version

    @property
    def release(self) -> tuple[int, int]:
        return _release(self.version)

    @property
    def major(self) -> int:
        return self.release[0]

    def get(self, path: str, params: Params | None = None, *, public: bool = False) -> Json | None:
        """Returns the answer, or None for Airflow's 404. A `public` path is asked without the login."""
        call, major = Call("GET", path, params), self.major
        return self.retrying(lambda: self._json(self._ask(call, major, public=public)))

    def get_private(self, path: str) -> Json | None:
        """Asks once, outside the public API. A failure there says nothing about the version or the login."""
        major = self.major
        reply = self._transport.send(Call("GET", path), self._login or self._renew(None, major))
        return cast(Json, reply.body) if reply.ok else None

    def stream(
        self, path: str, consume: Callable[[Iterator[bytes]], T], *, accept: str, params: Params | None = None
    ) -> T | None:
        """Hands the body to `consume` as it arrives, anew on a retry. None if Airflow has no such thing."""
        call, major = Call("GET", path, params, accept=accept, consume=consume), self.major
        reply = self.retrying(lambda: self._ask(call, major))
        return cast(T, reply.body) if reply.ok else None

    def post(self, path: str, body: Mapping[str, Any]) -> Json:
        """Posts once and never retries, because only the caller can find out whether it took effect."""
        reply = self._ask(Call("POST", path, json=body), self.major)
        if (answer := self._json(reply)) is None:
            raise self._refused(reply)
        return answer

    def retrying(self, attempt: Callable[[], T]) -> T:
        for pause in self._backoff:
            try:
                return attempt()
            except Unreachable as error:
                if isinstance(error, Moved | TimedOut | TooLarge) or pause >= time_budget.left():
                    raise
            time.sleep(pause)
        return attempt()

    def _detect(self) -> str:
        self._login = None
        refused: LoginRefused | None = None
        with self._pausing_after_refusal():
            for major in (3, 2):
                call = Call("GET", f"{_API[major]}/version")
                reply = self._transport.send(call)
                if behind_login := reply.wants_login:
                    try:
                        self._login = sign_in(self._settings, self._transport, major)
                    except (LoginRefused, Moved) as error:  # perhaps only the other version's way in works
                        refused = error if isinstance(error, LoginRefused) else refused
                        continue
                    reply = self._transport.send(call, self._login)
                version = str(reply.body.get("version")) if reply.ok and reply.body else ""
                if re.match(rf"{major}\.\d", version):
                    self.known_major, self._behind_login = major, behind_login
                    return self.quote(version)
                self._login = None
                if reply.status in (401, 403):
                    refused = refusal(self._settings, major)
            raise refused or self._no_api(reply)

    def _ask(self, call: Call, major: int, *, public: bool = False) -> HttpReply:
        """Returns a success or Airflow's own 404, and raises for any other answer."""
        call = replace(call, path=_API[major] + call.path)
        reply = self._transport.send(call) if public and not self._behind_login else None
        if reply is None or reply.wants_login:
            self._behind_login |= public
            reply = self._send_with_cookie_or_login(call, major)
        if reply.ok or _is_missing_row(reply):
            return reply
        if reply.status == 403:
            role = "Viewer" if call.method == "GET" else "User"
            raise LoginRefused(
                f"The Airflow login lacks the right to {call.method} {call.path}. "
                f"Give it the role {role}, with access to the DAG."
            )
        if reply.status in (404, 405) or reply.redirected:
            self._version = None
            raise self._no_api(reply)
        raise self._refused(reply)

    def _send_with_cookie_or_login(self, call: Call, major: int) -> HttpReply:
        if self._web_session and major == 2 and call.method == "GET":
            return self._web_session.read(call, partial(self._send_signed_in, call, major))
        return self._send_signed_in(call, major)

    def _send_signed_in(self, call: Call, major: int) -> HttpReply:
        with self._pausing_after_refusal():
            known = self._login
            if known is not None:
                reply = self._transport.send(call, known)
                if not self._rejects(known, call, reply, major):
                    return reply
            login = self._renew(known, major)
            if login != known:
                reply = self._transport.send(call, login)
                if not self._rejects(login, call, reply, major):
                    return reply
            if reply.redirected:
                return reply
            raise refusal(self._settings, major)

    def _renew(self, stale: Login | None, major: int) -> Login:
        with time_budget.holding(self._signing_in), self._pausing_after_refusal():
            login = self._login
            if login is None or login is stale:  # else another thread has just renewed it
                self._login = login = sign_in(self._settings, self._transport, major)
            return login

    def _rejects(self, login: Login, call: Call, reply: HttpReply, major: int) -> bool:
        """Whether the login itself is bad. A 403 may only mean a missing right, so it tries the DAG list."""
        dags = f"{_API[major]}/dags"
        if reply.status == 403 and call.path != dags:
            reply = self._transport.send(Call("GET", dags, {"limit": 1}), login)
        return reply.wants_login

    @contextmanager
    def _pausing_after_refusal(self) -> Iterator[None]:
        if (last := self._refusal) and 0 <= self._transport.monotonic() - last[0] < _SECONDS_AFTER_REFUSAL:
            raise LoginRefused(last[1])
        try:
            yield
        except LoginRefused as error:
            if self._refusal is last:  # a refusal that is only being repeated starts no new pause
                self._refusal = self._transport.monotonic(), str(error)
            raise

    def _json(self, reply: HttpReply) -> Json | None:
        if reply.ok and reply.body is None:
            raise Unreachable(f"Airflow at {self._settings.url} answered with something that is not JSON.")
        return cast(Json, reply.body) if reply.ok else None

    def _no_api(self, reply: HttpReply) -> Moved:
        if reply.redirected:
            return Moved(
                f"{self._settings.url} redirects to {self.quote(reply.location)}, and redirects are not "
                "followed. Set the URL to where Airflow is, or give the token that its proxy needs."
            )
        return Moved(
            f"No API of Airflow 2 or 3 answers at {self._settings.url}. "
            "Set the URL to the address of Airflow's home page, with any path prefix."
        )

    def _refused(self, reply: HttpReply) -> Refused:
        body = reply.body or {}
        detail = body.get("detail") or body.get("title") or "no reason given"
        if isinstance(detail, list):  # each entry also repeats the input, which may be a conf
            detail = "; ".join(str(entry.get("msg")) for entry in detail if isinstance(entry, dict))
        elif isinstance(detail, dict):
            detail = detail.get("reason") or detail.get("message")
        kind = Conflict if reply.status == 409 else Refused
        return kind(f"Airflow refused the request ({reply.status}): {self.quote(str(detail)).rstrip('.')}.")


@cache
def _release(version: str) -> tuple[int, int]:
    major, minor = re.findall(r"\d+", version)[:2]
    return int(major), int(minor)


def _is_missing_row(reply: HttpReply) -> bool:
    """Distinguishes Airflow's "no such DAG" from the 404 of a proxy or of an API that is gone."""
    body = reply.body or {}
    return reply.status == 404 and "detail" in body and (body.get("title") or body["detail"]) != "Not Found"


def across_upgrades(method: Callable[P, T]) -> Callable[P, T]:
    """Starts over when the API has moved, because the question is worded for one version."""

    @wraps(method)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(*args, **kwargs)
        except Moved:
            pass
        return method(*args, **kwargs)

    return wrapper
