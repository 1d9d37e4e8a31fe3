"""Whether `tune(objective="compile")` gets a program's first result as soon as a fix by hand does.

Each wait is that of a new process, from tracing to the first result, after one trivial compilation.
`CASES=DIR` runs a folder of other programs, one a file. `PROGRAMS=DIR` instead compares the stages of
`compile_time()` with such a wait, less the call. `ONLY=a,b` runs some of them. Each program's line goes to
standard error.
"""

import os
import runpy
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import hloscope
from benchmarks.figure import Figure
from hloscope import units
from hloscope.child import call_in_child

MIN_GAIN, CLOSE = 3, 0.15
_LAYERS = "48 layers"


def measure() -> Iterator[Figure]:
    only = os.environ.get("ONLY")
    folder = os.environ.get("PROGRAMS") or os.environ.get("CASES")
    paths = sorted(Path(folder or Path(__file__).parents[1] / "cases/compiling").glob("[a-z]*.py"))
    paths = [path for path in paths if not only or path.stem in only.split(",")]
    if os.environ.get("PROGRAMS"):
        yield _stages(paths)
        return
    if results := [_gains(str(path)) for path in paths]:
        named, gains, by_hand = zip(*results, strict=True)
        count, met = len(paths), sum(each >= MIN_GAIN for each in gains)
        yield Figure("A finding on the marked line", "", "", f"{sum(named)} of {count}", "all", all(named))
        ours, peer = (f"{units.ratio(min(each))} to {units.ratio(max(each))}" for each in (gains, by_hand))
        yield Figure(
            "A first result 3× as soon", ours, f"by hand: {peer}", f"{met} of {count}", "all", met == count
        )
    if not folder and (not only or _LAYERS in only):
        gain = units.ratio(_gains(_LAYERS)[1])
        yield Figure("The Adam step of 48 layers, with separate weights", gain, "", "", "none", met=True)


def _gains(path: str) -> tuple[bool, float, float]:
    lines, recipe, seconds = _apart(_tuned, path)
    before, after = _apart(_wait, path, "f", None), _apart(_wait, path, "f", recipe)
    by_hand = before if path == _LAYERS else _apart(_wait, path, "fixed", None)
    text = [] if path == _LAYERS else Path(path).read_text().splitlines()
    is_named = any("# here" in text[line - 1] for line in lines if line <= len(text))
    waits = "{} → {} (by hand: {})".format(*map(units.seconds, (before, after, by_hand)))
    print(f"{Path(path).stem}: {waits}, named {is_named}, {seconds:.0f} s, {recipe!r}", file=sys.stderr)
    return is_named, before / after, before / by_hand


def _stages(paths: list[Path]) -> Figure:
    ratios = []
    for path in paths:
        ratios.append(_apart(_measured, str(path)) / _apart(_wait, str(path), "f", None, False))
        print(f"{path.stem}: {ratios[-1]:.2f} of a cold compilation", file=sys.stderr)
    close = sum(abs(each - 1) <= CLOSE for each in ratios)
    ours = f"{min(ratios):.2f} to {max(ratios):.2f} of it, median {statistics.median(ratios):.2f}"
    measure = "Stages that add up to within 15% of a cold compilation"
    return Figure(measure, ours, "", f"{close} of {len(ratios)}", "all", close == len(ratios))


def _apart(function: Callable[..., Any], *args: Any) -> Any:
    return call_in_child(function, *args, seconds=1200)


def _program(path: str) -> tuple[dict[str, Any], Any]:
    import jax

    from benchmarks import transformer

    is_ours = path == _LAYERS
    names: dict[str, Any] = {"f": transformer.train_step} if is_ours else runpy.run_path(path)
    jax.jit(lambda x: jax.numpy.sin(x) + 1)(1.0)
    return names, jax.device_put(transformer.make_args(48) if is_ours else names["make_args"]())


def _tuned(path: str) -> tuple[list[int], hloscope.Recipe, float]:
    names, args = _program(path)
    session = hloscope.capture(names["f"], *args)
    found = (each.source for each in session.findings() if each.rule == "unrolled-loop")
    start, lines = time.perf_counter(), [each.line for each in found if each]
    trial = session.tune(300 if path == _LAYERS else 60, "compile")
    print(trial, file=sys.stderr)
    return lines, trial.recipe, time.perf_counter() - start


def _measured(path: str) -> float:
    names, args = _program(path)
    return sum(each.seconds or 0 for each in hloscope.capture(names["f"], *args).compile_time().stages)


def _wait(path: str, name: str, recipe: hloscope.Recipe | None, runs: bool = True) -> float:
    import jax

    names, args = _program(path)
    function: Any = recipe(names[name]) if recipe else jax.jit(names[name])
    start = time.perf_counter()
    jax.block_until_ready(function(*args) if runs else function.lower(*args).compile())
    return time.perf_counter() - start
