"""From a script to a patch."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from hloscope.cli.main import main

ROOT = Path(__file__).parents[2]
WIDE = """\
import jax, jax.numpy as jnp, numpy as np

@jax.jit
def nearest(x):
    return jnp.argmin(x @ x.T, axis=1)

@jax.jit
def slow_but_small(x):
    return jnp.sort(x)

x = np.random.default_rng(0).random((2048, 8), np.float32)
nearest(x), [slow_but_small(x.ravel()) for _ in range(20)]
raise MemoryError
"""


def run(folder, *command, check=True):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=check).stdout


def without_figures(text):
    return " ".join(re.sub(r"\d[\d.e-]*( [mµ]?s\b)?|/\S*/", "#", text).split())


@pytest.mark.jax
def test_the_readmes_command_prints_its_transcript_and_the_patch_keeps_the_result(tmp_path):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    command, transcript = re.search(r"uv run (.*?) +#.*?```text\n(.*?)```", readme, re.DOTALL).groups()
    program, verb, *options, script = command.split()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    printed = run(tmp_path, sys.executable, "-m", program, verb, "-o", tmp_path / "dump", *options, script)
    for part in transcript.split("…\n"):
        assert without_figures(part) in without_figures(printed)
    assert re.search(r"train.py:\d+ takes", transcript)[0] in printed
    assert (tmp_path / script).read_text() == (ROOT / script).read_text()
    assert len({path.name.partition(".")[0] for path in tmp_path.glob("dump/module_*")}) == 1  # No trial's.
    run(tmp_path, *shlex.split(printed.rpartition("To use it: ")[2]))
    assert "queries @ (keys.T @ values)" in (tmp_path / script).read_text()
    assert printed.startswith(run(tmp_path, sys.executable, script))


@pytest.mark.jax
def test_a_script_that_failed_has_its_largest_function_fitted(tmp_path):
    (tmp_path / "wide.py").write_text(WIDE)
    command = ["hloscope", "run", "--tune", "--fit=8MB", "--budget=5", "--json", "-o", "dump", "wide.py"]
    document = json.loads(run(tmp_path, sys.executable, "-m", *command, check=False))
    (tuned,) = document["tuned"]
    assert (document["status"], document["ending"], tuned["name"]) == (1, "failed", "nearest")
    assert tuned["fits"] and Path(tuned["recipe"]).exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--fit", "1GB", __file__], "--fit goes with --tune"),
        (["--tune", "--fit", "much", __file__], "A size is"),
        (["--dump-only", "--steps", "3", __file__], "--steps needs"),
        (["absent.py"], "For a module, use -m"),
    ],
)
def test_bad_input_is_refused_before_the_script_runs(arguments, cause):
    result = CliRunner().invoke(main, ["run", *arguments])
    assert result.exit_code == 2 and cause in result.stderr
