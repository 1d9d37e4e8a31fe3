"""Everything in jax that hloscope relies on without a promise: a small test of each, and what its loss costs.

When a new jax breaks hloscope, the test that fails here names what has changed.
"""

import importlib.util
import math
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxpr_as_fun

from hloscope._compat import (
    calls,
    compiling,
    coordination,
    deviceless,
    equations,
    hlo,
    hook,
    jaxprs,
    jitting,
    jobs,
    lowerings,
    mlir,
    options,
    primitives,
    profiling,
    stages,
)
from hloscope.backends.gpus import GPUS
from hloscope.errors import HloscopeError
from tests.compat import features as uses
from tests.compat.features import GATHER, NEGATION, X, users_function


class Dependency(NamedTuple):
    name: str
    """The name that the source gives to `relying_on`."""
    check: Callable[[], None]
    target: str | None
    """The attribute to remove or alter. It is None for those that `test_changed_jax` breaks another way."""
    costs: frozenset[Callable[[], None]]
    is_optional: bool
    """Whether hloscope does without it, and raises nothing."""


DEPENDENCIES = {}

REWRITES = {uses.rewrites, uses.rewrites_of_a_jit, uses.rewrites_of_a_pmap, uses.rewrites_under_vmap}
INSIDE_XLA = {uses.rewrites_inside_xla}
EDITS = {uses.edits, uses.edits_inside_a_jit}
LOWERING = "jax._src.interpreters.pxla.MeshComputation"
LOWERING_RULES = "jax._src.interpreters.mlir"


def depends_on(name, *costs, target="", is_optional=False):
    def add(check):
        lost = frozenset(each for cost in costs for each in (cost if isinstance(cost, set) else [cost]))
        DEPENDENCIES[name] = Dependency(name, check, name if target == "" else target, lost, is_optional)
        return check

    return add


def lowered(**settings):
    return jax.jit(users_function(), **settings).lower(X)


# What a lowering holds


@depends_on("Lowered._lowering._hlo", uses.edits, INSIDE_XLA, target=f"{LOWERING}._hlo")
def another_module_is_compiled():
    (original := lowered()).compile()
    module = mlir.parse(original.as_text().replace("stablehlo.negate", "stablehlo.abs"))
    np.testing.assert_array_equal(lowerings.with_module(original, module).compile()(X), X[:, ::-1])
    np.testing.assert_array_equal(original.compile()(X), -X[:, ::-1])


@depends_on("Lowered._lowering._platforms", INSIDE_XLA, uses.guard, target=f"{LOWERING}._platforms")
def the_platform_is_read():
    assert lowerings.platform_of(jax.jit(abs).trace(X).lower(lowering_platforms=("tpu",))) == "tpu"


@depends_on("Lowered._lowering._compiler_options_kvs", uses.guard, target=f"{LOWERING}._compiler_options_kvs")
def the_options_are_read():
    given = {"xla_disable_hlo_passes": "cse"}
    assert lowerings.own_options(lowered(compiler_options=given)) == given


@depends_on("Lowered._lowering.compile_args", uses.edits_inside_a_jit, target=f"{LOWERING}.compile_args")
def callbacks_and_refs_are_seen_and_replaced():
    users, ours, seen = jax.new_ref(jnp.zeros(())), jax.new_ref(jnp.zeros(())), []

    def f(x):
        jax.debug.callback(pytest.fail, x, ordered=True)
        users[...] += 1

    program = jax.jit(f).lower(X)
    assert len(lowerings.callbacks_of(program)) == lowerings.token_count(program) == 1
    assert lowerings.captured_refs(program)[0] is users and not lowerings.callbacks_of(lowered())
    lowerings.rebound(program, [lambda token, x: seen.append(x.sum()) or (token,)], [ours]).compile()(X)
    jax.effects_barrier()
    assert (seen, users[...], ours[...]) == ([X.sum()], 0, 1)


