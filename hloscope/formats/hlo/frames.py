"""The four tables of source locations that stand between a module's header and its computations."""

import re
from collections.abc import Mapping

from hloscope.ir.attributes import unquote
from hloscope.ir.source import Frame, Source

TITLES = ("FileNames", "FunctionNames", "FileLocations", "StackFrames")
ROW = re.compile(r'\s*(\d{1,9})\s+(".*"|\{.*\})\s*')
_FIELD = re.compile(r"\b(\w++)=(\d{1,9})")


def read_frames(text: str) -> Mapping[int, Frame]:
    tables: dict[str, dict[int, str]] = {title: {} for title in TITLES}
    table: dict[int, str] = {}
    for line in text.split("\n"):
        if row := ROW.fullmatch(line):
            table[int(row[1])] = row[2]
        else:
            table = tables.get(line.strip(), table)
    files, functions, locations, frames = tables.values()

    sources = {}
    for key, location in locations.items():
        fields = _fields(location)
        if (file := files.get(fields.get("file_name_id", 0))) is not None:
            function = functions.get(fields.get("function_name_id", 0), "")
            # XLA writes 0 for what it does not know, and no expression ends in column 0.
            end = (fields.get("end_line"), fields["end_column"]) if fields.get("end_column") else (None, None)
            column = fields.get("column") if end[1] else fields.get("column") or None
            sources[key] = Source(unquote(file), fields.get("line", 0), unquote(function), column, *end)

    # XLA prints each parent one too high. Frame 1 has no parent, so it shows the offset.
    offset = _fields(frames.get(1, "")).get("parent_frame_id", 0)
    rows = ((key, _fields(frame)) for key, frame in frames.items())
    return {
        key: Frame(sources[fields["file_location_id"]], fields.get("parent_frame_id", offset) - offset)
        for key, fields in rows
        if fields.get("file_location_id") in sources
    }


def _fields(row: str) -> dict[str, int]:
    return {key: int(value) for key, value in _FIELD.findall(row)}
