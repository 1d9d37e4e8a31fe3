"""What a saved notebook shows where its widget cannot run: after a restart, or on GitHub."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from operator import itemgetter

from hloscope.compare.diff import comparison_of
from hloscope.errors import InputError
from hloscope.frontends.protocol.workspace import Workspace
from hloscope.trial import outcome_of
from hloscope.views.changes import summarise
from hloscope.views.comparison import options, parting
from hloscope.views.performance.cells import line
from hloscope.views.trials import trial_views

_MAX_ROWS = 12
_HOW_TO_REVIVE = "This is a summary. To bring the hloscope widget back, run this cell again."

_Section = tuple[str, Sequence[Sequence[str]]]


@dataclass(frozen=True, slots=True)
class SavedOutput:
    html: str
    text: str


def saved_output(workspace: Workspace) -> SavedOutput:
    """Returns what a notebook keeps in the place of a widget."""
    sections = _sections(workspace)
    return SavedOutput(f"<p><i>{_HOW_TO_REVIVE}</i></p>{_html(sections)}", _text(sections))


def summary_html(workspace: Workspace) -> str:
    return _html(_sections(workspace))


def _html(sections: Sequence[_Section]) -> str:
    return "".join(f"<p><b>{escape(title)}</b></p>{_table(rows)}" for title, rows in sections)


def _text(sections: Sequence[_Section]) -> str:
    return "\n\n".join("\n  ".join([title, *map("  ".join, rows[:_MAX_ROWS])]) for title, rows in sections)


def _sections(workspace: Workspace) -> list[_Section]:
    if workspace.diff is not None:
        comparison = comparison_of(workspace.diff)
        changes = summarise(comparison.changes)
        title = f"{comparison.a.title} → {comparison.b.title}: {changes.headline}"
        divergence = workspace.diff.first_divergence
        rows = [[parting(comparison, divergence).text]] if divergence else []
        rows += [[f"{each.name}: {each.before} → {each.after}"] for each in options(comparison) or ()]
        places = [[each.name, f"{each.count:,}"] for each in changes.scopes]
        return [
            (title, [[group.text] for group in changes.groups]),
            *filter(itemgetter(1), [("By name scope", places), ("The compilations", rows)]),
        ]
    timeline = workspace.session.timeline
    if workspace.is_preview:
        return [(timeline.name, [["XLA had not finished compiling it."]])]
    try:
        overview, findings = workspace.performance.overview, workspace.findings
    except InputError as error:
        return [(timeline.name, [[str(error)]])]
    lines = overview.lines
    trials = trial_views([outcome_of(trial) for trial in workspace.session.trials])
    sections: list[_Section] = [
        (f"{overview.title}: {overview.headline}", [[f.label, f.value, f.basis] for f in overview.figures]),
        ("Problems", [[str(each)] for each in (*timeline.problems, *timeline.final.module.problems)]),
        (
            "Findings",
            [
                [f.severity, f.message, str(f.cost), line(f.source, f.is_source_inferred).text]
                for f in findings
            ],
        ),
        (
            f"Costliest lines. {lines.note}",
            [[c.title for c in lines.columns], *([c.text for c in row.cells] for row in lines.rows)],
        ),
        ("Trials", [[trial.title, trial.verdict, trial.speedup] for trial in reversed(trials)]),
    ]
    return [(title, rows) for title, rows in sections if any(rows)]


def _table(rows: Sequence[Iterable[str]]) -> str:
    cells = ("".join(f'<td style="text-align:left">{escape(cell)}</td>' for cell in row) for row in rows)
    body = "".join(f"<tr>{row}</tr>" for row in list(cells)[:_MAX_ROWS])
    return f'<table style="margin-left:0">{body}</table>'