@depends_on("jax.stages.ArgInfo._aval", target=None)
def a_ref_among_the_arguments_is_seen():
    assert lowerings.ref_arguments(jax.jit(lambda x, y: x + y[...]).lower(X, jax.new_ref(X))) == [1]


@depends_on("Lowered._lowering.const_args", uses.edits_inside_a_jit, target=f"{LOWERING}.const_args")
def the_arguments_of_main_are_known():
    table = np.arange(4096, dtype=np.float32)
    program = jax.jit(lambda unused, x: x.sum() * table).lower(1.0, X)
    arguments = lowerings.main_arguments(program, [1.0, X])
    types = mlir.function_named(program.compiler_ir(), "main").attributes["function_type"].value.inputs
    assert arguments[-1] is X and [list(each.shape) for each in arguments] == [each.shape for each in types]


# Compiling


@depends_on("jax._src.config", target="jax._src.config.persistent_cache_min_compile_time_secs")
def a_setting_changes_for_one_thread():
    def threshold():
        return jax.config.jax_persistent_cache_min_compile_time_secs

    with compiling._storing_nothing(), ThreadPoolExecutor(1) as other:
        assert threshold() == math.inf > other.submit(threshold).result()
    assert threshold() < math.inf


@depends_on("jax._src.config.pgle_profiling_runs", target=None)
def a_function_is_traced_anew_and_its_old_trace_is_kept():
    traces = []
    f = jax.jit(lambda x: traces.append(1) or -x)
    f.trace(X)
    with compiling.tracing_afresh():
        f.trace(X)
    f.trace(X)
    assert len(traces) == 2


@depends_on(
    "jax.experimental.compilation_cache",
    target="jax.experimental.compilation_cache.compilation_cache.reset_cache",
)
def the_persistent_cache_is_switched_off_and_on():
    before = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", os.devnull)  # Nothing is compiled, so it is never opened.
    try:
        with compiling._persistent_cache_off():
            assert not jax.config.jax_enable_compilation_cache
        assert jax.config.jax_enable_compilation_cache
    finally:
        jax.config.update("jax_compilation_cache_dir", before)


@depends_on("jax.extend.xla", INSIDE_XLA, target="jax.extend.xla.register_hlo_module_transformation")
def the_hook_sees_the_compiled_module():
    assert "is_scheduled=true" in hook.hlo_at(lowered(), {}, "POST_SCHEDULER")


@depends_on("jaxlib.__path__", target="jaxlib.__path__", is_optional=True)
def the_names_of_options_are_found():
    assert {"xla_disable_hlo_passes", "xla_cpu_enable_fast_math"} <= options.option_names()


# Recomputing and chunking


def equation_of(f):
    return jax.make_jaxpr(f)(X).eqns[-1]


@depends_on("the parameters of scan", target=None)
def a_scans_operands_are_told_apart():
    scan = equation_of(lambda x: jax.lax.scan(lambda c, row: (c + row * x[0], None), x[1], x))
    assert jaxprs.scan_counts(scan) == (1, 1)


@depends_on("jax.extend.source_info_util.user_context")
def an_op_is_given_another_ops_scope():
    scoped = equation_of(jax.named_scope("layer")(jax.lax.sin))

    def f(x):
        with jaxprs.placed_at(scoped.source_info, scoped):
            return jax.lax.cos(x)

    assert str(equation_of(f).source_info.name_stack) == "layer"


@depends_on("jax.extend.core.Primitive.get_bind_params", target=None)
def an_equation_is_bound_again():
    power = equation_of(lambda x: x**2)
    np.testing.assert_array_equal(jaxprs.bind(power, [X], {"y": 3})[0], X**3)


@depends_on("jax.interpreters.ad.zeros_like_aval")
def zeros_are_made_of_a_type():
    assert jaxprs.zeros_of(jax.typeof(X), (3, 1), np.int32).tolist() == [[0]] * 3


