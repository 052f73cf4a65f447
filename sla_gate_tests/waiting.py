"""Waits for what happens in real time: in another thread, another process or a real Airflow."""

import time


def eventually(read, seconds=60, every=0.25):
    """The first true value of `read()`. It asks seldom enough not to slow a server down."""
    deadline = time.monotonic() + seconds
    while not (value := read()):
        assert time.monotonic() < deadline, f"it did not happen in {seconds} s"
        time.sleep(every)
    return value


def soon(read):
    """Like `eventually`, for the work of a thread in this process."""
    return eventually(read, seconds=20, every=0.005)
