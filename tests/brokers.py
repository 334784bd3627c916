"""A real Mosquitto on a loopback port, for the length of a test."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import pytest


def program(name):
    found = shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))
    if found is None:
        pytest.skip(f"{name} is not installed")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


QUICK = "allow_anonymous true\nset_tcp_nodelay true\nmax_queued_messages 100000"


class Mosquitto:
    """With no `settings` it is Mosquitto as installed, which batches small packets."""

    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._command = [program("mosquitto"), "-c", folder / "mosquitto.conf"]
        # As root it would turn into a user who cannot read the test's files.
        head = f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1"
        self._command[-1].write_text(f"{head}\n{settings}\n")

    def start(self):
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port), 20)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