@depends_on("jax.extend.random.threefry2x32_p")
def random_bits_are_drawn_by_position():
    high, low = jaxprs.threefry(key := jax.random.key(0), jnp.arange(3, dtype=np.uint32))
    np.testing.assert_array_equal(high ^ low, jax.random.bits(key, (3,)))


# HLO


@depends_on("jaxlib._hlo.hlo_module_from_text", INSIDE_XLA, uses.replay)
def hlo_is_parsed():
    assert b"negate" in hlo.parse(NEGATION)
    with pytest.raises(jax.errors.JaxRuntimeError):
        hlo.parse("no module")


@depends_on("jaxlib._hlo.HloPrintOptions", INSIDE_XLA)
def hlo_is_printed_with_its_constants():
    values = "{" + ", ".join(map(str, range(500))) + "}"
    assert values in hlo.text_of(
        hlo.parse(f"HloModule m\nENTRY e {{ ROOT c = s32[500] constant({values}) }}")
    )


@depends_on("jaxlib._hlo.HloModule", INSIDE_XLA)
def the_name_of_a_proto_is_read():
    assert hlo.name_reader()(hlo.parse(NEGATION)) == "negation"


depends_on("jax.extend.mlir.hlo_to_stablehlo", uses.replay)(uses.replay)


# StableHLO


@depends_on("jax.extend.mlir", target=None)
def the_bindings_take_jaxs_own_module():
    assert isinstance(lowered().compiler_ir(), mlir.ir.Module)


@depends_on(
    "jax.interpreters.mlir.make_ir_context",
    uses.rewrites_under_vmap,
    uses.edits,
    INSIDE_XLA,
    uses.guard,
    uses.replay,
)
def stablehlo_is_parsed():
    text = lowered().as_text()
    assert str(mlir.parse(text)) == text


@depends_on("jax._src.lib.jax_mlir_ext.inlined_func_call", REWRITES)
def a_call_is_inlined_with_its_name_scopes():
    module = mlir.copy_of(jax.jit(jax.named_scope("outer")(jnp.flip)).lower(X))
    with module.context:
        mlir.inline_calls(main := mlir.function_named(module, "main"), mlir.ir.SymbolTable(module.operation))
    (reverse,) = (each for each in mlir.walk(main) if each.name == "stablehlo.reverse")
    assert "outer" in str(reverse.location) and "call @" not in str(module)


@depends_on("jax.interpreters.mlir.LoweringParameters", REWRITES, INSIDE_XLA)
def a_large_constant_stays_inside_a_replacement():
    table = np.arange(4096, dtype=np.float32)
    module = mlir.lower_alone(lambda x: x.sum() * table, [X], ["cpu"]).compiler_ir()
    assert len(mlir.body_of(mlir.function_named(module, "main")).arguments) == 1


@depends_on("jax.interpreters.mlir.merge_mlir_modules", REWRITES, uses.edits_inside_a_jit)
def modules_are_merged():
    target = mlir.copy_of(lowered())
    with target.context:
        merged = mlir.merge(target, mlir.parse(jax.jit(jnp.sin).lower(X).as_text(), target.context))
    assert "stablehlo.sine" in str(merged) and "stablehlo.sine" in str(target)


# Jitted and pmapped functions


@depends_on("jax.extend.core.get_opaque_trace_state", EDITS, INSIDE_XLA, uses.options)
def a_trace_is_noticed():
    seen = []
    for transform in (jax.jit, jax.grad, lambda f: lambda x: jax.vmap(f)(np.array([x]))):
        transform(lambda x: seen.append(jitting.is_eager()) or x)(1.0)
    with ThreadPoolExecutor(1) as other:
        assert seen == [False] * 3 and jitting.is_eager() and other.submit(jitting.is_eager).result()


@depends_on("PjitFunction._jit_info", uses.rewrites_of_a_jit, target="jaxlib._jax.PjitFunction._jit_info")
def the_settings_of_a_jit_are_read():
    f = jax.jit(users_function(), static_argnums=1, compiler_options={"xla_disable_hlo_passes": "cse"})
    assert jitting.settings_of(f) == ((1,), ("scale",), (("xla_disable_hlo_passes", "cse"),))


