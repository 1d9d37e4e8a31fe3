"""What `tune` gains, with its defaults, on whole programs that nobody planted a fault in.

It runs the programs in `benchmarks/programs`, and those in each folder of `PROGRAMS=DIR:DIR`. A program is a
file with `f` and `make_args()`, and one whose libraries are not installed is left out. `ONLY=a,b` runs some
of them. Each winner is timed afresh in turns with the plain `jax.jit(f)`, and its outputs are compared again.
So is Enzyme-JAX's form of the program, where `enzyme-ad` is installed. Each search goes to standard error.
"""

import functools
import multiprocessing
import os
import runpy
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import hloscope
from benchmarks.figure import Figure
from hloscope import units
from hloscope.trial import outcome_of

_BUDGET = 60
_NOISE = 1.1
_MAX_ERROR = 0.01
_ROUNDS = 9


@dataclass(frozen=True, slots=True)
class Tuned:
    speedup: float
    is_right: bool
    rules: str
    overrun: float
    """The seconds past the budget, beyond a tenth of it and one compilation."""
    is_through: bool


def measure() -> Iterator[Figure]:
    folders = [Path(__file__).parents[1] / "programs", *map(Path, os.environ.get("PROGRAMS", "").split(":"))]
    only = os.environ.get("ONLY", "").split(",")
    found = (path for folder in folders if folder.name for path in sorted(folder.rglob("[a-z]*.py")))
    results: list[tuple[Tuned, float | None]] = []
    for path in (each for each in found if only == [""] or each.stem in only):
        ours, peer = _apart(path)
        if ours:
            results.append((ours, peer))
            name = f"`{path.stem}`{' (held out)' if path.parent.name == 'held_out' else ''}"
            theirs = units.ratio(peer) if peer else "fails or differs" if find_spec("enzyme_ad") else ""
            is_sound = ours.is_right and ours.speedup * _NOISE >= 1
            yield Figure(name, units.ratio(ours.speedup), theirs, ours.rules, "right, not slower", is_sound)

    def share(measure: str, flags: list[bool], goal: float) -> Figure:
        met = sum(flags) >= goal * len(flags)
        return Figure(measure, "", "", f"{sum(flags)} of {len(flags)}", f"{goal:.0%}", met)

    mean = statistics.geometric_mean(ours.speedup for ours, _ in results)
    peers = [peer for _, peer in results if peer]
    theirs = units.ratio(statistics.geometric_mean(peers)) if peers else ""
    yield Figure("Geometric mean", units.ratio(mean), theirs, "", "1.7×", mean >= 1.7)
    yield share("At least 1.2 times as fast", [ours.speedup >= 1.2 for ours, _ in results], 0.6)
    if peers:
        matched = [ours.speedup * _NOISE >= (peer or 0) for ours, peer in results]
        yield share("As fast as Enzyme-JAX, to within 10%", matched, 0.9)
    yield share("Tried every site that takes 3% of the time", [ours.is_through for ours, _ in results], 0.8)
    yield share("Overran by at most a tenth and one compilation", [o.overrun <= 0 for o, _ in results], 1)


def _apart(path: Path) -> tuple[Tuned | None, float | None]:
    """Each program gets a process of its own, since some libraries change JAX's settings."""
    ours = peer = None
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            ours = pool.submit(_tuned, path).result()
            peer = pool.submit(_enzyme, path).result() if find_spec("enzyme_ad") else None
        except (ImportError, BrokenProcessPool) as error:
            print(f"{path.stem}: {'Enzyme-JAX crashed' if ours else 'left out'}: {error}", file=sys.stderr)
    return ours, peer


@functools.cache
def _loaded(path: Path) -> tuple[Any, Any, Any]:
    """Returns the function, its jitted form and its arguments."""
    import jax

    program = runpy.run_path(str(path))
    return program["f"], jax.jit(program["f"]), jax.device_put(program["make_args"]())


def _tuned(path: Path) -> Tuned:
    _, plain, args = _loaded(path)
    start = time.perf_counter()
    session = hloscope.capture(plain, *args)
    captured = time.perf_counter()
    trial = session.tune(_BUDGET)
    seconds, outcome = time.perf_counter() - captured, outcome_of(trial)
    print(f"\n{path.stem}, in {seconds:.0f} s\n{trial!r}", file=sys.stderr)
    speedup, is_right = against(plain, trial.function, args) if outcome.changes else (1.0, True)
    rules = ", ".join(dict.fromkeys(getattr(each, "name", "an option") for each in outcome.changes))
    overrun = seconds - 1.1 * _BUDGET - (outcome.compile_seconds or captured - start)
    return Tuned(speedup, is_right, rules or "unchanged", overrun, "tried every site" in repr(trial))


def _enzyme(path: Path) -> float | None:
    import jax
    from enzyme_ad.jax import JaXPipeline, enzyme_jax_ir, full_optimization_pass_pipeline

    f, plain, args = _loaded(path)
    try:
        optimized = enzyme_jax_ir(pipeline_options=JaXPipeline(full_optimization_pass_pipeline()))(f)
        speedup, is_right = against(plain, jax.jit(optimized), args)
    except Exception as error:
        print(f"{path.stem}: Enzyme-JAX fails: {error!r:.200}", file=sys.stderr)
        return None
    print(f"{path.stem}: Enzyme-JAX gives {units.ratio(speedup)}, agrees: {is_right}", file=sys.stderr)
    return speedup if is_right else None


def against(plain: Any, changed: Any, args: Any, rounds: int = _ROUNDS) -> tuple[float, bool]:
    """Returns the speedup, and whether the outputs agree to within 1% of the largest of them."""
    import jax

    def seconds(function: Any) -> float:
        start = time.perf_counter()
        jax.block_until_ready(function(*args))
        return time.perf_counter() - start

    old, new = ([np.asarray(x, complex) for x in jax.tree.leaves(each(*args))] for each in (plain, changed))
    gap = max(np.abs(a - b).max(initial=0) for a, b in zip(old, new, strict=True))
    is_right = bool(gap <= _MAX_ERROR * max(np.abs(each).max(initial=0) for each in old))
    return statistics.median(seconds(plain) / seconds(changed) for _ in range(rounds)), is_right
