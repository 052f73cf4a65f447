"""A proxy that injects a fault into one chosen request to Airflow, or into its reply."""

import threading
import time

import httpx

NETWORK_FAULTS = ("5xx", "429", "html", "cut body", "slow body", "lost reply", "expired token")
_HOP_HEADERS = (
    "host",
    "content-length",
    "content-encoding",
    "transfer-encoding",
    "connection",
    "accept-encoding",
)


class Proxy:
    def __init__(self, upstream):
        self.upstream = upstream
        self.tokens = set()
        self.fired = False
        self._http = httpx.Client(timeout=60, trust_env=False)
        self._lock = threading.Lock()
        self.arm(None)

    def arm(self, fault, *, skip=0, times=1, only_writes=False):
        """After `skip` good requests, the next `times` get the fault. Three outlast the retries."""
        self._fault, self._skip, self._times, self._only_writes = fault, skip, times, only_writes
        self.fired = False

    def handle(self, request):
        fault = self._take(request)
        if fault == "5xx":
            return httpx.Response(503, html="<h1>Service Unavailable</h1>")
        if fault == "429":
            return httpx.Response(429, headers={"Retry-After": "1"}, text="slow down")
        if fault == "expired token":
            return httpx.Response(401, json={"detail": "Token Expired"})
        reply = self._forward(request)
        if fault == "lost reply":
            raise httpx.ReadError("lost")
        headers = {name: value for name, value in reply.headers.items() if name not in _HOP_HEADERS}
        if fault == "html":
            # As a careless gateway would, it echoes the request's credentials.
            return httpx.Response(200, html=f"<pre>Sign in. You sent {dict(request.headers)}</pre>")
        if fault in ("cut body", "slow body"):
            return httpx.Response(
                reply.status_code, headers=headers, content=_cut_or_slow(reply.content, fault)
            )
        return httpx.Response(reply.status_code, headers=headers, content=reply.content)

    def _take(self, request):
        with self._lock:
            if self._only_writes and not (request.method == "POST" and request.url.path.endswith("/dagRuns")):
                return None
            self._skip -= 1
            if self._fault is None or not -self._times <= self._skip < 0:
                return None
            self.fired = True
            return self._fault

    def _forward(self, request):
        if credential := request.headers.get("Authorization", "").partition(" ")[2]:
            self.tokens.add(credential)
        headers = {name: value for name, value in request.headers.items() if name not in _HOP_HEADERS}
        url = self.upstream + request.url.raw_path.decode()
        return self._http.request(request.method, url, headers=headers, content=request.content)


def _cut_or_slow(body, fault):
    yield body[: len(body) // 2]
    if fault == "slow body":
        time.sleep(1)
        yield body[len(body) // 2 :]