@depends_on("jax._src.pjit._cpp_pjit", uses.rewrites_of_a_jit)
def a_jit_is_made_again_with_its_settings():
    f, x = jax.jit(users_function(), static_argnums=1, donate_argnums=0), jnp.asarray(X)
    doubled = jitting.restage(f, lambda inner: lambda x, scale: inner(x, 2 * int(scale)), {})
    np.testing.assert_array_equal(doubled(x, 3), -6 * X[:, ::-1])
    assert x.is_deleted()


@depends_on("the closure of jax.pmap", uses.rewrites_of_a_pmap, target="inspect.getclosurevars")
def the_settings_of_a_pmap_are_read():
    f = jax.pmap(lambda x, n: x * int(n), in_axes=1, out_axes=1, static_broadcasted_argnums=1)
    np.testing.assert_array_equal(jitting.restage(f, lambda inner: inner, {})(X, 3), 3 * X)
    assert not jitting.is_pmapped(jax.vmap(f))


# The primitive of a changed function

depends_on("jax.interpreters.mlir.register_lowering", REWRITES, EDITS)(uses.rewrites)
depends_on("jax.interpreters.mlir.lower_fun", REWRITES)(uses.rewrites)
depends_on("jax.interpreters.batching.fancy_primitive_batchers", uses.rewrites_under_vmap)(
    uses.rewrites_under_vmap
)
depends_on(
    "ModuleContext.symbol_table",
    REWRITES,
    uses.edits_inside_a_jit,
    target=f"{LOWERING_RULES}.ModuleContext.symbol_table",
)(uses.edits_inside_a_jit)


@depends_on("ModuleContext.lowering_cache", REWRITES, target=f"{LOWERING_RULES}.ModuleContext.replace")
def code_outside_shares_no_function_with_the_rewritten_code():
    text = jax.jit(lambda x: users_function()(x) * GATHER(users_function())(x)).lower(X).as_text()
    assert text.count("stablehlo.reverse") == 1


@depends_on(
    "LoweringRuleContext.set_tokens_out",
    REWRITES,
    target=f"{LOWERING_RULES}.LoweringRuleContext.set_tokens_out",
)
def ordered_effects_pass_through():
    seen = []
    GATHER(lambda x: jax.debug.callback(seen.append, x[::-1][0, 0], ordered=True))(X)
    jax.effects_barrier()
    assert seen == [6]


@depends_on("jax._src.interpreters.batching.batch_jaxpr2", uses.rewrites_under_vmap)
def an_unbatched_output_stays_unbatched():
    rows, same = jax.vmap(GATHER(lambda x, y: (x[::-1], y)), (0, None), (0, None))(X, 1.0)
    assert (rows == X[:, ::-1]).all() and same == 1


@depends_on("AbstractValue.lower_val", target="jax.core.ShapedArray.lower_val")
def high_level_ops_are_expanded():
    def call(plain, parts):
        assert not plain.jaxpr.is_high and [len(each) for each in parts] == [1]
        return jaxpr_as_fun(plain)(*parts[0])

    jaxpr = jax.make_jaxpr(lambda x: jnp.searchsorted(x, 2.5))(X.ravel())
    assert primitives.call_expanded(jaxpr, [X.ravel()], call) == [3]


@depends_on("jax._src.state.discharge.discharge_state")
def a_function_with_a_ref_of_its_own_is_rewritten():
    def f(x):
        total = jax.new_ref(x)
        total[...] += x[::-1]
        return total[...]

    np.testing.assert_array_equal(GATHER(f)(X), X + X[::-1])


@depends_on("jax.interpreters.partial_eval.dce_jaxpr", is_optional=True)
def a_jaxpr_is_pruned():
    jaxpr, inputs = primitives.prune(jax.make_jaxpr(lambda x, y: (-x, -y))(X, X), [False, True]) or (None, [])
    assert inputs == [False, True] and len(jaxpr.eqns) == 1


