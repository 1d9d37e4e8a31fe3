"""What only a GPU can show."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from click.testing import CliRunner

import hloscope
from hloscope.analysis.peaks import published_peaks
from hloscope.cli.main import main
from tests.gpu.programs import PROGRAMS, normals

pytestmark = [pytest.mark.jax, pytest.mark.gpu]


def run(*args):
    result = CliRunner().invoke(main, list(map(str, args)))
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_snapshot_parses_and_the_profile_finds_the_kernels(program):
    f, args = program()
    session = hloscope.capture(f, *args)
    assert not any(snapshot.module.problems for snapshot in session.timeline)
    profile = session.profile()
    assert all(each.source for each in profile.instructions[:3])
    limits = published_peaks(profile.device)
    assert limits is None or 0 < profile.peaks.flops["bf16"] < limits.flops["bf16"]


def test_an_option_is_tried_in_another_process_first():
    session = hloscope.capture(lambda x, w: jnp.tanh(x @ w), *normals("bfloat16", (512, 512), (512, 512)))
    trial = session.apply(hloscope.Options(xla_gpu_enable_triton_gemm=False))
    assert trial.speedup and "unguarded" not in repr(trial), trial


def test_a_dump_is_replayed_on_the_gpu_from_its_input_and_as_compiled(tmp_path):
    x = np.ones((512, 2048), np.float32)
    jax.jit(lambda x: jnp.cos(x).sum(1)).lower(x).compile({"xla_dump_to": str(tmp_path / "dump")})
    assert "this machine's GPU" in run("replay", tmp_path / "dump")
    text = hloscope.load(tmp_path / "dump").timeline.final.text
    (edit := tmp_path / "edit.hlo").write_text(text.replace(" cosine(", " sine("))
    replayed = json.loads(run("replay", tmp_path / "dump", "--edit", edit, "--json"))
    assert replayed["verdict"] == "wrong" and replayed["seconds"] > 0
