import inspect
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloscope
from benchmarks import transformer
from hloscope._compat.profiling import record
from hloscope.analysis.timing import overhead
from hloscope.analysis.timing.attribution import Tally, median_call
from hloscope.analysis.timing.windows import from_windows, with_long_kernels
from hloscope.errors import HloscopeError
from hloscope.experiment import profile as profiler
from hloscope.experiment import sampling
from hloscope.progress import Cancelled
from tests.analysis.programs import by_rows

pytestmark = pytest.mark.jax

X = np.random.default_rng(0).standard_normal((512, 512), dtype=np.float32)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_a_planted_slow_line_comes_first():
    def f(x):
        y = jnp.tanh(x) + 1
        with jax.named_scope("ranking"):
            y = jnp.sort(y.ravel())
        return y[:100] * 2

    profile = hloscope.capture(f, X).profile()
    assert str(profile.lines[0].source) == f"{__file__}:{inspect.getsourcelines(f)[1] + 3}"
    assert (profile.instructions[0].opcode, profile.instructions[0].calls) == ("sort", 1)
    assert profile.scopes[0].scope == "ranking"
    assert profile.lines[0].seconds > profile.wall_seconds / 2


def test_a_training_step_is_mostly_accounted_for():
    profile = hloscope.capture(transformer.train_step, *transformer.make_args(2)).profile()
    assert profile.accounted > 0.6  # The benchmark holds it to more, on a quiet machine.
    assert {"layer0/attention", "layer1/mlp"} <= {each.scope for each in profile.scopes}


def test_calls_are_counted_in_a_loop_of_unknown_length():
    def f(x, trips):
        return jax.lax.fori_loop(0, trips, lambda _, x: jnp.sort(x.T), x)

    times = {each.opcode: each for each in hloscope.capture(f, X[:128, :128], 5).profile().instructions}
    assert (times["sort"].calls, times["while"].calls) == (5, 1)
    assert times["while"].total_seconds >= times["sort"].seconds + times["while"].seconds


def test_a_donated_argument_survives():
    x = jnp.asarray(X)
    profile = hloscope.capture(jax.jit(lambda x: x @ x, donate_argnums=0), x).profile()
    assert profile.instructions
    np.testing.assert_array_equal(x, X)


def test_a_sharded_program_has_the_times_of_one_device():
    profile = hloscope.capture(lambda x: x.T @ x, jax.device_put(X, by_rows())).profile()
    assert [each.calls for each in profile.instructions if each.opcode == "all-reduce"] == [1]
    assert max(each.seconds for each in profile.instructions) <= profile.wall_seconds


def test_a_program_that_does_nothing_has_an_empty_profile():
    assert not hloscope.capture(lambda: None).profile().instructions


def test_the_users_own_trace_is_left_running(tmp_path):
    session = hloscope.capture(jnp.tanh, X)
    with jax.profiler.trace(tmp_path), pytest.raises(HloscopeError, match="already running"):
        session.profile()
    assert list(tmp_path.rglob("*.xplane.pb"))
    assert session.profile().instructions


def test_cancelling_stops_the_profiler():
    def cancel(step, fraction):
        if step == "Profiling":
            raise Cancelled

    session = hloscope.capture(jnp.tanh, X)
    with pytest.raises(Cancelled):
        session.profile(progress=cancel)
    assert session.profile().instructions


def swirl(values, trips):
    """Each trip is a dozen tiny kernels. The sort keeps XLA from compiling the loop as one."""

    def step(_, values):
        return [jnp.sort(values[-1]), *(jnp.sin(each) for each in values[:-1])]

    return jax.lax.fori_loop(0, trips, step, values)


@pytest.mark.parametrize("is_sampled", [False, True], ids=["traced whole", "sampled"])
def test_a_loop_of_tiny_kernels_is_given_the_time_of_an_unprofiled_call(is_sampled, monkeypatch):
    sizes = []
    for module in (profiler, sampling):
        monkeypatch.setattr(module, "record", lambda work: sizes.append(len(trace := record(work))) or trace)
    monkeypatch.setattr(profiler, "MAX_LAUNCHES", 20_000)
    trips = 200_000 if is_sampled else 500
    profile = hloscope.capture(swirl, [jnp.ones(4)] * 6, trips).profile()
    assert 0.7 < sum(line.seconds for line in profile.lines) / profile.wall_seconds < 1.0001
    assert profile.runtime_seconds > 0 and profile.spread[0] <= profile.wall_seconds <= profile.spread[1]
    assert bool(profile.notes) == is_sampled and max(sizes) < 50e6  # The whole trace would be 300 MB.
    assert "sort" in [each.opcode for each in profile.instructions]


def tally(calls=None, **seconds):
    return Tally(Counter(seconds), Counter(), Counter(calls or dict.fromkeys(seconds, 1)))


def test_one_stalled_call_counts_for_nothing_and_a_kernel_of_one_device_still_counts():
    calls = [(0, tally(a=2, b=1)), (0, tally(a=2, b=90)), (0, tally(a=2, b=1)), (1, tally(a=2, c=4))]
    assert median_call(calls).own == {"a": 2, "b": 0.5, "c": 2}


def test_the_profilers_cost_comes_out_of_small_kernels_and_gaps_and_not_out_of_large_ones():
    traced = tally({"large": 1, "small": 100_000, "loop": 1}, large=0.010, small=0.060, loop=0.050)
    net = overhead.net(traced, {"loop"}, empty_event=5e-7, launch_cost=2e-8)
    fitted = overhead.fitted(net, {"loop"}, 2e-8, seconds=0.014)
    assert dict(fitted.own) == pytest.approx({"large": 0.010, "small": 0.004, "loop": 0}, rel=0.001)
    assert fitted.runtime == pytest.approx(0.004, rel=0.01)


def test_time_that_no_window_saw_goes_to_the_long_kernels():
    busy = (tally(small=1e-4)._replace(span=0.003), 0.003)
    windows = [(*busy, 0.05), (*busy, 0.2), (Tally.empty(), 0.003, 0.3), (Tally.empty(), 0.003, 0.9)]
    whole = with_long_kernels(*from_windows(windows, 1.0), tally(sort=2, dot=1))
    assert dict(whole.own) == pytest.approx({"small": 0.25, "sort": 0.5, "dot": 0.25})
