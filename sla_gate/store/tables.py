"""The tables. Names are prefixed so that they can share a database with Dagster's."""

from datetime import datetime, timezone
from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()


class Moment(sa.TypeDecorator[datetime]):
    """An aware time, stored as UTC."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(timezone.utc).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and datetime.combine(value, value.time(), timezone.utc)  # far quicker than `replace`


def airflow_id(*, primary_key: bool = False) -> sa.Column[Any]:
    return sa.Column(
        "airflow_id", sa.ForeignKey("sla_gate_airflows.id"), primary_key=primary_key, nullable=False
    )


airflows = sa.Table(
    "sla_gate_airflows",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("url", sa.Text, nullable=False, unique=True),
    sa.Column("cursor", sa.Text),
    sa.Column("cursor_version", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("passed_at", Moment),
)

incidents = sa.Table(
    "sla_gate_incidents",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    airflow_id(),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("dag_id", sa.Text),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("run_id", sa.Text),
    sa.Column("severity", sa.Text, nullable=False),
    sa.Column("opened_at", Moment, nullable=False),
    sa.Column("began_at", Moment),
    sa.Column("ended_at", Moment),
    sa.Column("ending", sa.Text),
    sa.Column("count", sa.Integer, nullable=False),
    sa.Column("first_due", Moment),
    sa.Column("last_due", Moment),
    sa.Column("caused_by", sa.Text),
    sa.Column("inhibited", sa.Boolean, nullable=False),
    sa.Column("acknowledged_by", sa.Text),
    sa.Column("acknowledged_at", Moment),
    sa.Column("snoozed_until", Moment),
    sa.Column("finding", sa.Text, nullable=False),  # JSON, whose shape depends on the detector
    sa.Column("tracked", sa.Boolean, nullable=False),
    sa.Column("tracking", sa.Text, nullable=False),  # JSON: the rest of its IncidentState
    sa.Index("sla_gate_incidents_tracked", "airflow_id", "tracked"),
    sa.Index("sla_gate_incidents_ended", "airflow_id", "ended_at"),
    sa.Index("sla_gate_incidents_cause", "airflow_id", "caused_by"),
)

incident_events = sa.Table(
    "sla_gate_incident_events",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    airflow_id(),
    sa.Column("incident_id", sa.Text, nullable=False),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("at", Moment, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("channel", sa.Text),
    sa.Column("text", sa.Text, nullable=False),
    sa.Index("sla_gate_incident_events_of", "airflow_id", "incident_id"),
)

problems = sa.Table(
    "sla_gate_problems",
    metadata,
    airflow_id(primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("incident_id", sa.Text, nullable=False),
    sa.Column("shared_id", sa.Text),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("dag_id", sa.Text),
    sa.Column("run_id", sa.Text),
    sa.Column("task_id", sa.Text),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("error", sa.Text),
    sa.Column("error_key", sa.Text),
    sa.Column("since", Moment, nullable=False),
    sa.Column("covers", Moment),
    sa.Column("opened_at", Moment, nullable=False),
    sa.Column("diagnose_at", Moment),  # when its log is to be read again
    sa.Column("problem", sa.Text, nullable=False),  # a Problem; the other columns are made from it
    sa.Index("sla_gate_problems_key", "airflow_id", "key"),
    sa.Index("sla_gate_problems_incident", "airflow_id", "incident_id", "state", "since"),
    sa.Index("sla_gate_problems_shared", "airflow_id", "shared_id", "state", "since"),
    sa.Index("sla_gate_problems_run", "airflow_id", "dag_id", "run_id"),
    sa.Index("sla_gate_problems_data", "airflow_id", "dag_id", "state", "covers"),
    sa.Index("sla_gate_problems_error", "airflow_id", "dag_id", "error_key", "since"),
    sa.Index("sla_gate_problems_diagnose", "airflow_id", "diagnose_at"),
)

silences = sa.Table(
    "sla_gate_silences",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    airflow_id(),
    sa.Column("pattern", sa.Text, nullable=False),
    sa.Column("kind", sa.Text),
    sa.Column("since", Moment),
    sa.Column("until", Moment, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("author", sa.Text, nullable=False),
)

sessions = sa.Table(
    "sla_gate_sessions",
    metadata,
    airflow_id(primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("until", Moment, nullable=False),
)

audits = sa.Table(
    "sla_gate_audits",
    metadata,
    airflow_id(primary_key=True),
    sa.Column("launch_id", sa.Text, primary_key=True),
    sa.Column("launched_by", sa.Text, nullable=False),
    sa.Column("dag_id", sa.Text, nullable=False),
    sa.Column("run_id", sa.Text),
    sa.Column("sla_seconds", sa.Float, nullable=False),
    sa.Column("opened_at", Moment, nullable=False),
    sa.Column("seen_at", Moment, nullable=False),
    sa.Column("closed_at", Moment),
    sa.Column("verdict", sa.Text),
    sa.Column("reason", sa.Text),
    sa.Column("duration_seconds", sa.Float),
    sa.Column("retry_decision", sa.Text),
    sa.Column("retry_run_id", sa.Text),
    sa.Index("sla_gate_audits_closed", "airflow_id", "closed_at"),
)

claims = sa.Table(
    "sla_gate_claims",
    metadata,
    airflow_id(primary_key=True),
    sa.Column("dag_id", sa.Text, primary_key=True),
    sa.Column("failed_run_id", sa.Text, primary_key=True),
    sa.Column("claimed_at", Moment, nullable=False),
    sa.Column("started", sa.Boolean, nullable=False),
)

reruns = sa.Table(
    "sla_gate_reruns",
    metadata,
    airflow_id(primary_key=True),
    sa.Column("dag_id", sa.Text, primary_key=True),
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("failure", sa.Text, primary_key=True),
    sa.Column("task_count", sa.Integer, nullable=False),
    sa.Column("incident_id", sa.Text, nullable=False),
    sa.Column("request_id", sa.Text),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("claimed_at", Moment, nullable=False),
    sa.Column("seen_at", Moment, nullable=False),
    sa.Column("started", sa.Boolean, nullable=False),
    sa.Column("reported", sa.Boolean, nullable=False),
    sa.Index("sla_gate_reruns_reported", "airflow_id", "reported"),
)

followed = sa.Table(
    "sla_gate_followed",
    metadata,
    airflow_id(primary_key=True),
    sa.Column("dag_id", sa.Text, primary_key=True),
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("retry_of", sa.Text),
    sa.Column("sla_seconds", sa.Float, nullable=False),
    sa.Column("since", Moment, nullable=False),
)

# The outbox. A row is deleted once it is sent.
alerts = sa.Table(
    "sla_gate_outbox",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    airflow_id(),
    sa.Column("channel", sa.Text, nullable=False),
    sa.Column("incident_id", sa.Text, nullable=False),
    sa.Column("urgent", sa.Boolean, nullable=False),
    sa.Column("notice", sa.Text, nullable=False),
    sa.Column("queued_at", Moment, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("reached", sa.JSON, nullable=False),
    sa.Column("parked_at", Moment),
    sa.Column("reason", sa.Text),
    sa.Index("sla_gate_outbox_queue", "airflow_id", "channel", "incident_id"),
    # Ids give the order, and a late sender must not find its id on a newer row.
    sqlite_autoincrement=True,
)

channels = sa.Table(
    "sla_gate_channels",
    metadata,
    airflow_id(primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("state", sa.Text, nullable=False),
)

references = sa.Table(
    "sla_gate_references",
    metadata,
    airflow_id(primary_key=True),
    sa.Column("channel", sa.Text, primary_key=True),
    sa.Column("incident_id", sa.Text, primary_key=True),
    sa.Column("reference", sa.Text, nullable=False),
    sa.Column("at", Moment, nullable=False),
)

heartbeats = sa.Table(
    "sla_gate_heartbeats",
    metadata,
    airflow_id(primary_key=True),
    sa.Column("at", Moment, nullable=False),
)
