"""PagerDuty's Events API v2."""

from datetime import timedelta
from uuid import NAMESPACE_URL, uuid5

from sla_gate.alerts.channels import http
from sla_gate.alerts.channels.base import Channel, Delivery, SetupError
from sla_gate.alerts.message import is_over
from sla_gate.config.channels import PagerDutySettings
from sla_gate.model import Event, Notice
from sla_gate.redaction import shorten

LONGEST_SUMMARY = 1024
THROTTLED_WAIT = timedelta(seconds=30)  # when a 429 names no time


class PagerDuty(Channel):
    pages = True

    def __init__(self, settings: PagerDutySettings, timeout: timedelta) -> None:
        self._settings = settings
        self._timeout = timeout

    def send(self, delivery: Delivery) -> str:
        (notice,) = delivery.notices
        key = _dedup_key(notice)
        open_key = delivery.reference or key
        if is_over(notice):
            self._post({"event_action": "resolve", "dedup_key": open_key})
            return open_key
        if notice.event is Event.ACKNOWLEDGED:
            self._post({"event_action": "acknowledge", "dedup_key": open_key})
            return open_key
        self._post({"event_action": "trigger", "dedup_key": key, **_details(delivery)})
        if open_key != key:
            self._post({"event_action": "resolve", "dedup_key": open_key})
        return key

    def _post(self, event: dict[str, object]) -> None:
        body = {"routing_key": self._settings.routing_key.get_secret_value(), **event}
        response = http.post(self._settings.url, body, self._timeout)
        if response.accepted:
            return
        if response.status == 400 and "routing key" in response.text.lower().replace("_", " "):
            raise SetupError("HTTP 400: the routing_key is not valid")
        error = response.error()
        if response.status == 429 and error.wait is None:
            error.wait = THROTTLED_WAIT
        raise error


def _dedup_key(notice: Notice) -> str:
    """A trigger on an open key pages nobody. So whatever must page again changes the key."""
    incident = notice.incident
    key = f"sla-gate-{uuid5(NAMESPACE_URL, incident.id).hex}-{incident.severity}"
    return f"{key}-{notice.page}" if notice.page else key


def _details(delivery: Delivery) -> dict[str, object]:
    (notice,) = delivery.notices
    incident, message = notice.incident, delivery.message
    payload: dict[str, object] = {
        "summary": shorten(message.headline, LONGEST_SUMMARY),
        "source": notice.airflow,
        "severity": str(incident.severity),
    }
    if delivery.plain:
        return {"payload": payload}
    details: dict[str, str] = {}
    for fact in message.facts:  # two facts may share a label
        details[fact.label] = f"{details.get(fact.label, '')}\n{fact.text}".lstrip("\n")
    payload |= {
        "timestamp": incident.finding.since.isoformat(),
        "component": incident.dag_id or "airflow",
        "class": str(incident.kind),
        "custom_details": details,
    }
    links = [{"href": link.url, "text": link.label} for link in message.links]
    return {"payload": payload, "client": "sla-gate", "links": links}