@depends_on("jax.interpreters.partial_eval.dce_rules", is_optional=True)
def an_unused_output_is_dropped_before_it_is_lowered():
    both = GATHER(lambda x: (x[::-1], jnp.sin(x)))
    assert "stablehlo.sine" not in jax.jit(lambda x: both(x)[0]).lower(X).as_text()


# Following a value through a jaxpr


@depends_on("JaxprEqn.source_info", target=None)
def an_equation_has_its_stack_and_its_scope():
    first, second = jax.make_jaxpr(jax.named_scope("outer")(lambda x: jax.lax.sin(jax.lax.cos(x))))(X).eqns
    ours = [next(frame for frame in equations.frames_of(e) if frame[0] == __file__) for e in (first, second)]
    assert ours[0][1] == ours[1][1] and ours[0][2] < ours[1][2] and equations.scope_of(first) == "outer"


@depends_on("the parameters of scan_p", target=None)
def the_operands_of_a_scan_are_counted():
    jaxpr = jax.make_jaxpr(lambda w, x: jax.lax.scan(lambda c, x: ((c[1], c[0] * w), x), (w, w), x))(1.0, X)
    assert equations.scan_counts(jaxpr.eqns[-1]) == (1, 2)


@depends_on("jax._src.api._post_hook_state", target=None)
@depends_on("jax._src.config.State._add_hooks", target=None)
@depends_on("jax._src.util.test_event_listener", target=None)
@depends_on("the locals of a slow call", target=None)
@depends_on("PjitFunction.__getstate__", target=None)
@depends_on("PjitFunction._clear_cache", target=None)
@depends_on("jax._src.interpreters.pxla.ExecuteReplicated", target=None)
@depends_on("jax._src.interpreters.mlir._platforms_with_donation", target=None)
def calls_are_observed_on_both_paths_with_their_arguments():
    f, x, seen = users_function(), jnp.asarray(X), []

    def after_fast_call(jitted, args, kwargs, results):
        seen.append(("fast", calls.owner_of(jitted), np.asarray(args[0])[0, 1], np.asarray(results)[0, 0]))
        calls.slow_down(jitted)

    def before_slow_call(call):
        first = np.asarray(call.args[0])[0, 1]
        calls.watch(
            call.frame,
            lambda _: lambda out: seen.append(("slow", call.owner, first, np.asarray(out[0])[0, 0])),
        )

    observer = SimpleNamespace(
        after_fast_call=after_fast_call, before_slow_call=before_slow_call, give_up=pytest.fail
    )
    with calls.observing(observer), calls.donating_nothing():
        step = jax.jit(f, donate_argnums=0)
        with jax.debug_nans(False):  # It sets the hook anew.
            y = step(x)
        with jax.no_tracing():
            step(step(y))
        compiled = jax.jit(f).lower(x).compile()
        compiled(compiled(x))
    own, name = id(f), "<lambda>"
    assert seen[:3] == [("slow", own, 1, -1), ("fast", own, 0, 0), ("slow", own, 1, -1)]
    assert seen[3:] == [("slow", name, 1, -1), ("fast", name, 0, 0)]


@depends_on("the locals of a compilation", target=None)
@depends_on("the dump settings of CompileOptions", target=None)
@depends_on("LoadedExecutable.hlo_modules", target=None)
def a_compilation_is_observed_and_dumped():
    seen = []

    def after_stage(stage, name, seconds, compiling):
        seen.append(compiling.arguments if compiling and compiling.seconds_to_print() >= 0 else stage)

    with tempfile.TemporaryDirectory() as folder:
        observer = SimpleNamespace(
            before_compiling=lambda each: each.dump(folder, passes=True),
            after_stage=after_stage,
            give_up=pytest.fail,
        )
        with stages.observing(observer):
            jax.jit(users_function())(X)
        assert len(list(Path(folder).iterdir())) > 10
    assert seen == ["tracing", "lowering", {"x": "float32[4,2]"}]


