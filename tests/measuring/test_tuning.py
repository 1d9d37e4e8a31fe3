"""From a script to a patch."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from hloscope.cli.main import main

SCRIPT = """\
import jax, numpy as np

def step(v, a):
    return a @ a @ v

a = np.random.default_rng(0).random((700, 700), np.float32) / 350
run, v = jax.jit(step, donate_argnums=0), jax.numpy.ones(700)
for _ in range(4):
    v = run(v, a)
print(f"{v.sum():.0f}")
"""


@pytest.mark.jax
def test_a_script_that_donates_ends_with_a_patch_that_keeps_its_result(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    (tmp_path / "train.py").write_text(SCRIPT)
    done = run(
        sys.executable, "-m", "hloscope", "run", "--tune", "--budget=10", "--json", "-o", "dump", "train.py"
    )
    (tuned,) = json.loads(done.stdout)["tuned"]
    assert tuned["name"] == "step" and (tmp_path / "train.py").read_text() == SCRIPT
    assert len({path.name.partition(".")[0] for path in tmp_path.glob("dump/module_*")}) == 1  # No trial's.
    run("git", "apply", tuned["patch_file"])
    assert "a @ (a @ v)" in (tmp_path / "train.py").read_text()
    assert run(sys.executable, "train.py").stdout in done.stderr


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
