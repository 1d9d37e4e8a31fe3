"""Whether `trial.patch` of a tuned program is taken by `git apply`, and keeps the recipe's gain.

Each program is copied and tuned, and git applies the patch to the copy. That file is then run anew, and its
outputs are compared with the original's. A patch keeps the gain if it has 80% of the recipe's speed, timed in
turns, or after a search for memory, 80% of its saving. `CASES=DIR` and `MEMORY=DIR` run folders of other
programs instead, one a file, and `ONLY=a,b` runs some of them. Each patch goes to standard error.
`RECIPES=DIR` keeps the recipes there, so that a second run need not search again.
"""

import contextlib
import multiprocessing
import os
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hloscope
from benchmarks.cases.case import Case, read_case
from benchmarks.figure import Figure
from benchmarks.suites.memory import held_bytes, temporaries
from benchmarks.suites.speedup import against
from hloscope import units
from hloscope.rewrites.rule import SAFE
from hloscope.trial import Trial

_ENOUGH = 0.8
_OWN = Path(__file__).parents[1] / "cases"


@dataclass(frozen=True, slots=True)
class Result:
    kept: float = 0
    """It is 0 where there is no patch, git refuses it, or its outputs differ."""
    is_sound: bool = True
    """Whether a patch that was offered applies and agrees with the original."""
    seconds: float | None = None
    """What it took to write and prove the patch."""


def measure() -> Iterator[Figure]:
    speed, memory = os.environ.get("CASES"), os.environ.get("MEMORY")
    if speed or memory:
        slow, large = (sorted(Path(each).glob("*.py")) if each else [] for each in (speed, memory))
    else:
        slow, large = [_OWN / "algebra.py", _OWN / "kernels.py"], [_OWN / "memory.py"]
    results: list[Result] = []
    for measure, paths, goal in ("Slow programs", slow, 0.8), ("Programs that do not fit", large, 0.5):
        if found := [each for path in paths for each in _results(path, is_for_memory=paths is large)]:
            count = sum(each.kept >= _ENOUGH for each in found)
            ours = f"the median patch keeps {statistics.median(each.kept for each in found):.0%}"
            yield Figure(
                f"{measure} whose patch keeps 80% of the gain",
                *(ours, "", f"{count} of {len(found)}", f"{goal:.0%}", count >= goal * len(found)),
            )
            results += found
    seconds = [each.seconds for each in results if each.seconds is not None]
    bad = sum(not each.is_sound for each in results)
    ours = f"a patch takes a median of {units.seconds(statistics.median(seconds))}" if seconds else ""
    yield Figure("Patches that git refuses, or that are wrong", ours, "", str(bad), "0", not bad)


def _results(path: Path, *, is_for_memory: bool) -> Iterator[Result]:
    """Each program gets a process of its own, since some change JAX's settings."""
    only = os.environ.get("ONLY", "").split(",")
    for name in _cases(path) if path.parent == _OWN else [path.stem]:
        if only == [""] or name in only:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                yield from filter(None, [pool.submit(_on_copy, path, name, is_for_memory).result()])


def _cases(path: Path) -> dict[str, Case]:
    cases = runpy.run_path(str(path))["CASES"] if "\nCASES = " in path.read_text() else [read_case(path)]
    return {each.name: each for each in cases}


def _on_copy(path: Path, name: str, is_for_memory: bool) -> Result | None:
    """Returns None for a program that has no reference fix, and so nothing to gain."""
    recipes = Path(folder).resolve() if (folder := os.environ.get("RECIPES")) else None
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(shutil.copy(path, directory))
        with contextlib.chdir(directory):
            case = _cases(copy)[name]
            return _patched(case, copy, is_for_memory, recipes) if case.fixed else None


def _patched(case: Case, path: Path, is_for_memory: bool, recipes: Path | None) -> Result:
    import jax

    args, plain = jax.device_put(case.make_args()), _jitted(case.f)
    trial = _tuned(case, args, is_for_memory, recipes and recipes / f"{case.name}.json")
    start = time.perf_counter()
    patch = trial.make_patch()
    seconds = time.perf_counter() - start
    print(f"\n{case.name}: {units.ratio(trial.speedup or 1)}, {trial.recipe!r}\n{patch!r}", file=sys.stderr)
    if patch.diff is None:
        return Result()
    if subprocess.run(["git", "apply"], input=patch.diff.encode(), check=False).returncode:
        return Result(is_sound=False)
    patched = _jitted(_cases(path)[case.name].f)
    _, is_right = against(plain, patched, args, 1)
    kept, _ = against(trial.function, patched, args, 1 if is_for_memory else 15)
    if is_for_memory:
        before, recipe, after = (temporaries(each, args) for each in (plain, trial.function, patched))
        kept = (before - after) / max(before - recipe, 1)
    print(f"{case.name} keeps {kept:.0%}, agrees: {is_right}, written in {seconds:.0f} s", file=sys.stderr)
    return Result(kept if is_right else 0, is_right, seconds)


def _tuned(case: Case, args: Sequence[Any], is_for_memory: bool, recipe: Path | None) -> Trial:
    import jax

    session = hloscope.capture(case.f, *args)
    if recipe and recipe.exists():
        return session.apply(hloscope.Recipe.load(recipe), allow=SAFE)
    limit = None
    if is_for_memory:
        room = max(temporaries(_jitted(case.f), args) // 4, temporaries(_jitted(case.fixed), args))
        limit = held_bytes((args, jax.eval_shape(case.f, *args))) + room
    trial = session.tune(memory=limit)
    if recipe:
        trial.recipe.save(recipe)
    return trial


def _jitted(function: Any) -> Any:
    """A patch that sets compiler options has jitted the function, and JAX refuses a second `jit`."""
    import jax

    return function if hasattr(function, "lower") else jax.jit(function)