@depends_on("jax._src.profiler._profile_state", target=None)
def a_scripts_own_profiler_is_left_alone():
    with tempfile.TemporaryDirectory() as folder, jax.profiler.trace(folder):
        assert profiling.scripts_trace_folder() == folder
        assert profiling.start_beside_script(makes_it_wait=True) is None
    assert isinstance(profiling.start_beside_script(makes_it_wait=True)(), bytes)


# Other processes and devices


@depends_on("jax.extend.backend.get_compile_options", uses.guard)
def settings_are_made():
    assert b"xla_disable_hlo_passes" in jobs.settings_of(
        lowered().compiler_ir(), [0], {"xla_disable_hlo_passes": ""}
    )


@depends_on("jaxlib.xla_client.CompileOptions", uses.guard)
def settings_are_read_back():
    settings = jobs.parse_settings(
        jobs.settings_of(lowered().compiler_ir(), [0], {"xla_gpu_autotune_level": 2})
    )
    assert settings.env_option_overrides == [("xla_gpu_autotune_level", 2)]


depends_on("jaxlib._jax.Client.compile_and_load", uses.guard)(uses.guard)
depends_on("jaxlib._jax.Client.serialize_executable", uses.guard)(uses.guard)
depends_on("jaxlib._jax.Client.deserialize_executable", uses.guard)(uses.guard)
depends_on("jaxlib._jax.LoadedExecutable.execute_sharded", uses.guard)(uses.guard)


@depends_on("Lowered._lowering._device_list", uses.guard, target=f"{LOWERING}._device_list")
def the_devices_are_read_in_order():
    devices = jax.devices()[::-1]
    rows = jax.NamedSharding(jax.sharding.Mesh(devices, ("rows",)), jax.P("rows"))
    assert lowerings.devices_of(lowered(in_shardings=rows)) == devices


@depends_on("jaxlib._profiler.ProfilerSession")
def the_profiler_gives_its_trace_with_no_file_and_only_one_runs_at_a_time():
    stop = profiling.start_session(jax.profiler.ProfileOptions())
    try:
        jax.jit(users_function())(X).block_until_ready()
        with pytest.raises(HloscopeError, match="already running"):
            profiling.record(print)
    finally:
        trace = stop()
    assert b"jit__lambda" in trace


STORE = """
import sys, jax
from hloscope._compat import coordination
jax.distributed.initialize(
    sys.argv[1], 1, 0, cluster_detection_method="deactivate", coordinator_bind_address=sys.argv[1]
)
coordination.post("key", "first"), coordination.post("key", "second")
assert coordination.read("key", 1) == "second"
coordination.withdraw("key")
assert coordination.read("key", 0.05) is None
"""


@depends_on("jax._src.distributed.global_state")
def the_store_of_jax_distributed_works():
    with coordination._client() as client:
        assert client is None  # This process has not joined one.
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    subprocess.run([sys.executable, "-c", STORE, address], check=True, timeout=120)


def absent_gpus(count):
    if not any(importlib.util.find_spec(f"jax_cuda{version}_plugin") for version in (12, 13)):
        pytest.skip("XLA's GPU compiler is not installed")
    return deviceless.gpu_devices(GPUS["h100"].description(), count)


@depends_on("jax.experimental.topologies.get_topology_desc")
def absent_devices_are_listed():
    assert [each.device_kind for each in absent_gpus(2)] == ["NVIDIA H100 80GB HBM3"] * 2


@depends_on("jaxlib._jax.CompileOnlyPyClient.compile")
@depends_on("jaxlib._jax.Executable.hlo_modules")
def a_program_is_compiled_for_an_absent_device():
    build = deviceless.compile_for(absent_gpus(1), deviceless.portable(jax.jit(lambda x: x).lower(X)), {})
    assert "is_scheduled=true" in build.text and build.peak_bytes == 2 * X.nbytes
