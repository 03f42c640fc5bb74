"""Runs ray_cases.py where only loopback exists, as Ray probes the network when it starts."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers.isolation import isolated


def test_on_ray():
    pytest.importorskip("ray")
    if not (prefix := isolated()):
        pytest.skip("this system cannot make a network namespace")
    cases = Path(__file__).with_name("ray_cases.py")
    command = [*prefix, sys.executable, "-m", "pytest", "-q", "--tb=short", cases]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=1200)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "skipped" not in ran.stdout.splitlines()[-1]
