"""Traces with known times, shared out among instructions."""

import pytest

from hloscope.analysis.timing.attribution import profile_from
from hloscope.analysis.timing.profile import scope_of
from hloscope.errors import InputError
from hloscope.formats.reports.trace import read_trace
from tests.analysis.programs import GPU, gpu_trace, loop, plane, timeline_of, xspace

pytestmark = pytest.mark.jax


def microseconds(profile, field="seconds"):
    return {each.name: round(getattr(each, field) * 1e6) for each in profile.instructions}


def cpu_profile(*events):
    """Each event is a name, a start, a duration, and when its marker of completion came."""
    line = []
    for number, (name, start, duration, done) in enumerate(events, 1):
        line.append(
            (name, start, duration, {"hlo_op": name, "hlo_module": "jit_f", "run_id": 1, "_p": number})
        )
        line.append((f"end: {name}", done, 0, {"_c": number}))
    return profile_from(read_trace(xspace(plane("/host:CPU", {"thread": line}))), timeline_of(loop()))


def test_gpu_kernels_are_added_up_by_instruction_and_averaged_over_calls():
    profile = profile_from(read_trace(gpu_trace(runs=3)), timeline_of(GPU))
    assert list(microseconds(profile).items()) == [("gemm", 60), ("loop_fusion.2", 20), ("loop_fusion.1", 10)]
    assert (profile.runs, profile.instructions[0].calls) == (3, 1)
    assert (profile.wall_seconds, profile.accounted) == pytest.approx((100e-6, 0.9))
    assert [line.source.line for line in profile.lines] == [5, 6, 4]
    assert {each.scope: round(each.seconds * 1e6) for each in profile.scopes} == {
        "layer": 70,
        "": 20,
        "layer/gate": 10,
    }
    assert profile.peaks.device == "NVIDIA H100 SXM"


def test_equal_fusions_that_share_a_kernel_each_get_their_own_time():
    def fusion(name, operand):
        body = f"%{name}_body {{\n  %{name}0 = f32[8] parameter(0)\n  %{name}1 = f32[8] sine(%{name}0)\n}}\n"
        return body, f"  %{name} = f32[8] fusion(%{operand}), kind=kLoop, calls=%{name}_body\n"

    def gemm(name, operand):
        return "", f'  %{name} = f32[8] custom-call(%{operand}), custom_call_target="__cublas$gemm"\n'

    bodies, lines = zip(fusion("a", "x"), gemm("b", "a"), gemm("c", "b"), fusion("d", "c"), strict=True)
    entry = f"ENTRY e {{\n  %x = f32[8] parameter(0)\n{''.join(lines)}}}\n"
    kernels = [("a", 1), ("Memset 0", 1), ("gemm", 10), ("splitKreduce", 2), ("gemm", 20), ("a", 4)]
    stats = {"hlo_op": "command_buffer", "hlo_module": "f", "correlation_id": 1}
    events = [(name, 100 * at, length, stats) for at, (name, length) in enumerate(kernels)]
    trace = read_trace(xspace(plane("/device:GPU:0", {"Stream #1": events})))
    profile = profile_from(trace, timeline_of(f"HloModule f, is_scheduled=true\n\n{''.join(bodies)}{entry}"))
    assert microseconds(profile) == {"a": 1, "b": 13, "c": 20, "d": 4}


def test_a_tpu_loop_does_not_count_its_body_twice():
    ops = [("loop", 0, 50), ("square", 5, 10), ("next", 15, 1), ("square", 25, 10), ("result", 50, 20)]
    lines = {
        "XLA Modules": [("jit_f(12)", 0, 70, {}), ("jit_other(13)", 100, 900, {})],
        "XLA Ops": [(f"%{name} = f32[64] op()", *times, {}) for name, *times in [*ops, ("square", 100, 900)]],
    }
    stats = {
        "device_type_string": "TPU v99",
        "peak_teraflops_per_second": 5.0,
        "peak_hbm_bw_gigabytes_per_second": 2.0,
    }
    trace = read_trace(xspace(" ".join(plane(f"/device:TPU:{number}", lines, stats) for number in (0, 1))))
    profile = profile_from(trace, timeline_of(loop()))
    assert microseconds(profile) == {"loop": 29, "square": 20, "next": 1, "result": 20}
    assert microseconds(profile, "total_seconds")["loop"] == 50
    assert (profile.runs, profile.accounted, profile.peaks.bandwidth) == (1, 1, 2e9)


def test_a_gap_goes_to_the_op_whose_work_was_still_under_way():
    profile = cpu_profile(("loop", 0, 10, 60), ("square", 0, 10, 40), ("result", 60, 10, 70))
    assert microseconds(profile) == {"square": 40, "loop": 20, "result": 10}
    assert microseconds(profile, "inferred_seconds") == {"square": 30, "loop": 20, "result": 0}


def test_a_gap_after_an_op_that_had_finished_is_unaccounted():
    profile = cpu_profile(("loop", 0, 10, 10), ("result", 60, 40, 100))
    assert microseconds(profile) == {"loop": 10, "result": 40}
    assert profile.accounted == pytest.approx(0.5)


def test_a_late_marker_gives_an_op_no_time_after_its_result_was_read():
    profile = cpu_profile(("loop", 0, 10, 100), ("result", 30, 10, 40))
    assert microseconds(profile) == {"loop": 30, "result": 10}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (GPU.replace("jit_f", "jit_g"), "did not run in this trace; it has jit_f"),
        (loop(), "other instructions"),
    ],
)
def test_a_trace_of_another_program_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        profile_from(read_trace(gpu_trace()), timeline_of(text))


@pytest.mark.parametrize(
    ("op_name", "scope"),
    [
        ("jit(f)/jit(main)/transpose(jvp(layer0))/mlp/dot_general[precision=a/b]", "layer0/mlp"),
        ("jit(f)/jvp()/while/body/closed_call/jit(softmax)/exp", "while/jit(softmax)"),
        ("jit(f)/while/body/eval_jaxpr/layer0/exp", "while/layer0"),
        ("jit(f)/add", ""),
        ("", ""),
    ],
)
def test_a_scope_is_the_same_forward_and_backward(op_name, scope):
    assert scope_of(op_name) == scope
