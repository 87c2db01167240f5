# SPDX-License-Identifier: MIT
"""A started command. Output goes to files, so nothing blocks on a full pipe.

p.pid, p.returncode     returncode is None while it runs
p.stdout, p.stderr      the text so far
p.expect("ready")       wait for text on either
p.send("line\\n")        write to its standard input
p.wait(check=True)      close its input and wait for the end; returns p
p.signal(SIGHUP)
p.stop()                SIGTERM, then wait; returns p
wait_until(predicate, "what")
product_processes()     the pids of b4ns's living processes, in the whole lab

Every wait takes timeout=SECONDS and raises TimeoutError, with the output so far.
"""

import contextlib
import os
import re
import select
import shlex
import signal
import subprocess
import time
from pathlib import Path

TIMEOUT = 20


def wait_until(predicate, what, timeout=TIMEOUT):
    """Return the first true value of predicate()."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.01)
    return value


def product_processes():
    found = set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if re.match(rb"\d+ \(b4ns.*\) [^ZX] ", stat.read_bytes()):
                found.add(int(stat.parent.name))
    return found


class Process:
    def __init__(self, argv, log, **popen):
        """Run argv with output in log.out and log.err, unless popen says otherwise."""
        self.argv = [str(word) for word in argv]
        self._out, self._err = log.with_suffix(".out"), log.with_suffix(".err")
        with self._out.open("a") as out, self._err.open("a") as err:
            for file in out, err:  # programs open /dev/stderr anew, as any user
                os.fchmod(file.fileno(), 0o666)
            defaults = {"stdin": subprocess.PIPE, "stdout": out, "stderr": err, "bufsize": 0}
            self.popen = subprocess.Popen(self.argv, start_new_session=True, **defaults | popen)
        self.pid = self.popen.pid

    def __repr__(self):
        output = (self.stdout[-500:] + self.stderr[-3000:]).rstrip()
        return f"$ {shlex.join(self.argv)}\n{output}\n[status {self.returncode}]"

    @property
    def stdout(self):
        return self._out.read_text(errors="replace")

    @property
    def stderr(self):
        return self._err.read_text(errors="replace")

    @property
    def returncode(self):
        return self.popen.poll()

    def send(self, text):
        self.popen.stdin.write(text.encode())

    def until(self, predicate, what, timeout=TIMEOUT):
        """As wait_until, but give up as soon as the process has ended."""

        def holds():
            ended = self.returncode is not None
            value = predicate()
            if ended and not value:
                raise AssertionError(f"ended before {what}:\n{self}")
            return value

        try:
            return wait_until(holds, what, timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self}") from None

    def expect(self, text, timeout=TIMEOUT):
        self.until(lambda: text in self.stdout or text in self.stderr, repr(text), timeout)
        return self

    def wait(self, timeout=TIMEOUT, check=False):
        if self.popen.stdin:
            self.popen.stdin.close()
        if self.returncode is None:
            # Popen.wait polls when it has a time limit, which would disturb the benchmark.
            pidfd = os.pidfd_open(self.pid)
            ended, _, _ = select.select([pidfd], [], [], timeout)
            os.close(pidfd)
            if not ended:
                raise TimeoutError(f"still running after {timeout} s:\n{self}")
        if self.popen.wait() != 0 and check:
            raise AssertionError(f"failed:\n{self}")
        return self

    def signal(self, number):
        self.popen.send_signal(number)

    def stop(self, timeout=TIMEOUT):
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self):
        """End the process and its group."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()


class Runner:
    """Gives run() to a class that has spawn()."""

    def run(self, argv, *, input="", timeout=TIMEOUT, check=True, **options):
        process = self.spawn(argv, **options)
        if input:
            process.send(input)
        return process.wait(timeout, check)
