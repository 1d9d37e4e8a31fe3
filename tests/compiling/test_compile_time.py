import json
import linecache
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from click.testing import CliRunner

import hloscope
from hloscope import Roll
from hloscope.analysis.compiling.repeats import repeats_in
from hloscope.analysis.program import AnalysedProgram
from hloscope.cli.main import main
from hloscope.errors import HloscopeError
from hloscope.formats.reports.compiling import CompileTrace, PassRun
from hloscope.lint.findings import all_findings
from hloscope.lowering.capture import snapshot_of
from hloscope.records.outcome import FirstCall, Outcome, Timing
from hloscope.session import contents_of
from hloscope.views.python_files import python_text

pytestmark = pytest.mark.jax

X = np.linspace(0, 1, 8, dtype=np.float32)


def line_of(mark):
    return next(n for n, text in enumerate(linecache.getlines(__file__), 1) if text.endswith(f"# {mark}\n"))


def rules(session, name):
    return [each for each in session.findings() if each.rule == name]


def step(x):
    with jax.named_scope("step"):
        return jnp.cos(x * 0.5 + 1) @ jnp.outer(x, x / 3)  # the block


def unrolled(x):
    for _ in range(120):  # the loop
        x = step(x)
    return x


@pytest.fixture(scope="module")
def session():
    captured = hloscope.capture(unrolled, X)
    captured.compile_time()
    return captured


@pytest.fixture(scope="module")
def saved(session, tmp_path_factory):
    session.save(path := tmp_path_factory.mktemp("compiling") / "unrolled.hloscope")
    return path


def test_the_stages_passes_and_lines_add_up(saved):
    times = hloscope.load(saved).compile_time()
    stages = {each.name: each.seconds for each in times.stages}
    assert set(stages) == {"tracing", "lowering", "conversion to HLO", "HLO passes", "code generation"}
    assert sum(each.seconds for each in times.passes) == pytest.approx(stages["HLO passes"])
    assert sum(each.seconds for each in times.lines) == pytest.approx(sum(stages.values()))
    assert {"algsimp", "fusion", "copy-insertion"} <= {each.name for each in times.passes}
    assert (times.lines[0].source.line, times.lines[0].basis) == (line_of("the block"), "estimated")
    assert (times.scopes[0].scope, times.stages[0].basis) == ("step", "measured")


def test_a_function_that_jax_has_cached_is_traced_again_and_its_slow_python_is_named():
    traces = []

    @jax.jit
    def inner(x):
        traces.append(1)
        time.sleep(1)  # slow Python
        return x + 1

    def outer(x):
        return jnp.tanh(inner(x))

    captured = hloscope.capture(outer, X)
    line = captured.compile_time().lines[0]
    assert (line.source.line, line.children[0].name) == (line_of("slow Python"), "tracing")
    jax.jit(outer).lower(X)
    assert len(traces) == 2


def test_a_python_loop_is_named_at_its_own_line_with_its_count(session):
    (finding,) = rules(session, "unrolled-loop")
    assert finding.source.line == line_of("the loop") and "120 times" in finding.message
    assert finding.fix == Roll("unrolled", "for _ in range(120)") and "of compiling" in str(finding.cost)


def repeats_of(function, *args):
    text = jax.jit(function).lower(*args).as_text(debug_info=True)
    return repeats_in(snapshot_of(text, "stablehlo", file="f.mlir").module, python_text)


def test_nested_loops_separate_weights_and_loops_of_libraries_are_told_apart():
    def nested(weights, x):
        for w in weights:  # outer
            x = x * w
            for _ in range(10):  # inner
                x = step(x)
        return x.sum()

    outer, inner = repeats_of(jax.grad(nested), [X] * 5, X)
    assert [(each.source.line, each.count) for each in (outer, inner)] == [
        (line_of("outer"), 5),
        (line_of("inner"), 10),
    ]
    assert len(outer.arguments) == 5

    def mapped(xs):
        return jax.tree.map(step, xs)

    (found,) = repeats_of(mapped, [X] * 60)
    assert (found.loop, found.count) == (None, 60)


def test_a_loop_around_the_call_or_over_unlike_blocks_is_no_repeat():
    def unlike(x):
        for _ in range(60):
            x = step(jnp.append(x, 1))
        return x

    for _ in range(1):
        assert not repeats_of(unlike, X)


