"""Compiles a program with XLA's dump on, and keeps the dump in memory."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import jax
from jax.stages import Compiled, Lowered

from hloscope._compat.compiling import compile_afresh
from hloscope._compat.lowerings import module_name
from hloscope._compat.options import objection_to
from hloscope.errors import HloscopeError
from hloscope.formats.dump.names import GENERATED_CODE
from hloscope.formats.dump.timelines import read_timelines
from hloscope.formats.reader import ModuleReader
from hloscope.ir.timeline import File, Snapshot, Stage, Timeline
from hloscope.scratch import scratch_folder


def capture_timeline(
    lowered: Lowered, on_folder: Callable[[str], None] | None = None
) -> tuple[Timeline, Compiled]:
    """`on_folder` is told where XLA is about to dump, which shows how far it has come."""
    with scratch_folder() as folder:
        if on_folder:
            on_folder(folder)
        try:
            compiled = _compile_dumping(lowered, folder)
        except jax.errors.JaxRuntimeError as error:
            raise HloscopeError(f"XLA cannot compile this function: {error}") from error
        return timeline_in(folder, module_name(lowered), lowered.as_text(debug_info=True)), compiled


def _compile_dumping(lowered: Lowered, folder: str) -> Compiled:
    options = dump_options(folder)
    try:
        return compile_afresh(lowered, options)
    except jax.errors.JaxRuntimeError:
        # Another XLA may lack one of the options. That costs a part of the dump, and not all of it.
        taken = {name: value for name, value in options.items() if not objection_to(name, value)}
        if taken == options:
            raise
    return compile_afresh(lowered, taken)


def dump_options(folder: str) -> dict[str, str | bool]:
    # The last two undo any XLA_FLAGS of the user's that would narrow the dump.
    return {
        "xla_dump_to": folder,
        "xla_dump_hlo_pass_re": ".*",
        "xla_dump_emitter_re": GENERATED_CODE,
        "xla_dump_hlo_module_re": ".*",
        "xla_dump_hlo_as_text": True,
    }


def timeline_in(folder: str, name: str, stablehlo: str) -> Timeline:
    """Of the module `name`, read into memory, with `stablehlo` as its first snapshot."""
    paths = (path for path in sorted(Path(folder).rglob("*")) if path.is_file() and path.suffix != ".o")
    files = [compressed_file(path.relative_to(folder).as_posix(), path.read_bytes()) for path in paths]
    # XLA may compile small modules of its own on the way, to fold a constant or to tune a kernel.
    reader = ModuleReader()
    timelines = read_timelines(files, reader)
    if not timelines:
        raise HloscopeError("XLA wrote no dump for this function. Is its back end on another machine?")
    timeline = max(timelines, key=lambda each: (each.name == name, len(each)))
    # XLA's own copy of the StableHLO, where it writes one, lacks the locations.
    file = compressed_file(f"{timeline.label}/module.mlir", stablehlo.encode())
    rest = (snapshot for snapshot in timeline if snapshot.stage != "stablehlo")
    return replace(timeline, snapshots=(Snapshot("stablehlo", "stablehlo", file, reader), *rest))


def snapshot_of(text: str, stage: Stage, like: Snapshot | None = None, file: str = "trial.txt") -> Snapshot:
    """Returns a module's text as a snapshot. What it has in common with `like` is read only once."""
    name = {"final": "after_optimizations", "input": "before_optimizations"}.get(stage, stage)
    return Snapshot(
        name, stage, compressed_file(file, text.encode()), like.reader if like else ModuleReader()
    )


def compressed_file(name: str, content: bytes) -> File:
    packed = zlib.compress(content, 1)
    return File(name, len(content), lambda: zlib.decompress(packed))
