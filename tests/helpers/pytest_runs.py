"""pytest, run as a process of its own."""

import subprocess
import sys

import pytest

from tests.helpers.project import Outcome

EITHER_WAY = pytest.mark.parametrize("workers", [(), ("-n2",)], ids=["alone", "xdist"])


def spawn(*arguments, **options):
    command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", *arguments]
    return subprocess.Popen(command, stdout=-1, stderr=-1, encoding="utf-8", **options)


def finish(process):
    out, err = process.communicate(timeout=120)
    assert "Traceback" not in out + err and "INTERNALERROR" not in out + err, out + err
    return Outcome(process.returncode, out, err)


def run(*arguments):
    return finish(spawn(*arguments))
