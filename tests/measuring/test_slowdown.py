"""The diff of two measured runs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import hloscope
from hloscope.cli.main import main
from hloscope.frontends.protocol.methods.diffs import two_dumps
from hloscope.frontends.protocol.workspace import Workspace
from hloscope.progress import silent

pytestmark = pytest.mark.jax

FAST = """\
import jax, jax.numpy as jnp, numpy as np
@jax.jit
def step(x):
    y = x @ x
    return jnp.max(y, axis=0)
for _ in range(9):
    step(np.random.default_rng(0).random((300, 300), np.float32))
"""
SLOW = "# Every line moves down.\n" + FAST.replace("jnp.max(y, axis=0)", "jnp.sort(y, axis=0)[-1]")


def slowed(entry):
    times = {key: 100 * value for key, value in entry.items() if key.endswith("seconds") and value}
    return entry | times | {"spread": None} if "spread" in entry else entry | times


def test_the_line_that_got_slower_comes_first_with_what_xla_did_there(tmp_path):
    for name, text in (("a", FAST), ("b", SLOW)):
        (tmp_path / "train.py").write_text(text)
        subprocess.run(
            [sys.executable, "-m", "hloscope", "run", "-o", name, "train.py"], cwd=tmp_path, check=True
        )
    paths = [str(tmp_path / name) for name in "ab"]
    found = json.loads(CliRunner().invoke(main, ["diff", *paths, "--json"]).stdout)["slowdown"]
    lines = {each["name"]: each for each in found["lines"] if each["module"]}
    assert next(iter(lines)) == "train.py:6" and lines["train.py:6"]["change"].startswith("edited; ")
    assert "sort" in lines["train.py:6"]["change"] and "sort" in found["kernels"][0]["name"]
    assert lines["train.py:5"]["before"] > 0 and lines["train.py:5"]["after"] > 0  # The product, which moved.

    difference = hloscope.diff(*paths)
    assert difference.slowdown.headline == found["headline"] and "jit_step got slower" in found["headline"]
    assert found["headline"] in CliRunner().invoke(main, ["diff", *paths]).stdout
    assert two_dumps(Workspace(difference), silent).slowdown.tables[1].rows[0].source.line == 6
    assert "got faster" in hloscope.diff(*reversed(paths)).slowdown.headline
    assert "No jitted function is measurably" in hloscope.diff(paths[0], paths[0]).slowdown.headline
    assert "did not change" not in str(hloscope.diff(paths[0], paths[0]).slowdown.notes)

    record = Path(shutil.copytree(paths[0], tmp_path / "busy"), "hloscope-run.json")
    record.write_text(json.dumps(json.loads(record.read_text(), object_hook=slowed)))
    busy = hloscope.diff(paths[0], record.parent).slowdown
    assert "the same module" in busy.headline and "did not change took 100× the time" in busy.notes[-1]
