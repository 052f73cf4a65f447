"""Daily chains of DAGs on the fake Airflow."""

from datetime import timedelta
from textwrap import dedent, indent

from sla_gate.alerts import plain_text, render
from sla_gate_tests.gate.logs import give_log

DAY, HOUR, MINUTE = timedelta(days=1), timedelta(hours=1), timedelta(minutes=1)
ORDERS, RATES = "s3://lake/orders", "s3://lake/rates"
LINKS = "asset", "sensor", "trigger", "depends_on"
CHANNELS = """
channels:
  data: {type: log}
  finance: {type: log}
  finance_pager: {type: log, min_severity: critical}
dags:
"""


class Pipeline:
    """`ingest` runs at 02:00 for 30 minutes. Each DAG behind it works for an hour."""

    def __init__(self, scene, days=3):
        self.scene, self.airflow, self.midnight = scene, scene.airflow, scene.now
        self.links, self._days = {}, days
        self.add_source("ingest", ORDERS)

    def rules(self, *rules, ingest="{match: ingest, notify: [data]}"):
        lines = "".join(f"- {rule}\n" for rule in (ingest, *rules) if rule)
        self.scene.rules(dedent(CHANNELS) + indent(lines, "  "))

    def past_days(self):
        return [self.midnight - days * DAY for days in range(self._days, 0, -1)]

    def add_source(self, dag_id, asset):
        self.airflow.add_dag(dag_id, schedule="0 2 * * *", next_due=self.midnight + 2 * HOUR, owners=("ana",))
        self.airflow.add_asset(asset, (dag_id, "pull"))
        for day in self.past_days():
            self._past_run(dag_id, "scheduled", day + 2 * HOUR, {"pull": 30 * MINUTE, "start": 30 * MINUTE})

    def add(self, dag_id, link, upstream="ingest", *, ready=2.5 * HOUR):
        """`ready` is the time of day at which its upstream usually delivers."""
        airflow, self.links[dag_id] = self.airflow, link
        airflow.add_dag(dag_id)
        airflow.add_asset(f"s3://lake/{dag_id}", (dag_id, "pull"))
        if link == "asset":
            airflow.schedule_on(dag_id, ORDERS if upstream == "ingest" else f"s3://lake/{upstream}")
        elif link == "sensor":
            airflow.update_dag(dag_id, schedule="0 2 * * *", next_due=self.midnight + 2 * HOUR)
            airflow.add_sensor(dag_id, "wait", upstream, task_ids=["pull"])
        elif link == "trigger":
            airflow.add_trigger(upstream, "start", dag_id)
        for day in self.past_days():
            if link == "sensor":
                waited = ready - 2 * HOUR
                self._past_run(dag_id, "scheduled", day + 2 * HOUR, {"wait": waited, "pull": waited + HOUR})
            else:
                run_type = {"asset": "data", "trigger": "triggered"}.get(link, "manual")
                self._past_run(dag_id, run_type, day + ready + MINUTE, {"pull": HOUR, "start": HOUR})

    def begin(self):
        """The watch starts at 01:00, and Airflow creates the scheduled runs at 02:00."""
        self.scene.begin("01:00")
        self.poll()
        self.scene.now = self.scene.time("02:00")
        for dag in list(self.airflow.dags.values()):
            if dag.next_due == self.scene.now and not dag.paused:
                self.start_scheduled(dag.dag_id)
        self.poll()

    def start_scheduled(self, dag_id, waits_for=None):
        due = self.airflow.dags[dag_id].next_due
        self.airflow.add_run(
            dag_id, "today", "running", run_type="scheduled", due=due, started=self.scene.now
        )
        self.airflow.update_dag(dag_id, next_due=due + DAY)
        if self.links.get(dag_id) == "sensor":
            self.airflow.set_task(dag_id, "today", "wait", "up_for_reschedule", waits_for=[waits_for or due])
            self.airflow.set_task(dag_id, "today", "pull", None)
        else:
            self.airflow.set_task(dag_id, "today", "pull", "running")

    def fail(self, dag_id="ingest", task_id="pull"):
        self.airflow.set_task(dag_id, "today", task_id, "failed")
        if task_id != "wait":  # a sensor's log says which run it waits for
            give_log(self.airflow, dag_id, "today", task_id)
        self.airflow.update_run(dag_id, "today", "failed")

    def rerun(self, dag_id="ingest"):
        self.airflow.clear_run(dag_id, "today")
        self.airflow.update_run(dag_id, "today", "running")
        self.airflow.set_task(dag_id, "today", "pull", "running")

    def succeed(self, dag_id="ingest"):
        for task_id in ("pull", "start"):
            self.airflow.set_task(dag_id, "today", task_id, "success")
        self.airflow.update_run(dag_id, "today", "success")

    def release(self, dag_id):
        """Its upstream has delivered, so it begins its work."""
        if (link := self.links[dag_id]) == "sensor":
            self.airflow.set_task(dag_id, "today", "wait", "success")
        elif link == "asset":
            self.airflow.add_asset_run(dag_id, "today", "running")
        else:
            self.airflow.add_run(
                dag_id, "today", "running", run_type="triggered" if link == "trigger" else "manual"
            )
        self.airflow.set_task(dag_id, "today", "pull", "running")

    def poll(self):
        while self.scene.poll().behind:
            pass

    def until(self, clock, every=DAY):
        while self.scene.now < self.scene.time(clock):
            self.scene.now = min(self.scene.now + every, self.scene.time(clock))
            self.poll()

    def at(self, clock, happening, *arguments):
        self.scene.now = self.scene.time(clock)
        happening(*arguments)
        self.poll()

    @property
    def sent(self):
        """Every message but reminders and endings."""
        return [
            f"{m.time} {m.channel} {m.notice.incident.dag_id} {m.kind}" + " blocked" * m.notice.blocked
            for m in self.scene.alerts
        ]

    def text(self, index):
        return plain_text(render(self.scene.alerts[index].notice))

    def _past_run(self, dag_id, run_type, start, tasks):
        run_id, end = f"{start:%d}", start + max(tasks.values())
        self.airflow.add_run(
            dag_id, run_id, "success", run_type=run_type, started=start, ended=end, updated=end
        )
        for task_id, took in tasks.items():
            times = {"started": start, "ended": start + took, "updated": start + took}
            self.airflow.set_task(dag_id, run_id, task_id, "success", **times)
