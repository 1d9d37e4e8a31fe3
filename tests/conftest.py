import functools
import importlib.metadata
import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

# Four CPU devices for the sharded programs. This has to come before jax is imported.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
os.environ.setdefault("TPU_SKIP_MDS_QUERY", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def needs_library():
    """Skips a test whose library does not import on this jax. A library that is not installed fails it."""

    @functools.cache
    def error_of(name):
        done = subprocess.run([sys.executable, "-c", f"import {name}"], capture_output=True, text=True)
        return done.stderr.splitlines()[-1].partition(" (/")[0] if done.returncode else ""

    def check(name):
        importlib.metadata.version(name.partition(".")[0])
        if error := error_of(name):
            pytest.skip(f"{name} does not import on jax {importlib.metadata.version('jax')}: {error}")

    return check


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import jax

        if jax.default_backend() != "gpu":
            pytest.skip("needs a GPU")
