"""Flops and memory, beside what XLA itself reports of the same compilation."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax

from benchmarks import transformer
from hloscope.analysis.cost import costs_of
from hloscope.analysis.memory import plan_of
from tests.analysis.programs import by_rows, dump, module_of, shaped

pytestmark = pytest.mark.jax


def convolution(x, k):
    return lax.conv_general_dilated(x, k, (2, 1), ((3, 1), (2, 2)), (1, 2), (2, 1), feature_group_count=2)


def pool(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (3, 3), (2, 2), "SAME")


SQUARE, IMAGE, KERNEL = shaped(256, 256), shaped(4, 8, 32, 32), shaped(6, 4, 3, 5)
PROGRAMS = {
    "attention": (
        lambda q, k: jax.nn.softmax(jnp.einsum("bqd,bkd->bqk", q, k)) @ k,
        [shaped(4, 128, 64)] * 2,
        {},
    ),
    "convolution": (convolution, [IMAGE, KERNEL], {}),
    "its gradient": (jax.grad(lambda x, k: jnp.square(convolution(x, k)).sum(), (0, 1)), [IMAGE, KERNEL], {}),
    "pooling": (jax.value_and_grad(lambda x: pool(x).sum()), [SQUARE], {}),
    "sort": (lambda x: (jnp.sort(x) * 2, x.argmax(0)), [SQUARE], {}),
    "fft": (lambda x: jnp.abs(jnp.fft.rfft2(x)), [SQUARE], {}),
    "scatter": (
        lambda x, i: jnp.zeros((512, 256)).at[i].add(x[i] * 3),
        [SQUARE, shaped(900, dtype="int32")],
        {},
    ),
    "branches": (lambda x: lax.cond(x[0, 0] > 0, lambda: x @ x, lambda: x + 1), [SQUARE], {}),
    "donation": (lambda x, y: (x.at[3].set(y[0]), y @ y + 1), [SQUARE, SQUARE], {"donate_argnums": (0, 1)}),
    "donation to a product": (lambda x: jnp.tanh(x @ x) + 1, [SQUARE], {"donate_argnums": 0}),
    "sharding": (lambda x, w: (x @ w).T @ x, [shaped(512, 256, sharding=by_rows()), SQUARE], {}),
    "training": (transformer.train_step, transformer.make_args(1), {}),
    "training in place": (transformer.train_step, transformer.make_args(1), {"donate_argnums": 0}),
}


@pytest.fixture(scope="module", params=PROGRAMS)
def compilation(request, tmp_path_factory):
    function, args, options = PROGRAMS[request.param]
    return dump(tmp_path_factory.mktemp("dump"), function, *args, **options)


def reserved(compiled):
    sizes = compiled.memory_analysis()
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return held + sizes.temp_size_in_bytes


def test_flops_agree_with_cost_analysis(compilation):
    timeline, compiled = compilation
    cost, expected = costs_of(timeline.final.module).total, compiled.cost_analysis()
    assert cost.flops == pytest.approx(expected["flops"], rel=0.01)
    assert cost.transcendentals == pytest.approx(expected.get("transcendentals", 0), rel=0.01)


def test_the_assigned_peak_is_that_of_memory_analysis(compilation):
    timeline, compiled = compilation
    plan = plan_of(timeline)
    assert (plan.basis, plan.peak) == ("assigned", reserved(compiled))
    assert sum(buffer.size for buffer in plan.alive_at(plan.fullest_step)) == max(plan.live) <= plan.peak


def test_the_peak_from_the_text_alone_is_within_five_percent(compilation):
    timeline, compiled = compilation
    plan = plan_of(timeline.final.module)
    assert plan.basis == "estimated"
    assert plan.peak == pytest.approx(reserved(compiled), rel=0.05)
    assert max(plan.live) == pytest.approx(max(plan_of(timeline).live), rel=0.05)


def test_bytes_agree_with_cost_analysis(tmp_path):
    timeline, compiled = dump(tmp_path, lambda x, w: jnp.tanh(x @ w)[:7] + x[:7], SQUARE, SQUARE)
    assert costs_of(timeline.final.module).total.bytes == compiled.cost_analysis()["bytes accessed"]


def test_nested_loops_count_every_trip_at_every_stage(tmp_path):
    def f(x):
        inner = lambda x, _: (lax.fori_loop(2, 7, lambda _, y: y @ y, x), None)  # noqa: E731
        return lax.scan(inner, x, length=3)[0]

    timeline, compiled = dump(tmp_path, f, SQUARE)
    stablehlo = module_of(jax.jit(f).lower(SQUARE).as_text())
    for module in (stablehlo, timeline.at("input").module, timeline.final.module):
        assert costs_of(module).total.flops == pytest.approx(15 * 2 * 256**3, rel=0.001)
    assert plan_of(timeline.final.module).peak == pytest.approx(reserved(compiled), rel=0.05)


@pytest.mark.parametrize("name", ["attention", "its gradient", "pooling", "fft", "scatter"])
def test_stablehlo_costs_what_xla_says_before_it_compiles(name):
    function, args, _ = PROGRAMS[name]
    lowered = jax.jit(function).lower(*args)
    cost = costs_of(module_of(lowered.as_text())).total
    assert cost.has_all_flops
    assert cost.flops == pytest.approx(lowered.cost_analysis()["flops"], rel=0.05)


def test_a_program_too_large_to_run_has_a_plan(tmp_path):
    timeline, compiled = dump(tmp_path, lambda x: jnp.tanh(x @ x.T) @ x, shaped(400_000, 1024))
    plan = plan_of(timeline)
    assert plan.peak == reserved(compiled) > 600e9
    assert plan.alive_at(plan.fullest_step)[0].size == 4 * 400_000**2


def test_a_donated_argument_is_marked_with_what_overwrites_it(tmp_path):
    timeline, _ = dump(tmp_path, lambda x, y: x + y, SQUARE, SQUARE, donate_argnums=0)
    module = timeline.final.module
    for plan in (plan_of(timeline), plan_of(module)):
        (donated,) = [buffer for buffer in plan.buffers if buffer.is_donated]
        assert module.instructions[donated.instruction].op_name == "x"
        assert donated.aliases == (module.entry.root.name,)


def test_an_assignment_that_is_cut_short_is_not_believed(tmp_path):
    timeline, compiled = dump(tmp_path, lambda x: jnp.tanh(x @ x) @ x, SQUARE)
    (path,) = tmp_path.glob("*buffer-assignment.txt")
    path.write_text(path.read_text()[:150])
    plan = plan_of(timeline)
    assert (plan.basis, plan.peak) == ("estimated", reserved(compiled))
