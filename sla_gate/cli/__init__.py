"""The `sla-gate` command. Each command imports what it needs when it runs, so that the others start fast."""

import atexit
import gc
import logging
import sys
import traceback
from importlib import import_module
from pkgutil import iter_modules
from typing import NoReturn

import click

from sla_gate.errors import CANNOT_TELL, SlaGateError
from sla_gate.redaction import redact


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="sla-gate")
def cli() -> None:
    """Watch Apache Airflow from outside, and alert when a DAG fails, is late or never starts.

    Settings come from the environment or ./.env (AIRFLOW_BASE_URL, AIRFLOW_USERNAME, AIRFLOW_PASSWORD,
    SLACK_WEBHOOK_URL), and rules from ./sla-gate.yaml or SLA_GATE_CONFIG.
    """


for _module in iter_modules(__path__, f"{__name__}."):
    for _member in vars(import_module(_module.name)).values():
        if isinstance(_member, click.Command):
            cli.add_command(_member)


def main() -> NoReturn:
    """Exit codes 0 to 2 are verdicts, so every other ending, bad usage included, is 3."""
    # A fifth of a short command's time would go to collecting what its imports made, which is never garbage.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    logging.getLogger("sla_gate").addHandler(logging.StreamHandler())
    # It prints a traceback for a Ctrl-C that comes while a connection closes.
    logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)
    try:
        sys.exit(cli(prog_name="sla-gate", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
    except SlaGateError as error:
        click.echo(f"Error: {error}", err=True)
    except click.Abort:
        click.echo("Stopped.", err=True)
    except Exception:
        click.echo(redact(traceback.format_exc()), err=True)
    sys.exit(CANNOT_TELL)
