import signal
import subprocess
import sys

import psutil
import pytest

from sla_gate.servers.processes import LARGEST_LOG_BYTES, ProcessError, Processes
from sla_gate_tests.waiting import eventually

# Like Airflow, it has a child in a session of its own. It logs both process ids.
SERVER = """
import os, subprocess, time
child = subprocess.Popen(["sleep", "60"], start_new_session=True)
print(os.getpid(), child.pid, flush=True)
time.sleep(60)
"""

OWNER = """
import pathlib, sys, time
from sla_gate.servers.processes import Processes
with Processes(pathlib.Path(sys.argv[1])) as processes:
    processes.start("server", [sys.executable, "-c", sys.argv[2]])
    processes.wait_until("server", processes.log("server").read_text)
    print("up", flush=True)
    time.sleep(60)
"""


def family(folder):
    return [psutil.Process(int(pid)) for pid in (folder / "server.log").read_text().split()]


def survivors(processes):
    _, left = psutil.wait_procs(processes, timeout=10)
    return [process for process in left if process.status() != psutil.STATUS_ZOMBIE]


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as processes:
        yield processes


def test_leaving_the_block_ends_a_server_and_its_children(tmp_path):
    with Processes(tmp_path) as processes:
        processes.start("server", [sys.executable, "-c", SERVER])
        processes.wait_until("server", processes.log("server").read_text)
        started = family(tmp_path)
    assert survivors(started) == []


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_server_outlives_its_owner(tmp_path, how):
    with subprocess.Popen([sys.executable, "-c", OWNER, tmp_path, SERVER], stdout=subprocess.PIPE) as owner:
        assert owner.stdout.readline() == b"up\n"
        started = family(tmp_path)
        owner.send_signal(how)
    assert survivors(started) == []


def test_a_server_that_dies_at_start_shows_the_end_of_its_log(processes):
    processes.start("server", ["sh", "-c", "echo port is taken; exit 1"])
    with pytest.raises(ProcessError, match=r"(?s)server stopped unexpectedly.*port is taken"):
        processes.wait_until("server", lambda: False)


def test_a_server_that_is_never_ready_is_given_up_on(processes):
    processes.start("server", ["sleep", "60"])
    with pytest.raises(ProcessError, match="server was not ready after 0 s"):
        processes.wait_until("server", lambda: False, within=0)


def test_a_failed_command_shows_the_end_of_its_log(processes):
    with pytest.raises(ProcessError, match=r"(?s)install failed.*\n100$") as raised:
        processes.run("install", ["sh", "-c", "seq 100; exit 1"])
    assert "\n1\n" not in str(raised.value)


def test_a_stopped_server_can_be_started_again(processes):
    processes.start("server", ["sleep", "60"])
    processes.stop("server")
    processes.check()
    processes.run("server", ["echo", "again"])
    assert processes.log("server").read_text() == "again\n"


def test_a_server_that_exits_is_restarted_but_not_in_a_tight_loop(processes):
    processes.start("server", ["echo", "up"])
    eventually(processes.restart_stopped)
    eventually(lambda: processes.log("server").read_text() == "up\nup\n")
    assert processes.restart_stopped() == []


def test_a_large_log_is_rotated_under_the_server_that_writes_it(processes, tmp_path):
    script = f"head -c {LARGEST_LOG_BYTES + 1} /dev/zero; until [ -e go ]; do sleep 0.05; done; echo later"
    processes.start("server", ["sh", "-c", script])
    eventually(lambda: processes.log("server").stat().st_size > LARGEST_LOG_BYTES)
    processes.new_output("server")
    processes.rotate_large_logs()
    (tmp_path / "go").touch()

    assert eventually(lambda: processes.new_output("server")) == "later\n"
    assert (tmp_path / "server.log.1").stat().st_size == LARGEST_LOG_BYTES + 1
