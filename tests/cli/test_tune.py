import json

import pytest
from click.testing import CliRunner

import hloscope
from hloscope.cli.main import main

pytestmark = pytest.mark.jax

MODEL = """\
import numpy as np

print("loading")

def f(a, b, v):
    return a @ b @ v

def make_args():
    a = np.random.default_rng(0).standard_normal((768, 768), np.float32)
    return a, a.T.copy(), a[0]

def broken():
    return 1 / 0

if __name__ == "__main__":
    raise SystemExit("the training run started")
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text(MODEL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return lambda *args: CliRunner().invoke(main, args)


def test_tune_writes_a_patch_and_a_recipe_that_apply_times(run, tmp_path):
    tuned = json.loads(run("tune", "model.py:f", "--args", "make_args", "--json").stdout)
    assert (tmp_path / tuned["patch_file"]).read_text() == tuned["patch"]
    assert "+    return a @ (b @ v)\n" in tuned["patch"] and tuned["patch_result"]["speedup"] > 1
    assert (tuned["verdict"], tuned["recipe"]) == ("faster", "f.recipe.json")
    assert hloscope.Recipe.load("f.recipe.json").changes[0].name == "reorder-dots"
    applied = json.loads(run("apply", "model.py:f", "--recipe", "f.recipe.json", "--json").stdout)
    assert (applied["verdict"], applied["changes"]) == ("faster", tuned["changes"])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["tune", "model.py"], "Write FILE.py:NAME"),
        (["tune", "absent.py:f"], "absent.py: there is no such file"),
        (["tune", "model.py:f", "--args", "make_arg"], "Did you mean 'make_args'"),
        (["tune", "model.py:f", "--args", "broken"], "model.py:13: ZeroDivisionError"),
        (["tune", "model.py:f", "--allow", "anything"], "no kind of exactness"),
        (["apply", "model.py:f"], "Name a change"),
    ],
)
def test_bad_input_gets_its_cause_and_status_2(run, args, message):
    result = run(*args)
    assert result.exit_code == 2 and message in result.stderr


def test_memory_names_the_line_and_a_limit_that_is_too_low_is_refused(run):
    memory = json.loads(run("memory", "model.py:f", "--json").stdout)
    assert memory["lines"][0]["name"] == "model.py:6" and memory["peak"] >= 3 * 768 * 768 * 4
    assert sum(each["bytes"] for each in memory["roles"]) == memory["peak"]
    refused = run("tune", "model.py:f", "--fit", "1MB")
    assert refused.exit_code == 2 and "No program can fit in 1.00 MB" in refused.output
