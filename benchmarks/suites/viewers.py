"""The work behind a graph view, beside XProf and Model Explorer, on the 48-layer transformer.

A neighbourhood is what each server does for one request: the DOT text of what lies within three steps of an
instruction. XProf reads its proto anew for every request, and hloscope keeps the module that it has read.
Opening the StableHLO goes from the file to the graph that the page is sent; no layout is in either figure.
Each opening has a fresh process that has done its imports. The two take turns, and the best of five counts.
"""

import importlib
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.dumps import transformer_dump
from benchmarks.figure import Figure
from hloscope import load, units
from hloscope.views.graph.model import Query
from hloscope.views.graph.module import draw_module

_RADIUS = 3


def measure() -> Iterator[Figure]:
    dump = transformer_dump(48)
    yield _neighbourhood(dump)
    yield _stablehlo(dump / "train_step.mlir")


def _neighbourhood(dump: Path) -> Figure:
    from jaxlib import _hlo
    from xprof.convert.raw_to_tool_data import xspace_to_tool_data

    final = load(dump).timeline.final
    fusions = [each.name for each in final.module.entry.instructions if each.operation == "fusion"]
    centres = fusions[:: len(fusions) // 9]
    ours = [_time(partial(draw_module, final.module, Query(around=name, radius=_RADIUS))) for name in centres]
    with tempfile.TemporaryDirectory() as folder:
        proto = _hlo.hlo_module_from_text(final.text).as_serialized_hlo_module_proto()
        Path(folder, "step.hlo_proto.pb").write_bytes(_as_first_field(proto))
        (trace := Path(folder, "host.xplane.pb")).touch()

        def request(name: str) -> None:
            options = {"type": "graph", "format": "dot", "module_name": "step", "graph_width": _RADIUS}
            wanted = {"graph_viewer_options": options | {"node_name": name}}
            assert b"digraph" in xspace_to_tool_data([str(trace)], "graph_viewer", wanted)[0]

        peer = [_time(partial(request, name)) for name in centres]
    return _figure(
        "A neighbourhood, 48 layers", "XProf", statistics.median(ours), statistics.median(peer), goal=20
    )


def _stablehlo(path: Path) -> Figure:
    def afresh(opening: Callable[[Path], float]) -> float:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(opening, (path,))

    ours, peer = map(min, zip(*((afresh(_open), afresh(_open_in_peer)) for _ in range(5)), strict=True))
    return _figure("Opening the StableHLO, 48 layers", "Model Explorer", ours, peer, goal=8)


def _open(path: Path) -> float:
    importlib.import_module("hloscope.formats.mlir.reader")
    importlib.import_module("hloscope.formats.reader")
    return _time(lambda: draw_module(load(path).timeline[0].module, Query()))


def _open_in_peer(path: Path) -> float:
    from model_explorer.builtin_mlir_adapter import BuiltinMlirAdapter

    return _time(lambda: BuiltinMlirAdapter().convert(str(path), {}))


def _as_first_field(message: bytes) -> bytes:
    """An `HloProto` around a module."""
    groups = [len(message) >> shift & 0x7F for shift in range(0, len(message).bit_length(), 7)]
    return bytes([0x0A, *(group | 0x80 for group in groups[:-1]), groups[-1]]) + message


def _time(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _figure(title: str, name: str, ours: float, peer: float, goal: int) -> Figure:
    times = units.seconds(ours), f"{name}: {units.seconds(peer)}"
    return Figure(
        title, *times, f"{units.ratio(peer / ours)} as fast", f"at least {goal}×", peer >= goal * ours
    )
