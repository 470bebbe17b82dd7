"""Runs ray_cases.py where Ray can reach nothing but loopback, and can leave no process behind."""

import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
ISOLATED += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]


def test_a_real_cluster():
    isolated = (
        shutil.which("unshare") and subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0
    )
    if not isolated:
        pytest.skip("needs unshare, ip and the right to make a network namespace")
    settings = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray on loopback
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "HF_HUB_OFFLINE": "1",
    }
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("RAY_", "OPENAI_")) and not name.upper().endswith("_PROXY")
    }
    command = [*ISOLATED, sys.executable, "-m", "pytest", "-v", "--tb=short", HERE / "ray_cases.py"]
    assert (
        subprocess.run(command, env=inherited | settings, cwd=HERE.parents[1], timeout=1800).returncode == 0
    )
