"""Dumps and traces of three small programs, from an H100 with jax 0.11.2. `record.py` makes such a set."""

import shutil
from pathlib import Path

import pytest

from hloscope.analysis.edges import consumers_of
from hloscope.analysis.libraries import library_of
from hloscope.analysis.unfused import why_unfused
from hloscope.formats.reports.decisions import read_refusals
from hloscope.views.opening import open_program

PROGRAMS = ["transformer", "convnet", "loops"]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("h100")
    shutil.unpack_archive(Path(__file__).with_name("h100.tar.xz"), folder, filter="data")
    return lambda name, trace="buffered": open_program(
        folder / name, trace=folder / name / f"{trace}.xplane.pb"
    )


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_instruction_has_the_same_time_with_command_buffers_and_without(recorded, name):
    buffered, unbuffered = (recorded(name, trace).profile for trace in ("buffered", "unbuffered"))
    times = [{each.name: each.seconds for each in profile.instructions} for profile in (buffered, unbuffered)]
    assert times[0] == pytest.approx(times[1], rel=0.15, abs=5e-6)
    assert buffered.runs == unbuffered.runs == 3
    assert 0.85 < sum(times[0].values()) / buffered.wall_seconds <= 1


@pytest.mark.parametrize(
    ("name", "libraries"),
    [("transformer", {"Triton", "cuBLASLt"}), ("convnet", {"cuDNN"}), ("loops", {"cuBLASLt", "cuSOLVER"})],
)
def test_library_calls_are_named(recorded, name, libraries):
    timeline = recorded(name).timeline
    assert not any(snapshot.module.problems for snapshot in timeline)
    assert libraries <= set(map(library_of, timeline.final.module))
    assert all(library_of(each) for each in timeline.final.module if each.opcode == "custom-call")


def test_xla_says_why_a_producer_was_not_fused(recorded):
    timeline = recorded("transformer").timeline
    module, refusals = timeline.final.module, read_refusals(timeline.side_files["fusion-decisions"][0].text())
    fusions = [each for each in module.entry.instructions if each.opcode == "fusion"]
    reasons = [why_unfused(module, x, y, refusals) for x in fusions for y in consumers_of(module, x)]
    assert sum(not each.is_inferred for each in reasons) >= 3
