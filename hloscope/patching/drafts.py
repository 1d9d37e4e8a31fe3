"""Writes a whole patch: one edit after another, each on the text that the last one left."""

import contextlib
import dataclasses
import functools
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import jax

from hloscope.changes.change import Change
from hloscope.experiment.original import Original
from hloscope.ir.source import is_library, own_lines
from hloscope.patching import edits
from hloscope.patching.assignments import Expansion
from hloscope.patching.edits import Edit
from hloscope.patching.files import PythonFile, Unwritable, contains
from hloscope.patching.idiom import Idiom, Scene, all_idioms
from hloscope.patching.layout import wrapped
from hloscope.patching.marks import Mark, causes_of, marks_of, topic_of
from hloscope.patching.running import LiveCode, Recording
from hloscope.programs.function import FunctionProgram
from hloscope.progress import Progress

_MAX_EDITS = 24
_PACKAGE = str(Path(__file__).parents[1] / "_")[:-1]

MISFIT: type[Exception] = Exception
"""What ends an idiom's offers. It handles the user's values, which may raise anything. Tests narrow this."""

Item = TypeVar("Item")
Place = tuple[Idiom, str, str]
"""An idiom, a file, and the text that the idiom would replace there."""


@dataclass(frozen=True, eq=False)
class Draft:
    files: Mapping[str, PythonFile]
    marks: tuple[Mark, ...]
    recordings: Mapping[str, Recording]
    settings: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()
    topics: frozenset[str] = frozenset()
    """Those that its idioms serve."""
    offers: dict[Idiom, dict[Place, list[Edit]]] = field(default_factory=dict)
    next: dict[tuple[Place, int], "Draft | None"] = field(default_factory=dict)
    """What each edit has made of it, or None if that text did not trace."""


@dataclass(frozen=True)
class Policy:
    """Which spelling to take at each place. None leaves the place as it is."""

    picks: Mapping[Place, int | None] = field(default_factory=dict)
    default: int | None = 0

    def taking(self, place: Place, pick: int | None) -> "Policy":
        return Policy({**self.picks, place: pick}, self.default)


