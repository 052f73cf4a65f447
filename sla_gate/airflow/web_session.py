"""Spares Airflow 2 from hashing our password on every request.

Its API also accepts the session cookie of its login form. The cookie only saves time: any request that it
fails is made with the password.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from threading import Lock

from sla_gate.airflow.errors import Unreachable
from sla_gate.airflow.json_body import read_capped
from sla_gate.airflow.transport import Call, HttpReply, Transport

_REQUESTS_BEFORE_LOGIN = 30  # a short command should not leave a session in Airflow's database
_SECONDS_BETWEEN_LOGINS = 3600
_CSRF_TOKEN = re.compile(rb'name="csrf_token"[^>]*value="([^"]+)"')
_PROBE = Call("GET", "/api/v1/dags", {"limit": 1})


class WebSession:
    def __init__(self, transport: Transport, username: str, password: str) -> None:
        self._transport = transport
        self._form = {"username": username, "password": password}
        self._cookie: Mapping[str, str] | None = None
        self._requests = 0
        self._last_login = -math.inf
        self._lock = Lock()

    def read(self, call: Call, with_password: Callable[[], HttpReply]) -> HttpReply:
        """Makes the call with the cookie, unless there is none or Airflow refuses it."""
        cookie = self._cookie
        if cookie and not (reply := self._transport.send(call, cookie)).wants_login:
            return reply
        if (reply := with_password()).ok:
            self._renew(cookie)
        return reply

    def _renew(self, failed: Mapping[str, str] | None) -> None:
        """Drops the cookie that has failed, and logs in again when that is due."""
        with self._lock:
            if self._cookie is not failed:  # another thread has logged in meanwhile
                return
            self._cookie = None
            self._requests += 1
            now = self._transport.monotonic()
            if self._requests < _REQUESTS_BEFORE_LOGIN or now - self._last_login < _SECONDS_BETWEEN_LOGINS:
                return
            self._last_login = now
        with suppress(Unreachable):
            self._cookie = self._log_in()

    def _log_in(self) -> Mapping[str, str] | None:
        send = self._transport.send
        page = send(Call("GET", "/login/", accept="text/html", consume=_csrf_token), _header({}))
        if not (page.ok and page.body):  # single sign-on has no such form
            return None
        # If anonymous users may read, an expired session would show us only what they see.
        if not send(_PROBE, _header(page.cookies)).wants_login:
            return None
        form = Call("POST", "/login/", form={**self._form, "csrf_token": page.body}, accept="text/html")
        # Over HTTPS, the form wants to have been sent from its own site.
        answer = send(form, {**_header(page.cookies), "Referer": f"{self._transport.url}/login/"})
        cookie = _header({**page.cookies, **answer.cookies})
        return cookie if send(_PROBE, cookie).ok else None


def _csrf_token(chunks: Iterator[bytes]) -> str | None:
    match = _CSRF_TOKEN.search(read_capped(chunks))
    return match[1].decode(errors="replace") if match else None


def _header(cookies: Mapping[str, str | None]) -> dict[str, str]:
    return {"Cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())}
