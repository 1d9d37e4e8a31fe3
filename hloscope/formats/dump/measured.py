"""Finds the record that `hloscope run` leaves in a dump, and ties it to the modules that it names."""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from hloscope.errors import InputError
from hloscope.ir.timeline import File, Timeline

RUN_FILE = "hloscope-run.json"
MARK, VERSION = "hloscope_run", 1


def with_runs(timelines: Sequence[Timeline], files: Sequence[File]) -> list[Timeline]:
    """Gives each module of a measured run its record, as a side file. A damaged one is only a problem."""
    records = {each.name.removesuffix(RUN_FILE): each for each in files if each.basename == RUN_FILE}

    def tied(timeline: Timeline) -> Timeline:
        final = timeline.final.file
        if (record := records.get(final.name.removesuffix(final.basename))) is None:
            return timeline
        try:
            if label_in_run(timeline) not in _seconds(record):
                return timeline
        except InputError as error:
            return dataclasses.replace(timeline, problems=(*timeline.problems, error.problem))
        return dataclasses.replace(timeline, side_files={**timeline.side_files, "run": (record,)})

    return list(map(tied, timelines) if records else timelines)


def label_in_run(timeline: Timeline) -> str:
    return timeline.label.rpartition("/")[2]


def seconds_in_run(timeline: Timeline) -> float:
    """Returns the time of all the calls of a module, or 0 if it is of no measured run."""
    records = timeline.side_files.get("run")
    return _seconds(records[0]).get(label_in_run(timeline), 0) if records else 0


@functools.lru_cache(maxsize=4)
def read_document(record: File) -> Mapping[str, Any]:
    try:
        document = json.loads(record.read())
    except (ValueError, RecursionError) as error:
        raise damaged(record, error) from None
    match document:
        case {"hloscope_run": int(version)} if version > VERSION:
            cause = f"this run has version {version}, and this hloscope reads up to {VERSION}; upgrade it"
            raise InputError(record.name, None, cause)
        case {"hloscope_run": int()}:
            return document  # type: ignore[no-any-return]
    raise damaged(record, f'it has no whole number under "{MARK}"')


def damaged(record: File, cause: object) -> InputError:
    return InputError(record.name, None, f"this record of a run is damaged: {cause!s:.200}")


@functools.lru_cache(maxsize=4)
def _seconds(record: File) -> Mapping[str, float]:
    try:
        compilations = (each for f in read_document(record)["functions"] for each in f["compilations"])
        return {each["label"]: float(each["seconds"]) for each in compilations}
    except (LookupError, TypeError, ValueError) as error:
        raise damaged(record, repr(error)) from None