class Drafter:
    def __init__(self, original: Original, changes: Sequence[Change], progress: Progress) -> None:
        """Raises `Unwritable` if the user's code cannot be traced from its text."""
        assert isinstance(original.program, FunctionProgram)
        self._program, self._platform = original.program, original.device.platform
        self._changes, self._progress = changes, progress
        self._idioms = [each for each in all_idioms() if {*map(topic_of, changes)} & {*each.serves}]
        self.causes = causes_of(original, changes)
        files = self._files(original)
        self.live = LiveCode(files)
        self._types = _types_of(self._program.trace())
        marks = tuple(marks_of(self.causes, files))
        self.start = Draft(files, marks, self._recorded(files))
        spans = {name: {each.span for each in marks if each.file == name} for name in files}
        self._expansions = {name: Expansion(file, spans[name]) for name, file in files.items()}
        files = {name: each.file for name, each in self._expansions.items()}
        marks = tuple(dataclasses.replace(e, span=self._expansions[e.file].moved(e.span)) for e in marks)
        is_same = files == self.start.files
        self._expanded = self.start if is_same else Draft(files, marks, self._recorded(files))

    def write(self, policy: Policy) -> tuple[Draft, dict[Place, tuple[int | None, int]]]:
        """Returns the draft, and for each place that it met, the spelling taken and the number on offer."""
        draft, met = self._expanded, dict[Place, tuple[int | None, int]]()
        for _ in range(_MAX_EDITS):
            for idiom, place, offers in self._offers(draft):
                if place in met and met[place][0] is None:
                    continue
                pick = policy.picks.get(place, None if idiom.is_spare(self._changes) else policy.default)
                numbers = range(pick, len(offers)) if pick is not None else ()
                taken = next((n for n in numbers if self._after(draft, idiom, place, n)), None)
                met[place] = taken, len(offers)
                if taken is not None:
                    draft = draft.next[place, taken] or draft
                    break
            else:
                break
        if draft is self._expanded:
            return self.start, met
        return dataclasses.replace(draft, files={n: self._finished(e) for n, e in draft.files.items()}), met

    def _finished(self, file: PythonFile) -> PythonFile:
        old, expansion = self.start.files[file.name], self._expansions[file.name]
        return old if file is expansion.file else wrapped(expansion.undone(file), old)

    def _files(self, original: Original) -> dict[str, PythonFile]:
        """Reads the files that the ops come from, and those that may hold the call of `jit`."""
        module = original.stablehlo.module
        stacks = [each.stack for each in self.causes] or {tuple(module.stack(each)) for each in module}
        names = [source.file for stack in stacks for source in own_lines(stack)]
        names += [each.source.file for each in module.frames.values()]
        names.append(getattr(sys.modules["__main__"], "__file__", None) or "")
        files, needed = {}, {own[0].file for each in self.causes if (own := own_lines(each.stack))}
        for name in dict.fromkeys(names):
            if name and not is_library(name) and not _is_ours(name):
                with contextlib.suppress(*() if name in needed else [Unwritable]):
                    files[name] = PythonFile.read(name)
        return files

    def _recorded(self, files: Mapping[str, PythonFile]) -> dict[str, Recording]:
        self._progress("Tracing the patched text", None)
        recordings = {name: Recording(file) for name, file in files.items()}
        try:
            with self.live.replaced_by(files, recordings), warnings.catch_warnings(action="ignore"):
                types = _types_of(self._program.trace())
        except Exception as error:  # The user's code, and ours in it, may raise anything.
            cause = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
            raise Unwritable(f"The function does not trace a second time: {cause:.200}") from error
        if types != self._types:
            raise Unwritable("The function gives other results when it is traced a second time.")
        return recordings

    def _offers(self, draft: Draft) -> Iterator[tuple[Idiom, Place, list[Edit]]]:
        for idiom in self._idioms:
            if idiom not in draft.offers:
                marks = [each for each in draft.marks if self.causes[each.cause].topic in idiom.serves]
                scene = Scene(
                    *(self._program.given, self._platform, self._changes, draft.files, self.live.namespace),
                    *(draft.recordings, self.causes, marks, draft.settings),
                )
                draft.offers[idiom] = {}
                choices = _until_error(functools.partial(idiom.find, scene))
                for each in filter(None, map(_until_error, choices)):
                    target = each[0].target
                    draft.offers[idiom].setdefault((idiom, target.file.name, target.text), each)
            yield from ((idiom, *each) for each in draft.offers[idiom].items())

    def _after(self, draft: Draft, idiom: Idiom, place: Place, number: int) -> Draft | None:
        if (place, number) not in draft.next:
            draft.next[place, number] = None
            with contextlib.suppress(MISFIT):
                draft.next[place, number] = self._edited(draft, idiom, draft.offers[idiom][place][number])
        return draft.next[place, number]

    def _edited(self, draft: Draft, idiom: Idiom, edit: Edit) -> Draft:
        name = edit.target.file.name
        edited = edits.apply(edit, self.start.files[name], self.live.namespace(name))
        files = {**draft.files, name: edited.file}
        if edited.file.text == draft.files[name].text:
            raise Unwritable
        recordings = self._recorded(files)
        ran = map(edited.file.span, recordings[name].values)
        if not edit.settings and not any(contains(each, span) for span in ran for each in edited.written):
            raise Unwritable  # Python did not take the new code, so a check would say nothing of it.
        return Draft(
            *(files, tuple(self._marks(draft, idiom, edit, edited)), recordings),
            (*draft.settings, *edit.settings),
            (*draft.notes, *filter(None, [edit.note])),
            draft.topics | ({*map(topic_of, edit.settings)} or {*idiom.serves}),
        )

    def _marks(self, draft: Draft, idiom: Idiom, edit: Edit, edited: edits.Edited) -> Iterator[Mark]:
        """Moves the marks to the new text. Those of the ops that the edit has dealt with go."""
        name = edit.target.file.name
        gone = {each for each in draft.marks if each.file == name and edited.moved(each.span) is None}
        within = (
            e for e in draft.marks if e.file == name and any(contains(r, e.span) for r in edited.replaced)
        )
        done = {
            each.cause for each in within if edit.is_final and self.causes[each.cause].topic in idiom.serves
        }
        for mark in draft.marks:
            if mark.cause in done and not mark.is_region:
                continue
            if mark not in gone:
                span = edited.moved(mark.span) if mark.file == name else mark.span
                yield dataclasses.replace(mark, span=span or mark.span)
        causes = {self.causes[each.cause].topic: each.cause for each in gone if each.cause not in done}
        yield from (Mark(c, name, span, is_region=True) for c in causes.values() for span in edited.written)


def _until_error(make: Callable[[], Iterable[Item]]) -> list[Item]:
    found: list[Item] = []
    with contextlib.suppress(MISFIT):
        for each in make():
            found.append(each)
    return found


def _types_of(traced: jax.stages.Traced) -> list[tuple[object, object]]:
    return [(each.shape, each.dtype) for each in jax.tree.leaves(traced.out_info)]


def _is_ours(name: str) -> bool:
    return name.startswith(_PACKAGE)
