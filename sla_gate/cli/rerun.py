"""`sla-gate rerun`."""

import getpass
import time
from typing import TYPE_CHECKING

import click

from sla_gate.cli.shared import json_option, opened_services, print_json
from sla_gate.errors import CANNOT_TELL

if TYPE_CHECKING:
    from sla_gate.gate.rerun import Rerun
    from sla_gate.services import Services

PENDING_TRIES = 45


@click.command(short_help="Run the failed tasks of an incident's run again.")
@click.argument("incident_id", metavar="ID")
@click.option("--dry-run/--no-dry-run", default=True, help="Only --no-dry-run changes anything in Airflow.")
@json_option
def rerun(incident_id: str, dry_run: bool, as_json: bool) -> int:
    """Clear the failed tasks of the run that incident ID is about, so that Airflow runs them again.

    Tasks that succeeded are not run again. By default this only lists the tasks. Repeating the command is
    safe: it shows the rerun's state. The watch reports how the rerun ends.

    Exits 0 if the rerun has started or could start, and 3 if not.
    """
    with opened_services() as services:
        result = _when_settled(services, incident_id, dry_run)
    if as_json:
        print_json(result.as_json())
    else:
        _describe(result)
    return 0 if result.ok else CANNOT_TELL


def _when_settled(services: "Services", incident_id: str, dry_run: bool) -> "Rerun":
    """Waits a while for a request that is on its way to Airflow."""
    from sla_gate.gate import rerun as reruns

    for tries in range(PENDING_TRIES):
        result = reruns.rerun(services, incident_id, actor=getpass.getuser(), dry_run=dry_run)
        if result.decision is not reruns.RerunDecision.PENDING:
            break
        if not tries:
            click.echo("Waiting to see whether an earlier request reaches Airflow.", err=True)
        time.sleep(1)
    return result


def _describe(result: "Rerun") -> None:
    from sla_gate.gate.rerun import RerunDecision

    click.echo(result.message if result.ok else f"Error: {result.message}", err=not result.ok)
    if result.ok:
        click.echo(f"  Run: {result.run_url}")
    if result.decision is RerunDecision.DRY_RUN:
        click.echo(f"  This was a dry run. To do it: sla-gate rerun {result.incident_id} --no-dry-run")
