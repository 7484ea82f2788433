"""Running the real `owcl` command."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from owcl_stream import OwclError


class Owcl:
    def __init__(self, config=None):
        self._config = {"OWCL_CONFIG": str(config)} if config else {}
        self.prefix = []  # a wrapper command to run it with

    def __call__(self, *arguments, status=0):
        """Run a command, and return the JSON lines that it prints."""
        return [
            json.loads(line) for line in self.run(*arguments, status=status).stdout.splitlines()
        ]

    def run(self, *arguments, status=0):
        done = subprocess.run(**self._call(arguments), capture_output=True)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def refuses(self, *arguments, status=1):
        """Run a command that must fail, and return its single line of error."""
        done = self.run(*arguments, status=status)
        assert not done.stdout
        assert len(done.stderr.splitlines()) == 1, done.stderr
        return done.stderr

    @contextmanager
    def running(self, *arguments, log=None):
        child = subprocess.Popen(**self._call(arguments), stdout=subprocess.DEVNULL, stderr=log)
        try:
            yield child
        finally:
            child.terminate()
            child.wait()

    @contextmanager
    def serving(self, *arguments):
        """Yield a running command, with its console's `address`, and `said` to read its log."""
        with tempfile.NamedTemporaryFile() as log, self.running(*arguments, log=log) as child:
            said = Path(log.name).read_text
            child.address = eventually(lambda: re.search(r"console is at (\S+)\n", said()))[1]
            child.said = said
            yield child
            assert "Traceback" not in said(), said()

    def _call(self, arguments):
        command = [*self.prefix, sys.executable, "-m", "owcl_stream.cli", *map(str, arguments)]
        return {"args": command, "env": os.environ | self._config, "text": True}


def connect(address):
    """An HTTP client of the console at this printed address, with its token."""
    base, _, token = address.partition("#token=")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=base, headers=headers, trust_env=False, timeout=60)


def eventually(check, timeout_s=60):
    """The first true result of `check`. The timeout only keeps a failing test from hanging."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            if result := check():
                return result
        except OwclError as error:
            result = error
        assert time.monotonic() < deadline, result
        time.sleep(0.05)


def processes(parent):
    """The ids of the living children of a process, by the name of their module."""
    table = subprocess.check_output(["ps", "-Aww", "-o", "ppid=,pid=,args="], text=True)
    rows = (line.split() for line in table.splitlines())
    return {row[-1].split(".")[-1]: int(row[1]) for row in rows if int(row[0]) == parent.pid}
