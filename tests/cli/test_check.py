import json
from pathlib import Path

import jax
import pytest
from click.testing import CliRunner

from hloscope.cli.main import main

pytestmark = pytest.mark.jax

MODEL = """\
import jax, jax.numpy as jnp

def f(a, b, v):
    jax.debug.callback(lambda: open("ran", "w").close())
    h = jnp.tanh(b @ v)
    return a @ h

def make_args():
    return jnp.ones((1024, 1024)), jnp.ones((1024, 1024)), jnp.ones(1024)
"""
GROWN = "# Every line moves down.\n" + MODEL.replace("a @ h", "a @ b @ h  # a|b <i>")
SHARDED = """\
HloModule jit_f, is_scheduled=true, num_partitions=2
add { x = f32[] parameter(0)  y = f32[] parameter(1)  ROOT z = f32[] add(x, y) }
ENTRY main {
  p = f32[SIZE] parameter(0)
  ROOT r = f32[SIZE] all-reduce(p), to_apply=add, metadata={source_file="m.py" source_line=7}
}
"""


def check(*arguments, subject="model.py:f"):
    return CliRunner().invoke(main, ["check", subject, "--baseline", "base.json", *arguments])


@pytest.fixture
def baseline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    Path("model.py").write_text(MODEL)
    assert check("--update").exit_code == 0
    return Path("base.json")


def test_a_baseline_is_small_and_an_unchanged_program_passes_without_running(baseline):
    text = baseline.read_text()
    assert json.loads(text)["flops"]["lines"]["model.py:6: return a @ h"] == 2 * 1024**2
    assert len(text) < 1000 and str(Path.cwd()) not in text
    assert check().exit_code == 0 and not Path("ran").exists()


def test_growth_fails_and_is_named_at_the_line_that_grew_though_all_have_moved(baseline):
    Path("model.py").write_text(GROWN)
    result = check("--json")
    found = json.loads(result.stdout)
    assert result.exit_code == 1 and not found["collective_bytes"]["has_grown"]
    for figure in ("peak_bytes", "flops", "warnings"):
        assert found[figure]["has_grown"] and [each["place"] for each in found[figure]["lines"]] == [
            "model.py:7"
        ]
    assert "a&#124;b &lt;i&gt;" in check("--markdown").stdout
    assert check("--tolerance", "100000%", "--tolerance", "warnings=1").exit_code == 0


def test_a_baseline_of_another_jax_is_said_to_be_so_and_one_of_another_target_is_refused(baseline):
    document = json.loads(baseline.read_text())
    baseline.write_text(json.dumps(document | {"jax": "0.1.0"}))
    assert f"from jax 0.1.0, and this is jax {jax.__version__}" in check().stdout
    baseline.write_text(json.dumps(document | {"target": "tpu:v5e"}))
    assert (result := check()).exit_code == 2 and "is for tpu:v5e" in result.stderr


def test_the_bytes_of_collectives_are_held_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for size, arguments in ((100, ["--update"]), (110, ["--json"])):
        Path("m.hlo").write_text(SHARDED.replace("SIZE", str(size)))
        result = check(*arguments, subject="m.hlo")
    assert json.loads(result.stdout)["collective_bytes"]["lines"] == [
        {"place": "m.py:7", "code": "", "before": 400, "after": 440}
    ]


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        (None, [], "--update writes one"),
        ("import jax", ["--update"], "this is no baseline"),
        ('{"hloscope_baseline": 1}', [], "it lacks"),
        ('{"hloscope_baseline": 2}', [], "upgrade it"),
        (None, ["--tolerance", "5"], "is not like 5%"),
    ],
)
def test_bad_input_is_named_with_status_2(tmp_path, monkeypatch, content, arguments, cause):
    monkeypatch.chdir(tmp_path)
    if content:
        Path("base.json").write_text(content)
    assert (result := check(*arguments)).exit_code == 2 and cause in result.stderr
