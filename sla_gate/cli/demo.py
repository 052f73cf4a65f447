"""`sla-gate demo`."""

import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click


@click.command(short_help="See it work, on a real Airflow that it installs and starts for you.")
@click.option("--airflow", "version", metavar="VERSION", help="The Airflow to run, such as 2.11.2. [3.4.1]")
@click.option("--exit", "then_exit", is_flag=True, help="Stop after the tour.")
def demo(version: str | None, then_exit: bool) -> None:
    """Start a real Airflow, the board, the Dagster UI and an alert inbox, and give a tour of them.

    It all runs on loopback, in a new temporary folder, and uses none of your settings. It then stays up until
    Ctrl-C. Exits 3 if a step does not go as it should.
    """
    from sla_gate.demo.airflow_install import DEFAULT_VERSION, Release
    from sla_gate.demo.console import Narrator
    from sla_gate.demo.environment import started_environment
    from sla_gate.demo.home import Home
    from sla_gate.demo.tour import Tour

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    release, narrator = Release.named(version or DEFAULT_VERSION), Narrator()
    if not release.installed:
        click.echo(f"Installing Airflow {release.version} in {release.folder}. This happens once.")
        release.install()
    # It is kept afterwards, for the report and the logs.
    home = Home(Path(tempfile.mkdtemp(prefix="sla-gate-demo-")).resolve())
    click.echo(f"Starting Airflow {release.version} and Dagster in {home.folder}.\n")
    with started_environment(home, release.version) as environment:
        airflow = environment.airflow
        narrator.address("Airflow", f"{airflow.url}  (user {airflow.username}, password {airflow.password})")
        narrator.address("Board", environment.watch.url)
        narrator.address("Dagster", f"{environment.dagster.url}/runs")
        narrator.address("Alerts", f"{environment.inbox.url}  (what Slack would get)")
        Tour(environment, narrator).play()
        if then_exit:
            return
        with suppress(KeyboardInterrupt):
            narrator.part("Your turn.", "It all stays up until Ctrl-C. In another terminal:")
            for line in (f". {home.activator}", "sla-gate status", "sla-gate check hidden_failure"):
                narrator.command(line)
            while True:
                environment.check_servers()
                time.sleep(0.5)
