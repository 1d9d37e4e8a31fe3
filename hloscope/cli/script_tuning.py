"""`hloscope run --tune`: tunes a script's costliest functions, in its process, once it has ended.

The command prints the measurements first. So what is found here waits for it in a file.
"""

import contextlib
import io
import json
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hloscope._compat import wrappers
from hloscope.analysis.memory.holders import true_peak
from hloscope.analysis.program import AnalysedProgram
from hloscope.atomic import write_atomically
from hloscope.cli.inside import TUNED
from hloscope.cli.output import say
from hloscope.cli.patches import patch_as_json, print_patch, write_patch
from hloscope.cli.progress import progress_line
from hloscope.cli.searching import Search
from hloscope.cli.trials import outcome_as_json, print_curve, print_rows, search_as_json
from hloscope.errors import HloscopeError
from hloscope.formats.paths import choose_timeline, open_path
from hloscope.measuring.tally import CompilationTally
from hloscope.session import Session, capture
from hloscope.trial import Trial, outcome_of

_MAX_FUNCTIONS, _LEAST_SHARE = 3, 0.1
_NO_ARGUMENTS = (
    "it was not called as a jitted function, but ahead of time, under a transformation, or as a loop outside "
    "`jit`. Wrap that call in `jax.jit`."
)


def tune_script(compilations: Sequence[CompilationTally], search: Search, directory: Path) -> None:
    """Writes a list with each function's JSON, which has its `text` for people too."""
    found: list[dict[str, Any]] = []
    chosen = _costliest(compilations, search, directory)
    for each in (each for each in compilations if each not in chosen):
        each.kept_call = None
    with contextlib.suppress(KeyboardInterrupt):
        for each in chosen:
            with contextlib.redirect_stdout(text := io.StringIO()):
                try:
                    figures = _tune(each, search, directory, found)
                except HloscopeError as error:
                    say(f"{each.function.name} was not tuned: {error}")
                    figures = {"failure": str(error)}
            found.append(
                {"name": each.function.name, "module": each.label, **figures, "text": text.getvalue()}
            )
    write_atomically(directory / TUNED, json.dumps(found).encode())


def _costliest(
    compilations: Sequence[CompilationTally], search: Search, directory: Path
) -> list[CompilationTally]:
    """Returns one compilation of each function that has much of what the search is to lower."""
    called = [each for each in compilations if each.calls and each.final]
    cost = _measure(search, directory) if called else lambda _: 0
    costs, by_function = {each: cost(each) for each in called}, dict[object, list[CompilationTally]]()
    for each in sorted(called, key=lambda each: (each.kept_call is None, -costs[each])):
        by_function.setdefault(each.function, []).append(each)
    is_memory = search.limit is not None or search.objective == "memory"
    totals = {
        own[0]: (max if is_memory else sum)([costs[each] for each in own]) for own in by_function.values()
    }
    ranked = sorted(totals, key=lambda each: -totals[each])
    least = search.limit or (
        max(totals.values(), default=0) / 2 if is_memory else _LEAST_SHARE * sum(totals.values())
    )
    return [*ranked[:1], *(each for each in ranked[1:_MAX_FUNCTIONS] if totals[each] > least)]


def _measure(search: Search, directory: Path) -> Callable[[CompilationTally], float]:
    if search.limit is not None or search.objective == "memory":
        timelines = open_path(directory)
        return lambda each: true_peak(AnalysedProgram(choose_timeline(timelines, each.label))).bytes
    if search.objective == "time":
        return lambda each: each.record().seconds
    return lambda each: each.stages.seconds


def _tune(
    tally: CompilationTally, search: Search, directory: Path, earlier: Sequence[dict[str, Any]]
) -> dict[str, object]:
    if (kept := tally.kept_call) is None:
        raise HloscopeError(_NO_ARGUMENTS)
    name, tally.kept_call = tally.function.name, None
    # What the script prints as it is traced again is no part of the answer.
    with progress_line(when_piped=True) as report, contextlib.redirect_stdout(sys.stderr), kept.settings():

        def progress(step: str, fraction: float | None) -> None:
            report(f"{name}: {step}", fraction)

        progress("Compiling", None)
        session = capture(wrappers.traceable(kept.jitted), *kept.args, **kept.kwargs)
        trial = search.run(session, None, progress)
        if outcome_of(trial).changes:
            trial.make_patch(progress=progress)
    outcome = outcome_of(trial)
    print_rows(
        [("function", f"{name}, on the arguments of call {kept.number:,}"), *outcome.rows(with_curve=False)]
    )
    print_curve(outcome)
    files = {"recipe": None, "session": None} | patch_as_json(None)
    if outcome.changes:
        files = _offer(session, trial, directory / _stem(name, earlier), earlier)
    else:
        say("\nIt fits as it is." if outcome.fits else "\nNo change paid.")
    return outcome_as_json(outcome) | search_as_json(outcome) | files


def _stem(name: str, earlier: Sequence[dict[str, Any]]) -> str:
    namesakes = sum(each["name"] == name for each in earlier)
    return re.sub(r"\W+", "_", name).strip("_") + (f"-{namesakes + 1}" if namesakes else "")


def _offer(
    session: Session, trial: Trial, stem: Path, earlier: Sequence[dict[str, Any]]
) -> dict[str, object]:
    patch, recipe, saved = trial.make_patch(), f"{stem}.recipe.json", f"{stem}.hloscope"
    trial.recipe.save(recipe)
    session.save(saved)
    say(f"\nTo browse the trial: hloscope {shlex.quote(saved)}")
    if same := next((each for each in earlier if patch.diff and each.get("patch") == patch.diff), None):
        say(f"\nIts patch is that of {same['name']}.")
        file = same["patch_file"]
    else:
        file = write_patch(patch, f"{stem}.patch")
        print_patch(patch, file, recipe)
    return {"recipe": recipe, "session": saved} | patch_as_json(patch, file)
