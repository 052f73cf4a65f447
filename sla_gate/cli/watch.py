"""`sla-gate watch`."""

import gc
import signal
from contextlib import ExitStack, closing, suppress

import click


@click.command(short_help="Run the watch and the board, without Dagster.")
@click.option(
    "--host",
    "address",
    default="127.0.0.1",
    show_default=True,
    help="Where the board listens. Any other address needs a login under `board:`.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), help="The board's port.  [default: 3001, or a free one]"
)
def watch(address: str, port: int | None) -> None:
    """Watch Airflow, send alerts and serve the board, until Ctrl-C. Edits to the rules apply at once.

    Several copies may share one store. One of them watches, and another takes over if it stops.
    """
    from sla_gate.actions import listening
    from sla_gate.config.lost_secrets import require_a_channel
    from sla_gate.doctor import setup_warnings
    from sla_gate.reload import ReloadingServices
    from sla_gate.store.leases import Role
    from sla_gate.watch import loop
    from sla_gate.watch.host import Host
    from sla_gate.web import serve_board

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        source = stack.enter_context(closing(ReloadingServices()))
        require_a_channel(source.settings)
        first = source.shared()
        url = stack.enter_context(serve_board(first.settings, address, port))
        host = stack.enter_context(closing(Host(source, Role.WATCH)))
        # Not `source.shared`, which could close the services in the middle of a pass.
        stack.enter_context(listening(lambda: host.services or first))
        for warning in setup_warnings(first.settings):
            click.echo(f"Note: {warning}", err=True)
        click.echo(f"Watching {first.settings.airflow.url}. The board is at {url}.")
        gc.freeze()  # what the imports made is never garbage
        loop.run(host)