def test_tuning_rolls_the_loop_and_reports_both_times(session):
    trial = session.tune(120, "compile")
    assert trial.recipe.changes[0] == Roll("unrolled", "for _ in range(120)")
    assert trial.first_call.after < trial.first_call.before and "first result" in repr(trial)
    np.testing.assert_allclose(trial.function(X), unrolled(X), atol=1e-5)


def test_a_program_with_no_repeats_comes_back_unchanged():
    captured = hloscope.capture(step, X)
    assert not captured.tune(0.1, "compile").recipe.changes and not rules(captured, "unrolled-loop")
    with pytest.raises(HloscopeError, match="not at both"):
        captured.tune(objective="compile", memory="1GB")


def test_a_sooner_start_stops_paying_when_the_slower_calls_have_used_it_up():
    timing = Timing((0.1,), (0.2,), 0.5, (0.4, 0.6), "slower")
    assert Outcome((), "slower", timing=timing, first_call=FirstCall(10, 1.95)).break_even == 82
    assert Outcome((), "no difference", timing=timing, first_call=FirstCall(10, 2)).break_even is None


def test_a_constant_that_is_slow_to_fold_is_named_with_and_without_a_measurement():
    def folding(x):
        ones = jnp.ones((100, 100))
        table = jax.lax.reduce_window(ones, 0.0, lambda a, b: a * a + b, (6, 6), (1, 1), "SAME")  # folded
        return jnp.tanh(x)[:, None, None] * table

    captured = hloscope.capture(folding, X)
    assert rules(captured, "slow-constant-folding")[0].source.line == line_of("folded")
    times = captured.compile_time()
    assert (times.lines[0].source.line, times.passes[0].name) == (line_of("folded"), "constant_folding")
    (finding,) = rules(captured, "slow-constant-folding")
    assert finding.cost.basis == "measured" and "constant_folding" in repr(finding.fix)


def test_a_pass_that_blows_the_program_up_is_named():
    function = jax.jit(lambda x: jnp.sin(x) * 2)
    for _ in range(3):
        function = jax.jit(lambda x, inner=function: sum(inner(x) for _ in range(11)))  # copied
    (finding,) = rules(hloscope.capture(function, X), "pass-blows-up")
    assert finding.source.line == line_of("copied") and "flatten-call-graph" in finding.message


def test_a_pass_that_its_input_does_not_explain_is_named(session):
    trace = contents_of(session).compiling

    def slow_passes(seconds):
        passes = (
            PassRun(e.pipeline, e.name, seconds if e.name == "fusion" else 0.001, e.next_pass)
            for e in trace.passes
        )
        program = AnalysedProgram(
            session.timeline, compiling=CompileTrace({"HLO passes": seconds + 1}, tuple(passes))
        )
        return [each for each in all_findings(program) if each.rule == "slow-pass"]

    (finding,) = slow_passes(60)
    assert "fusion takes 60.0 s" in finding.message and finding.source.line == line_of("the block")
    assert not slow_passes(0.01)


def test_a_dump_gives_what_can_be_known(tmp_path):
    small = hloscope.capture(step, X).timeline
    (tmp_path / "f.mlir").write_text(small[0].text)
    found = json.loads(CliRunner().invoke(main, ["compile-time", str(tmp_path / "f.mlir"), "--json"]).stdout)
    assert {"HLO passes", "code generation"} <= {each["name"] for each in found["stages"]}
    assert "tracing" not in str(found["stages"]) and "Tracing and lowering are unknown" in str(found["notes"])

    (tmp_path / "final.txt").write_text(small.final.text)
    times = hloscope.load(tmp_path / "final.txt").compile_time()
    assert times.seconds is times.lines[0].seconds is None and "compiled already" in times.headline
    assert times.lines[0].source.line == line_of("the block")


def test_the_command_prints_the_stages_and_the_finding(saved):
    output = CliRunner().invoke(main, ["compile-time", str(saved)]).stdout
    assert (
        "code generation" in output
        and f"test_compile_time.py:{line_of('the loop')}: This Python loop" in output
    )


def test_a_profiler_that_is_running_costs_only_the_passes(tmp_path):
    captured = hloscope.capture(step, X)
    (options := jax.profiler.ProfileOptions()).python_tracer_level = 0
    with jax.profiler.trace(tmp_path, profiler_options=options):
        times = captured.compile_time()
    assert {each.name for each in times.stages} == {"tracing", "lowering", "XLA"} and not times.passes
