"""`sla-gate up`."""

import os
import signal
import time
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path

import click

from sla_gate.cli.shared import opened_store
from sla_gate.clock import utc_now

_PORT = click.IntRange(1, 65535)
_TURN_SECONDS = 0.5
_CHECK_EVERY_TURNS = 10


@click.command(short_help="Run the watch, the board and Dagster.")
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Where Dagster listens. It has no login."
)
@click.option("--port", type=_PORT, default=3000, show_default=True, help="Dagster's port.")
@click.option(
    "--board-port", type=_PORT, help="The board's port, on loopback.  [default: 3001, or a free one]"
)
def up(host: str, port: int, board_port: int | None) -> None:
    """Run the watch, the board and Dagster on your settings, until Ctrl-C.

    A server that exits is started again. Dagster's sensor takes over while the watch is down.
    """
    from sla_gate.config.lost_secrets import require_a_channel
    from sla_gate.reload import ReloadingServices
    from sla_gate.servers.dagster_servers import CODE_SERVER, DagsterServers
    from sla_gate.servers.monitor import Monitor
    from sla_gate.servers.processes import free_port
    from sla_gate.servers.watch_server import WATCH, WatchServer

    # Opened first, so that a mistake in the settings is one sentence here and not a failed code location.
    with opened_store() as (settings, _):
        require_a_channel(settings)
        home = Path(os.environ.get("DAGSTER_HOME") or settings.dagster_home).absolute()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    env = {**os.environ, **({"SLA_GATE_DAGSTER_URL": settings.dagster_url} if settings.dagster_url else {})}
    dagster = DagsterServers(home, Path.cwd(), env, host=host, port=port)
    board_port = board_port or (free_port() if port == 3001 else None)
    watch = WatchServer(dagster.logs, Path.cwd(), dagster.env, port=board_port)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        dagster.prepare()
        stack.enter_context(watch)
        click.echo(watch.processes.new_output(WATCH), nl=False)
        stack.enter_context(dagster)
        click.echo(f"Dagster's UI is at {dagster.url}, and the logs are in {dagster.logs}.")
        source, monitor = (
            ReloadingServices(),
            stack.enter_context(closing(Monitor(dagster.code_server_answers))),
        )
        for turn in count():
            for processes, name in ((watch.processes, WATCH), (dagster.processes, CODE_SERVER)):
                click.echo(processes.new_output(name), nl=False, err=True)  # alerts, when no channel is set
                processes.rotate_large_logs()
                for stopped in processes.restart_stopped():
                    click.echo(
                        f"{stopped} stopped and was restarted; see {processes.log(stopped)}.", err=True
                    )
            if turn % _CHECK_EVERY_TURNS == 0:
                monitor.check(source.current_settings(), utc_now())
            time.sleep(_TURN_SECONDS)
