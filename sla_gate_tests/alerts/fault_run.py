"""Sends 1,000 alerts from two processes through a receiver that fails in every way, and kills the senders.

python -m sla_gate_tests.alerts.fault_run
"""

import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event as Signal

from sla_gate.clock import utc_now
from sla_gate.model import Event
from sla_gate_tests.alerts.alerting import Alerting
from sla_gate_tests.alerts.notices import notice
from sla_gate_tests.alerts.services import AlertmanagerReceiver

LIFE = (Event.OPENED, Event.UPDATED, Event.REMINDER, Event.ENDED)
FAULTS = {"busy": 50, "error": 50, "hang": 10, "drop": 30, "cut": 10, "kill before": 5, "kill after": 5}
SENDER = [sys.executable, "-m", "sla_gate_tests.alerts.fault_run_sender"]


class Receiver(AlertmanagerReceiver):
    retry_after = "0"

    def __init__(self):
        super().__init__()
        self.met = Counter()
        self.cut = set()  # places in `accepted` whose sender could not record them
        self.wants_a_kill = Signal()
        self.killed = Signal()

    def next_fault(self):
        self.fault = super().next_fault()
        self.met[self.fault] += 1
        if self.fault == "kill before":
            self.have_senders_killed()
            return "drop"
        return self.fault

    def take(self, request, body):
        answer = super().take(request, body)
        if self.fault in ("cut", "kill after"):
            self.cut.add(len(self.accepted) - 1)
        if self.fault == "kill after":
            self.have_senders_killed()
        return answer

    def have_senders_killed(self):
        self.killed.clear()
        self.wants_a_kill.set()
        self.killed.wait(10)


def run(folder, alerts, faults, processes=1, at_random_kills=0):
    chance = random.Random(1)
    schedule = [*Counter(faults).elements(), *[None] * (alerts - faults["cut"] - faults["kill after"] - 10)]
    chance.shuffle(schedule)
    kill_at = sorted(chance.sample(range(1, alerts - 10), at_random_kills))
    with closing(Alerting(folder)) as alerting, Receiver() as receiver:
        receiver.faults.extend(schedule)
        alerting.configure(team=receiver.settings)
        alerting.now = utc_now()
        alerting.enqueue(*(notice(f"dag_{i}", event) for i in range(alerts // len(LIFE)) for event in LIFE))
        deadline = time.monotonic() + 30 + alerts / 2
        while alerting.backlog.waiting and time.monotonic() < deadline:
            senders = [subprocess.Popen([*SENDER, folder]) for _ in range(processes)]
            at_random = False
            while not (at_random or receiver.wants_a_kill.wait(0.02)) and time.monotonic() < deadline:
                at_random = bool(kill_at) and len(receiver.accepted) >= kill_at[0]
                if all(sender.poll() is not None for sender in senders):
                    break
            for sender in senders:
                sender.kill()
            for sender in senders:
                sender.wait()
            receiver.wants_a_kill.clear()
            receiver.killed.set()
            if at_random:
                kill_at.pop(0)
                time.sleep(0.2)  # for a request that was already on the wire
                receiver.met["kill at a random moment"] += 1
                receiver.cut.add(len(receiver.accepted) - 1)
    return tally(receiver, alerts)


def tally(receiver, alerts):
    counts, step, place = Counter(), {}, {}
    for index, body in enumerate(receiver.accepted):
        incident, event = body["commonLabels"]["incident"], body["commonAnnotations"]["event"]
        if (incident, event) in place:
            explained = place[incident, event] in receiver.cut
            counts["doubles after a cut" if explained else "other doubles"] += 1
        counts["out of order"] += LIFE.index(event) - step.get(incident, -1) not in (0, 1)
        step[incident], place[incident, event] = LIFE.index(event), index
    results = ("out of order", "doubles after a cut", "other doubles")
    faults = {fault: count for fault, count in sorted(receiver.met.items(), key=str) if fault}
    return {
        "alerts": alerts,
        "lost": alerts - len(place),
        **{name: counts[name] for name in results},
        **faults,
    }


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        for name, count in run(Path(home), 1000, FAULTS, processes=2, at_random_kills=10).items():
            print(f"{count:6}  {name}")
