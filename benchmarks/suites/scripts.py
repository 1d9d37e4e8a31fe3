"""Whether `hloscope run` names a script's costliest line, and what it adds to a run of about a minute.

The scripts are in `benchmarks/scripts`, and one needs Keras. Each has argparse and a data loop. The peer for
the line is `capture(step, ...).profile()`, in a process of its own. The time is that of the whole command,
with the dump and the profiles that it makes afterward, against `python SCRIPT`. The two take turns, and the
best of `ROUNDS=2` counts. `ONLY=a,b` runs some of the scripts.
"""

import json
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import hloscope
from benchmarks.figure import Figure
from hloscope import units

_SCRIPTS = Path(__file__).parents[1] / "scripts"
_SECONDS, _MOST_ADDED = 60, 0.2
_TRIAL_STEPS, _TRIAL_SECONDS = 50, 2


class _Run(NamedTuple):
    seconds: float
    printed: str
    files: int
    document: Any


def measure() -> Iterator[Figure]:
    only, rounds = os.environ.get("ONLY"), int(os.environ.get("ROUNDS", "2"))
    for script in sorted(_SCRIPTS.glob("*.py")):
        if not only or script.stem in only.split(","):
            yield from _figures(script, rounds)


def _figures(script: Path, rounds: int) -> Iterator[Figure]:
    steps = _steps_for_a_minute(script)
    pairs = [(_plain(script, steps), _measured(script, steps)) for _ in range(rounds)]
    plain, measured = (min(side, key=lambda each: each.seconds) for side in zip(*pairs, strict=True))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        source, share = pool.submit(_costliest_line, script).result()
    first = measured.document["lines"][0]
    ours, theirs = f"{Path(first['source']).name}, {first['share']:.0%}", f"{Path(source).name}, {share:.0%}"
    is_same = first["source"] == source
    verdict = "the same line" if is_same else "another line"
    yield Figure(f"`{script.stem}`, its line", ours, f"profile: {theirs}", verdict, "the same line", is_same)
    added, is_unchanged = measured.seconds / plain.seconds - 1, plain.printed in measured.printed
    yield Figure(
        f"`{script.stem}`, {steps:,} steps",
        f"{units.seconds(measured.seconds)}, {measured.files:,} files",
        f"python: {units.seconds(plain.seconds)}",
        f"{added:+.0%}, {'the same' if is_unchanged else 'another'} output",
        f"at most {_MOST_ADDED:+.0%}",
        added <= _MOST_ADDED and is_unchanged,
    )


def _steps_for_a_minute(script: Path) -> int:
    steps = _TRIAL_STEPS
    while (run := _measured(script, steps).document)["running_seconds"] < _TRIAL_SECONDS:
        steps *= round(2 * _TRIAL_SECONDS / run["running_seconds"])
    imports = sum(each["seconds"] for each in run["outside"] if each["activity"] == "imports")
    looping = run["running_seconds"] + run["outside_seconds"] - imports
    return int(steps * (_SECONDS - (run["wall_seconds"] - run["own_seconds"] - looping)) / looping)


def _plain(script: Path, steps: int) -> _Run:
    seconds, done = _timed(script, "--steps", steps)
    return _Run(seconds, done.stdout, 0, None)


def _measured(script: Path, steps: int) -> _Run:
    with tempfile.TemporaryDirectory() as dump:
        seconds, done = _timed("-m", "hloscope", "run", "--json", "-o", dump, script, "--steps", steps)
        files = sum(each.is_file() for each in Path(dump).rglob("*"))
    return _Run(seconds, done.stderr, files, json.loads(done.stdout))


def _timed(*arguments: object) -> tuple[float, "subprocess.CompletedProcess[str]"]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=True)
    return time.perf_counter() - start, done


def _costliest_line(script: Path) -> tuple[str, float]:
    step, arguments = runpy.run_path(str(script))["step_and_arguments"]()
    profile = hloscope.capture(step, *arguments).profile()
    return str(profile.lines[0].source), profile.lines[0].seconds / profile.wall_seconds
