"""The structural diff against `git diff --no-index` on the same files.

Our modules are already loaded, and each diff starts with empty tables. Git's time includes its start and its
reading of the two files, from the page cache; its output is discarded. The two take turns, and each time is
the best of seven runs. The median pass is taken over the passes that changed the text, since the rest cost
us nearly nothing.
"""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

from benchmarks.dumps import transformer_dump
from benchmarks.figure import Figure
from hloscope import units
from hloscope.compare.changes import compare
from hloscope.compare.divergence import first_divergence
from hloscope.compare.history import History
from hloscope.formats.paths import open_path
from hloscope.ir.timeline import Snapshot, Stage, Timeline
from hloscope.views.blame import blame

_STAGES: dict[Stage, str] = {"input": "before optimization", "final": "after optimization"}
_TRIVIAL = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast")


def measure() -> Iterator[Figure]:
    per_instruction = []
    for layers in (12, 48):
        plain = open_path(transformer_dump(layers))[0]
        edited = open_path(transformer_dump(layers, relu_layer=5))[0]
        yield _median_pass(plain, layers)
        for stage, when in _STAGES.items():
            a, b = plain.at(stage), edited.at(stage)
            assert a and b
            ours, git = _race(a, b, trust_names=False)
            yield _speed(f"Diff of two compilations, {layers} layers, {when}", ours, git, 2)
            if layers == 12:
                yield _size(a, b, when)
        per_instruction.append(ours / plain.final.module.size)
        if layers == 12:
            yield from (_divergence(plain), _lineage(plain))
    small, large = per_instruction
    yield Figure(
        "Diff time per instruction, 48 layers against 12",
        units.seconds(large),
        units.seconds(small),
        units.ratio(large / small),
        "about 1×",
        large / small < 1.5,
    )


def _race(a: Snapshot, b: Snapshot, *, trust_names: bool) -> tuple[float, float]:
    ours, git = partial(compare, a.module, b.module, trust_names=trust_names), partial(_git_diff, a, b)
    our_times, git_times = zip(*((_time(ours), _time(git)) for _ in range(7)), strict=True)
    return min(our_times), min(git_times)


def _time(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _git_diff(a: Snapshot, b: Snapshot, output: int = subprocess.DEVNULL) -> bytes:
    command = ["git", "diff", "--no-index", "--no-ext-diff", a.file.name, b.file.name]
    return subprocess.run(command, stdout=output, check=False).stdout


def _speed(title: str, ours: float, git: float, goal: float) -> Figure:
    result = f"{units.ratio(ours / git)} the time"
    peer = f"git diff: {units.seconds(git)}"
    return Figure(title, units.seconds(ours), peer, result, f"at most {goal}×", ours <= goal * git)


def _median_pass(timeline: Timeline, layers: int) -> Figure:
    snapshots = [snapshot for snapshot in timeline if snapshot.stage != "stablehlo"]
    steps = [(a, b) for a, b in pairwise(snapshots) if a.file.read() != b.file.read()]
    ours, git = map(statistics.median, zip(*(_race(a, b, trust_names=True) for a, b in steps), strict=True))
    return _speed(f"Median pass diff, {layers} layers", ours, git, 0.5)


def _size(a: Snapshot, b: Snapshot, when: str) -> Figure:
    items, lines = compare(a.module, b.module).count, _git_diff(a, b, subprocess.PIPE).count(b"\n")
    return Figure(
        f"One activation changed in 12 layers, {when}",
        units.count(items, "item"),
        f"git diff: {units.count(lines, 'line')}",
        f"{units.ratio(lines / items)} fewer",
        "at least 100×",
        lines >= 100 * items,
    )


def _divergence(plain: Timeline) -> Figure:
    found = first_divergence(plain, open_path(transformer_dump(12, disable_pass="cse"))[0])
    name = found.name if found else "none"
    return Figure("First divergence with `cse` disabled", f"`{name}`", "", "", "`cse`", name == "cse")


def _lineage(timeline: Timeline) -> Figure:
    history, final = History(timeline), timeline.final.module
    instructions = [each for each in final if each.opcode not in _TRIVIAL]
    lacking = [each.name for each in instructions if final.source(each) is None]
    lost = sum(blame(history, len(timeline) - 1, name).source is None for name in lacking)
    share = 1 - lost / len(instructions)
    return Figure(
        "Non-trivial instructions with a Python line, 12 layers",
        f"{share:.1%}",
        f"XLA's metadata: {1 - len(lacking) / len(instructions):.1%}",
        "",
        "at least 95%",
        share >= 0.95,
    )
