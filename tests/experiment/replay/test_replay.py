"""Modules from real dumps, with no Python behind them."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from click.testing import CliRunner

import hloscope
from hloscope.cli.main import main
from hloscope.errors import HloscopeError

pytestmark = pytest.mark.jax


def run(*args):
    result = CliRunner().invoke(main, list(map(str, args)))
    assert result.exit_code == 0, result.output
    return result.stdout


def dumped(folder, f, *shapes):
    structs = (jax.ShapeDtypeStruct(shape, "float32") for shape in shapes)
    jax.jit(f).lower(*structs).compile({"xla_dump_to": str(folder)})
    return folder


@pytest.fixture(scope="module")
def waves(tmp_path_factory):
    def waves(t, x):
        return x * (jnp.sin(t) * jnp.cos(3 * t) + jnp.sin(5 * t))

    return dumped(tmp_path_factory.mktemp("waves"), waves, (2048,), (512, 2048))


def test_a_finding_of_a_dump_is_applied_checked_and_timed(tmp_path):
    session = hloscope.load(dumped(tmp_path, lambda a, b, v: a @ b @ v, (768, 768), (768, 768), (768,)))
    fix = next(each.fix for each in session.findings() if each.rule == "reorder-dots")
    trial = session.apply(fix)
    assert trial.verdict == "faster" and trial.diff and "generated inputs" in repr(trial), trial
    with pytest.raises(HloscopeError, match="no Python"):
        _ = trial.function


def test_bisection_names_the_pass_that_makes_it_slow(waves):
    found = json.loads(run("bisect", waves, "--time", "--json"))
    assert (found["pass"], found["blamed_for"]) == ("fusion", "time")


def test_a_fusion_is_cut_out_and_runs_and_a_wrong_edit_of_it_is_caught(waves, tmp_path):
    module = hloscope.load(waves).timeline.final.module
    fusion = next(module.fusion_of(each.name) for each in module if each.opcode == "cosine")
    run("extract", waves, fusion.name, "-o", cut := tmp_path / "fusion.hlo")
    (edit := tmp_path / "edit.hlo").write_text(cut.read_text().replace(" cosine(", " sine("))
    replayed = json.loads(run("replay", cut, "--edit", edit, "--json"))
    assert replayed["verdict"] == "wrong" and replayed["seconds"] > 0


def test_elided_constants_are_owned_up_to(tmp_path):
    table = np.random.default_rng(0).random(64, np.float32)
    # The table is made of small pieces, which no jax turns into arguments. XLA folds them into one.
    dump = dumped(tmp_path, lambda x: x * jnp.concatenate(np.split(table, 16)), (64,))
    assert "MADE-UP values" in run("replay", dump, "--compiled")


def test_a_module_for_another_back_end_is_refused_with_the_way_out(tmp_path):
    (path := tmp_path / "tpu.txt").write_text(
        "HloModule f, is_scheduled=true\nENTRY e {\n  ROOT x = f32[8,128]{1,0:T(8,128)} parameter(0)\n}\n"
    )
    with pytest.raises(HloscopeError, match=r"compiled for a TPU.*before_optimizations"):
        hloscope.load(path).apply()
