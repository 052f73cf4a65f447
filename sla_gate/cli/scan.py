"""`sla-gate scan`."""

from dataclasses import replace

import click

from sla_gate.cli.shared import deliver_before_exit, json_option, opened_services
from sla_gate.errors import CANNOT_TELL, UsageError


@click.command(short_help="Check all of Airflow once, then list the open incidents.")
@click.option(
    "--no-alerts", is_flag=True, help="Only list what is wrong. Send nothing and store no incident."
)
@json_option
def scan(no_alerts: bool, as_json: bool) -> int:
    """Check all of Airflow once, send the alerts, then list the open incidents.

    With no `dags:` in the rule file it checks every DAG. It never writes to Airflow. If the watch has
    other rules, and ran in the last day, the scan acts as with --no-alerts.

    Exits 0, 1 or 2 for no incident, a warning or a critical one, and 3 if Airflow could not be read.
    """
    from sla_gate.cli.status_output import print_status
    from sla_gate.config.lost_secrets import WHY, lacks_secret, require_a_channel
    from sla_gate.status import read_status
    from sla_gate.watch import scan as scanning
    from sla_gate.watch.lease import OtherRulesError

    with opened_services() as services:
        if not no_alerts:
            require_a_channel(services.settings)
        # Or it would take over from a watch that still has the login, and report an outage.
        if lacks_secret(services.settings.airflow):
            raise UsageError(f"sla-gate cannot sign in to Airflow: {WHY}.")
        done = None
        try:
            done = None if no_alerts else scanning.scan(services)
        except OtherRulesError as error:
            click.echo(f"{error} So this scan sends nothing and stores no incident.", err=True)
        if done:
            deliver_before_exit(services)
            if done.committed and done.healthy:
                services.notifier.heartbeat()
            found = read_status(services.settings, services.store, services.clock())
        else:
            with scanning.on_a_temporary_store(services) as temporary:
                done = scanning.scan(temporary)
                found = read_status(temporary.settings, temporary.store, temporary.clock())
            found = replace(found, backlog=replace(found.backlog, waiting=0))  # they went with that store
    doubt = done.blind or ("Not all of Airflow could be read in time. Scan again." if done.behind else None)
    print_status(replace(found, doubt=doubt), services.settings, as_json=as_json)
    return CANNOT_TELL if doubt else found.worst
