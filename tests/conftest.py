import signal
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def python(tmp_path):
    """Run a program in a fresh interpreter, and return what it prints."""

    def run(program, *arguments, env=None):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=env,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


class Counted:
    """``abs(a - b)``, which records its calls."""

    def __init__(self):
        self.pairs = []

    def __call__(self, a, b):
        self.pairs.append((a, b))
        return abs(a - b)

    @property
    def calls(self):
        return len(self.pairs)


@pytest.fixture
def counted():
    return Counted()


@pytest.fixture(scope="session", autouse=True)
def _interruptible():
    """A shell's background job ignores Ctrl-C, and so would every process that the tests start."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
