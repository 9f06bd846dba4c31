"""Adds the marker `gpumem`, whose arguments are requirements.

A test is skipped on a machine that is too small or has no GPU. A faulty or busy GPU is an error.
GPUMEM_FLAGS adds flags to every check, such as `--from node.json --max-age 1d`.
"""

import functools
import json
import os
import shlex
import subprocess

import pytest

SKIP = 77


@functools.cache
def check(requirements: tuple[str, ...]) -> tuple[int, str]:
    """The exit code and the reason. Each set of requirements is measured once."""
    command = ["gpumem", "check", "--json", f"--fail-code={SKIP}"]
    command += [f"--require={requirement}" for requirement in requirements]
    command += shlex.split(os.environ.get("GPUMEM_FLAGS", ""))
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    reason = json.loads(done.stdout)["check"]["summary"] if done.stdout else done.stderr
    return done.returncode, reason


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpumem(*requirements): what the GPU must meet")


def pytest_runtest_setup(item: pytest.Item) -> None:
    for marker in item.iter_markers("gpumem"):
        code, reason = check(marker.args)
        if code == SKIP:
            pytest.skip(reason)
        if code != 0:
            pytest.fail(reason, pytrace=False)
