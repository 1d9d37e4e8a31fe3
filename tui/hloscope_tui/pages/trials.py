"""The trials of a compilation, the newest first."""

from hloscope.changes.edit import Edit
from hloscope.compare.changes import compare
from hloscope.ir.timeline import Snapshot, Timeline
from hloscope.records.outcome import Outcome
from hloscope.records.patch import NO_FUNCTION
from hloscope.views.changes import headline
from hloscope.views.trials import PatchView, trial_view
from hloscope_tui.drawing.charts import bar
from hloscope_tui.model.compilation import Compilation
from hloscope_tui.model.place import Location, SnapshotRef
from hloscope_tui.pages.tree import Tree, TreeNode, blank, fact, prose

_LABEL, _BAR = 13, 8
_ROLES = {"faster": "good", "slower": "changed", "wrong": "warning", "failed": "warning"}
_LINE_ROLES = {"+": "added", "-": "removed", "@": "faint"}
_HOW = (
    "No trials yet. Press r to try a rewrite, an option or a search, or e to edit the text. The module "
    "is then compiled on this machine, checked against the original, and timed."
)


class TrialsPage(Tree):
    def __init__(self, compilation: Compilation, running: str) -> None:
        self._outcomes = [outcome for outcome, _ in compilation.trials]
        nodes = [prose(f"Trying {running}. Escape cancels it.", "italic soft"), blank()] if running else []
        nodes += [_node(compilation, at) for at in reversed(range(len(self._outcomes)))]
        title = [(f"{compilation.title} › ", "soft"), ("Trials", "bold")]
        super().__init__(title, nodes or [prose(_HOW, "faint")])

    def draft(self, index: int) -> tuple[str, int] | None:
        match self.key(index):
            case (("trial", int(at)), *_):
                outcome = self._outcomes[at]
                edits = (each for each in outcome.changes if isinstance(each, Edit))
                return next(((each.text, outcome.failure_line or 1) for each in edits), None)
        return None


def _node(compilation: Compilation, at: int) -> TreeNode:
    outcome, original = compilation.trials[at]
    view = trial_view(outcome, at)
    role = f"bold {_ROLES.get(view.verdict, '')}"
    spans = [
        (f"{at + 1} ", "faint"),
        (f"{view.verdict}{f' {view.speedup}' if outcome.timing else ''}  ", role),
        (view.title, ""),
    ]
    diff = _diff(compilation, at, outcome, original)

    def details() -> list[TreeNode]:
        rows = [prose(view.failure, "warning")] if view.failure else []
        rows += [
            fact(each.label, each.text, _LABEL, "soft" if each.label == "note" else "")
            for each in view.details
            if each.label not in ("changes", "verdict")
        ]
        longest = max((each.seconds or 0 for each in view.curve), default=0) or 1
        for number, point in enumerate(view.curve):
            figures = f"{point.peak:>8} {bar((point.seconds or 0) / longest, _BAR)} {point.time:>7}".replace(
                " ", "\xa0"
            )
            rows.append(
                fact("" if number else "curve", f"{figures}  {point.title}", _LABEL, "bold" * point.is_taken)
            )
        rows += [fact("diff", summary, _LABEL, "accent", diff)] if diff else []
        if view.patch:
            rows += _patch(view.patch)
        elif view.is_patchable:
            rows += [fact("no patch", NO_FUNCTION, _LABEL, "soft"), *_code(view.python)]
        return [*rows, blank()]

    is_newest = at == len(compilation.trials) - 1
    # Comparing is for lanes, and an older trial is unfolded by a key.
    summary = headline(compare(original.module, diff.spot.module)) if diff and is_newest else "enter opens it"
    return TreeNode(spans, diff, children=details, is_open=is_newest, key=("trial", at), hang=2)


def _patch(patch: PatchView) -> list[TreeNode]:
    rows: list[TreeNode] = []
    for file in patch.files:
        rows += [blank(), fact("patch", file.name, _LABEL, "bold")]
        rows += [TreeNode([(line, _LINE_ROLES.get(line[:1], ""))]) for line in file.lines]
    rows += [blank(), *(fact(each.label, each.text, _LABEL) for each in patch.details)]
    rows += [fact("to use it", "Press E, and export the patch.", _LABEL, "soft")] if patch.diff else []
    return rows + _code(patch.fallback)


def _code(text: str) -> list[TreeNode]:
    return [TreeNode([(" " * _LABEL + line, "soft")]) for line in text.splitlines()]


def _diff(origin: Compilation, at: int, outcome: Outcome, original: Snapshot) -> Location | None:
    def spot(title: str, snapshot: Snapshot) -> SnapshotRef:
        timeline = Timeline(origin.timeline.name, title, (snapshot,))
        return SnapshotRef(Compilation(timeline, title, origin=origin), 0)

    if outcome.compiled is None or not outcome.changes:
        return None
    return Location(spot(f"trial {at + 1}", outcome.compiled), "diff", spot("original", original))
