"""The sensor that takes over from `sla-gate watch`, and the asset whose check lists the open incidents."""

import hashlib
from datetime import timedelta
from threading import Lock, Thread

import dagster as dg

from sla_gate.config.lost_secrets import require_a_channel
from sla_gate.defs.incidents_check import CHECK, check_result, error_of, where_to_look
from sla_gate.defs.names import DEFAULT_DAG, Names
from sla_gate.gate.dead_gates import close_dead_gates
from sla_gate.humanize import plural
from sla_gate.reload import ReloadingServices
from sla_gate.services import Services
from sla_gate.status import Status, read_status
from sla_gate.store import StoreError
from sla_gate.store.leases import Role
from sla_gate.watch import loop
from sla_gate.watch.host import Host

WAIT_SECONDS = 10
DELIVERY_SECONDS = 1.5
REFRESH_EVERY = timedelta(minutes=5)  # while incidents are open, so that their ages stay about right


def watch_definitions(names: Names, source: ReloadingServices) -> dg.Definitions:
    airflow = dg.AssetSpec(
        names.of("airflow"),
        group_name=names.of("sla_gate"),
        description=where_to_look(source.settings),
        kinds={"airflow"},
    )
    watch = _BackgroundWatch(Host(source, Role.SENSOR))

    @dg.asset_check(
        asset=airflow.key,
        name=CHECK,
        description="Passes while the watch is running and no incident is open.",
    )
    def incidents() -> dg.AssetCheckResult:
        with source.for_one_run() as services:
            return dg.AssetCheckResult(**check_result(_status(services), services.settings))

    # Just under the daemon's 5 s beat, so that a tick that began a moment late does not cost the next one.
    @dg.sensor(
        name=names.of("airflow_watch"),
        minimum_interval_seconds=4,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def airflow_watch(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Publishes the check `incidents`, and watches Airflow whenever no `sla-gate watch` process does."""

        def has_ended(launch_id: str) -> bool:
            run = context.instance.get_run_by_id(launch_id)
            return run is not None and run.is_finished

        require_a_channel(source.current_settings())
        watch.tick()
        try:
            services = watch.host.services or source.shared()
            close_dead_gates(services, has_ended)  # only Dagster knows that a run was cancelled
            services.notifier.deliver(DELIVERY_SECONDS)
            status = _status(services)
        except StoreError as error:
            # Raising would add a traceback to the daemon's log every 5 s.
            failed = dg.AssetCheckEvaluation(airflow.key, CHECK, passed=False, description=str(error))
            return _report(context, "no store", failed, str(error))
        gated, rival = services.settings.rules.gated() or (DEFAULT_DAG,), watch.host.lease.rival
        note = f"{plural(len(status.incidents), 'open incident')}. {status.doubt or ''}".strip()
        note += f" On standby: {rival} is watching." if rival else ""
        state = _digest(status, gated)
        if state != context.cursor:
            context.instance.add_dynamic_partitions(names.partitions.name or "", gated)
        if status.doubt and not status.incidents and not context.cursor:
            return dg.SensorResult(skip_reason=note)  # nothing is known yet
        result = check_result(status, services.settings)
        return _report(context, state, dg.AssetCheckEvaluation(airflow.key, CHECK, **result), note)

    return dg.Definitions(assets=[airflow], asset_checks=[incidents], sensors=[airflow_watch])


class _BackgroundWatch:
    """Passes run in a thread that outlives the tick, so a slow Airflow holds up no other sensor for long."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self._lock = Lock()
        self._thread: Thread | None = None

    def tick(self) -> None:
        with self._lock:
            if not (self._thread and self._thread.is_alive()):
                self._thread = Thread(target=loop.tick, args=(self.host,), name="watch", daemon=True)
                self._thread.start()
            thread = self._thread
        thread.join(WAIT_SECONDS)


def _status(services: Services) -> Status:
    return read_status(services.settings, services.store, services.clock())


def _digest(status: Status, gated: tuple[str, ...]) -> str:
    found = [view.incident for view in status.incidents]
    shown = [(one.id, one.severity, one.count, error_of(one)) for one in found]
    period = min((status.now - one.opened_at for one in found), default=timedelta(0)) // REFRESH_EVERY
    return hashlib.sha256(repr([gated, shown, period, bool(status.doubt)]).encode()).hexdigest()


def _report(
    context: dg.SensorEvaluationContext, state: str, evaluation: dg.AssetCheckEvaluation, note: str
) -> dg.SensorResult:
    """Writing an event is slow, so the check is reported only when it changes."""
    events = [] if state == context.cursor else [evaluation]
    return dg.SensorResult(skip_reason=note, asset_events=events, cursor=state)
