"""The process that the fault run kills. Its waits are short, so that a run takes a minute and not an hour."""

import logging
import sys
from datetime import timedelta
from pathlib import Path

from sla_gate.alerts import Notifier, Timing
from sla_gate.store import Store
from sla_gate_tests.alerts.alerting import settings_in

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    settings = settings_in(Path(sys.argv[1]))
    timing = Timing(
        request=timedelta(seconds=1), lease=timedelta(seconds=2), first_backoff=timedelta(seconds=0.01)
    )
    Notifier(settings, Store.open(settings), timing=timing).drain(600)
