"""Writes a session as a compressed tar archive, whose files are named as a dump's are."""

import hashlib
import io
import lzma
import os
import re
import tarfile

from hloscope import units
from hloscope.atomic import write_atomically
from hloscope.errors import HloscopeError
from hloscope.formats.binary import unwrap
from hloscope.formats.compression import allowance
from hloscope.formats.dump.names import parse_name
from hloscope.formats.files import file_of_bytes
from hloscope.formats.limits import MAX_ARCHIVE_BYTES
from hloscope.ir.cells import cell_label
from hloscope.ir.timeline import File, Snapshot, Timeline
from hloscope.progress import Progress, silent
from hloscope.records.saved.contents import MANIFEST, Contents
from hloscope.records.saved.manifest import Manifest, SavedSnapshot, SavedTimeline, SavedTrial, write_manifest

# A snapshot mostly repeats the one before it, so the window has to hold a whole one.
_MAX_WINDOW = 64 << 20
_MIN_WINDOW = 1 << 16
_PROTO = re.compile(r"\.hlo\.pb(?:\.\w+)?$")


def save(path: str | os.PathLike[str], contents: Contents, progress: Progress = silent) -> None:
    members = _Members()
    manifest = Manifest(
        contents.timelines.index(contents.timeline),
        tuple(map(members.timeline, contents.timelines)),
        contents.sources,
        contents.profile,
        tuple(
            SavedTrial(
                outcome,
                members.module(original),
                members.module(outcome.compiled) if outcome.compiled else None,
            )
            for outcome, original in contents.trials
        ),
        contents.measured_peak,
        contents.numerics,
        cells={file: label for file in contents.sources if (label := cell_label(file))},
        compiling=contents.compiling,
    )
    files = {MANIFEST: file_of_bytes(MANIFEST, write_manifest(manifest)), **members.files}
    write_atomically(path, _archive(files, progress))


class _Members:
    """Names each file. A command that opens the archive as a dump finds the timelines, and nothing else."""

    def __init__(self) -> None:
        self.files: dict[str, File] = {}
        self._modules: dict[bytes, str] = {}

    def timeline(self, timeline: Timeline) -> SavedTimeline:
        folder = "".join(f"{part}/" for part in _safe(timeline.label).split("/")[:-1])
        snapshots = tuple(
            SavedSnapshot(
                each.name, each.stage, self._snapshot(timeline, each, folder), each.pipeline, each.next_pass
            )
            for each in timeline
        )
        side_files = {
            kind: tuple(self._add(folder + _name_in_dump(each), each) for each in files)
            for kind, files in timeline.side_files.items()
        }
        return SavedTimeline(timeline.name, timeline.label, snapshots, side_files, timeline.problems)

    def module(self, snapshot: Snapshot) -> str:
        """For a trial. Most trials share their original."""
        content = snapshot.text.encode()
        if (digest := hashlib.sha256(content).digest()) not in self._modules:
            self._modules[digest] = self._text(f"trials/{len(self._modules)}.compiled", content)
        return self._modules[digest]

    def _snapshot(self, timeline: Timeline, snapshot: Snapshot, folder: str) -> str:
        name, file = parse_name(snapshot.file.name), snapshot.file
        if snapshot.stage == "stablehlo" and len(timeline) > 1:
            stem = f"{_safe(timeline.label)}/module.mlir"
            is_binary = unwrap(file.read(), file.name)
            return self._text(stem, snapshot.text.encode()) if is_binary else self._add(stem, file)
        if name is None or snapshot.name == file.basename:
            # It was opened alone, perhaps out of a log or from among other modules.
            stem = re.sub(r"^(?=(\d+\.)?module_\d)", "file.", _safe(timeline.label).rpartition("/")[2])
            suffix = ".hlo" if snapshot.module.dialect == "hlo" else ".mlir"
            return self._text(folder + stem.removesuffix(suffix) + suffix, snapshot.text.encode())
        if name.is_proto:  # As text, it opens with no jaxlib, and with every later one.
            return self._text(folder + _PROTO.sub(".txt", file.basename), snapshot.text.encode())
        return self._add(folder + file.basename, file)

    def _text(self, name: str, content: bytes) -> str:
        return self._add(name, file_of_bytes(name, content))

    def _add(self, name: str, file: File) -> str:
        while self.files.get(name, file) is not file:  # The modules of a run share one record of it.
            name = f"again/{name}"
        self.files[name] = file
        return name


def _name_in_dump(file: File) -> str:
    """Some side files lie in a folder that is named after their module."""
    tail = "/".join(file.name.split("/")[-2:])
    return _safe(tail if not parse_name(file.basename) and parse_name(tail) else file.basename)


def _safe(name: str) -> str:
    """Unpacked, it stays inside its folder. A name that starts with a dot would be passed over as clutter."""
    parts = name.replace("\\", "/").split("/")
    return "/".join(re.sub(r'^\.|^$|[<>:"|?*\x00-\x1f]', "_", part) for part in parts)


def _archive(files: dict[str, File], progress: Progress) -> bytes:
    total, done = sum(each.size for each in files.values()), 0
    window = min(max(2 * max(each.size for each in files.values()), _MIN_WINDOW), _MAX_WINDOW)
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": window, "nice_len": 273, "depth": 4}]
    packed = io.BytesIO()
    with lzma.LZMAFile(packed, "w", filters=filters) as stream:
        with tarfile.open(fileobj=stream, mode="w") as archive:
            for name, file in files.items():
                progress("Saving", done / total)
                content, member = file.read(), tarfile.TarInfo(name)
                member.size, done = len(content), done + file.size
                archive.addfile(member, io.BytesIO(content))
        size = stream.tell()
    if size > MAX_ARCHIVE_BYTES:
        raise HloscopeError(f"The session holds more than the limit of {units.byte_size(MAX_ARCHIVE_BYTES)}.")
    # The reader takes an archive that shrank too well for a bomb. The format allows zeros after a stream.
    while allowance(packed.tell(), MAX_ARCHIVE_BYTES) < size:
        packed.write(bytes(_MIN_WINDOW))
    return packed.getvalue()
