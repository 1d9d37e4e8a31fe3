"""Whether `tune(memory=...)`, with no hints and its default budget, matches a fix that was written by hand.

The limit leaves a quarter of the temporaries, or what the fix leaves if that is more. Each peak is the
growth of another process during a call, by the kernel's high-water mark, so this needs Linux. Each program's
line goes to standard error. `CASES=DIR` runs a folder of other programs instead, one a file.
"""

import os
import re
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hloscope
from benchmarks.figure import Figure
from hloscope import units
from hloscope.child import call_in_child

MAX_SECONDS = 120
MAX_SLOWDOWN = 1.25
_SLACK = 1.1
"""The allocator keeps a little that the program has freed."""

Function = Callable[..., Any]


@dataclass(frozen=True, slots=True)
class Result:
    fits: bool
    cut: float
    slowdown: float
    """The tuned function's time over the fix's."""
    seconds: float


def measure() -> Iterator[Figure]:
    from benchmarks.cases.case import read_case
    from benchmarks.cases.memory import CASES

    folder = os.environ.get("CASES")
    cases = [read_case(path) for path in sorted(Path(folder).glob("*.py"))] if folder else CASES
    results = [_run(case.name, case.f, case.fixed, case.make_args()) for case in cases]
    cuts, slowdowns = [each.cut for each in results], [each.slowdown for each in results]
    ours = f"temporaries cut {units.ratio(min(cuts))} to {units.ratio(max(cuts))}"
    yield _all("Programs that fit, by the process's own peak", [each.fits for each in results], ours)
    median, worst = units.ratio(statistics.median(slowdowns)), units.ratio(max(slowdowns))
    ours = f"ours over the fix: median {median}, worst {worst}"
    yield _all("Programs within 1.25× of the fix's time", [each <= MAX_SLOWDOWN for each in slowdowns], ours)
    longest = max(each.seconds for each in results)
    yield Figure(
        "The longest search", "", "", units.seconds(longest), f"{MAX_SECONDS} s", longest <= MAX_SECONDS
    )
    if not folder:
        yield _third_of_a_gpt()
        yield _too_large_to_run()


def _all(measure: str, successes: Sequence[bool], ours: str) -> Figure:
    return Figure(measure, ours, "", f"{sum(successes)} of {len(successes)}", "all", all(successes))


def _run(name: str, f: Any, fixed: Any, args: Sequence[Any]) -> Result:
    import jax

    args = jax.device_put(args)
    plain, reference = jax.jit(f), jax.jit(fixed)
    held = held_bytes((args, jax.eval_shape(f, *args)))
    before, by_hand = temporaries(plain, args), temporaries(reference, args)
    allowance = max(before // 4, by_hand)
    session, start = hloscope.capture(f, *args), time.perf_counter()
    trial = session.tune(memory=held + allowance)
    seconds = time.perf_counter() - start
    after, slowdown = temporaries(trial.function, args), _slowdown(reference, trial.function, args, 7)
    sizes = "{} → {} (the fix: {})".format(*map(units.byte_size, (before, after, by_hand)))
    print(
        f"{name}: {sizes}, {slowdown:.2f} of the fix's time, {seconds:.0f} s, {trial.recipe!r}",
        file=sys.stderr,
    )
    return Result(bool(trial.fits) and after <= _SLACK * allowance, before / after, slowdown, seconds)


def _third_of_a_gpt() -> Figure:
    import jax

    from benchmarks.cases.gpt import training_step

    step, args = training_step(batch=1, length=2048, depth=3)
    plain, held = jax.jit(step), held_bytes((args, jax.eval_shape(step, *args)))
    before = held + temporaries(plain, args)
    trial = hloscope.capture(step, *args).tune(memory=before // 3)
    after, slowdown = held + temporaries(trial.function, args), _slowdown(plain, trial.function, args, 3)
    print(trial, file=sys.stderr)
    ours = f"{units.byte_size(before)} → {units.byte_size(after)}"
    is_met = 3 * after <= before and slowdown <= MAX_SLOWDOWN
    result = f"{units.ratio(before / after)} less, in {units.ratio(slowdown)} the time"
    return Figure("A Flax GPT step at 2,048 tokens", ours, "", result, "3× less, in 1.25×", is_met)


def _too_large_to_run() -> Figure:
    import jax

    from benchmarks.cases.gpt import training_step

    step, args = training_step(batch=2, length=4096, depth=1)
    cap, limits = 2 * 10**9, resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (_status("VmData") + cap, limits[1]))
    session = hloscope.capture(step, *jax.eval_shape(lambda: args))
    before, trial = session.memory().peak, session.tune(40, memory="500MB")
    print(trial, file=sys.stderr)
    after = held_bytes(args) * 2 + temporaries(trial.function, args, calls=1)
    is_met = before > cap and after <= _SLACK * 500e6 and trial.error is not None
    resource.setrlimit(resource.RLIMIT_DATA, limits)
    ours = f"{units.byte_size(before)}, which cannot run → {units.byte_size(after)}"
    return Figure(
        "A step at 4,096 tokens, from shapes, under a cap of 2 GB", ours, "", "runs", "500 MB", is_met
    )


def held_bytes(arrays: Any) -> int:
    import jax

    return sum(each.size * each.dtype.itemsize for each in jax.tree.leaves(arrays))


def _status(name: str) -> int:
    return 1024 * int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def temporaries(function: Any, args: Sequence[Any], calls: int = 2) -> int:
    """Runs the same machine code in a process whose allocator gives back at once what is freed."""
    import jax
    from jax.experimental.serialize_executable import serialize

    code, _, results = serialize(function.lower(*args).compile())
    arrays, settings = jax.device_get(jax.tree.leaves(args)), {"MALLOC_MMAP_THRESHOLD_": "32768"}
    given = code, arrays, results.num_leaves, calls
    return call_in_child(_growth, *given, seconds=600, reuse="peak", environment=settings)


def _growth(code: bytes, arrays: list[Any], results: int, calls: int) -> int:
    """Returns by how much more than its results a call grows the process. A first call also loads code."""
    import jax
    from jax.experimental.serialize_executable import deserialize_and_load

    args = tuple(jax.device_put(arrays))
    compiled = deserialize_and_load(code, jax.tree.structure((args, {})), jax.tree.structure([0] * results))
    for _ in range(calls):
        time.sleep(0.3)  # XLA frees the temporaries of the last call in the background.
        Path("/proc/self/clear_refs").write_text("5")  # This resets the high-water mark.
        before = _status("VmRSS")
        growth = -held_bytes(jax.block_until_ready(compiled(*args))) + _status("VmHWM") - before
    return max(growth, 1)


def _slowdown(reference: Function, tuned: Function, args: Sequence[Any], rounds: int) -> float:
    import jax

    def seconds(function: Function) -> float:
        start = time.perf_counter()
        jax.block_until_ready(function(*args))
        return time.perf_counter() - start

    seconds(reference), seconds(tuned)
    return statistics.median(seconds(tuned) / seconds(reference) for _ in range(rounds))
