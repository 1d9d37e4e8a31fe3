"""The first screen: where the time goes, and what to do about it."""

from collections.abc import Iterator, Sequence
from functools import partial

from hloscope.compare.changes import compare
from hloscope.compare.diff import Comparison, Subject
from hloscope.views import comparison as compared
from hloscope.views.changes import headline
from hloscope.views.performance import Table
from hloscope.views.performance.cells import line
from hloscope.views.performance.findings import NO_FINDINGS, FindingView
from hloscope.views.performance.table import Row
from hloscope.views.slowdown import Slowdown, slowdown_of, tables_of
from hloscope_tui.drawing.charts import bar
from hloscope_tui.model.compilation import Compilation
from hloscope_tui.model.place import Location, Selection, SnapshotRef
from hloscope_tui.pages.findings import finding_nodes
from hloscope_tui.pages.page import Page
from hloscope_tui.pages.tree import Tree, TreeNode, blank, prose, section

_LABEL, _MAX_LINE_LABEL = 16, 60


def overview_page(spot: SnapshotRef, rival: Compilation | None) -> Page:
    study = spot.compilation.study
    is_whole, overview = study.findings is not None, study.performance.overview
    problems = [*spot.compilation.timeline.problems, *spot.module.problems]
    nodes = [prose(f"! {problem}", "warning") for problem in problems] + [blank()] * bool(problems)
    nodes += _comparison(SnapshotRef(rival, rival.final), spot) if rival else ()
    nodes += [prose(overview.headline, "bold"), blank()]
    nodes += [
        TreeNode(
            [(f"{each.label:{_LABEL}}", "faint"), (f"{each.value:>10}  ", "bold"), (each.basis, "faint")],
            hang=_LABEL + 12,
        )
        for each in overview.figures
    ]
    findings = [_finding(spot, each) for each in overview.findings]
    findings = findings or [prose(NO_FINDINGS if is_whole else "Looking…", "faint")]
    if more := overview.finding_count - len(overview.findings):
        findings.append(TreeNode([(f"  and {more:,} more", "accent")], Location(spot, "findings")))
    if any(row.source for row in overview.lines.rows):
        basis = "measured" if overview.is_measured else "estimated"
        nodes += [
            blank(),
            section("Costliest lines", _lines(spot, overview.lines, overview.lines.rows), basis),
        ]
    nodes += [blank(), section("Findings", findings)]
    page = Tree(
        [
            (f"{spot.compilation.title} › ", "soft"),
            (overview.title.removeprefix(spot.module.name).strip() or "overview", "bold"),
        ],
        nodes,
    )
    page.rest = None if is_whole else study.find
    return page


def _lines(spot: SnapshotRef, table: Table, rows: Sequence[Row]) -> list[TreeNode]:
    """Returns rows of the table of lines, each of which unfolds into its own."""
    ids = [column.id for column in table.columns]
    width = min(max(len(row.cells[0].text) for row in rows), _MAX_LINE_LABEL)
    has_arrows = any(row.children for row in rows)

    def node(row: Row) -> TreeNode:
        children = partial(_lines, spot, table, row.children) if row.children else None
        if row.is_heading:
            return TreeNode([(row.cells[0].text, "faint")], children=children, is_open=True)
        cells = {name: cell.text for name, cell in zip(ids, row.cells, strict=True)}
        spans = [
            ("  " * (has_arrows and not children) + f"{row.cells[0].text:{width}} ", ""),
            (bar(row.share or 0, 10), "accent"),
            (f"{cells.get('share', ''):>7} ", "bold"),
            (f"{cells['seconds']:>8} " if "seconds" in cells else "", "soft"),
            (f" {cells['costliest']}", row.kind or ""),
        ]
        return TreeNode(
            spans, Selection(spot, row.instruction) if row.instruction else None, children=children
        )

    return list(map(node, rows))


def _finding(spot: SnapshotRef, finding: FindingView) -> TreeNode:
    place = f" {line(finding.source, finding.is_source_inferred).text}" if finding.source else ""
    spans = [
        (f"{finding.severity} ", "bold warning" if finding.severity == "warning" else "faint"),
        (finding.message, ""),
        (f"{place} ({finding.cost})", "faint"),
    ]
    spot = spot if finding.snapshot is None else spot._replace(at=finding.snapshot)
    target = Selection(spot, finding.instruction) if finding.instruction else None
    return TreeNode(spans, target, children=lambda: finding_nodes(finding)[1:], hang=0)


def _slowdown(slowdown: Slowdown) -> Iterator[TreeNode]:
    yield from (prose(slowdown.headline, "bold"), blank())
    for table in tables_of(slowdown):
        width, rows = max(len(row.cells[0].text) for row in table.rows), []
        for name, before, after, gain, *rest in ([cell.text for cell in row.cells] for row in table.rows):
            spans = [
                (f"{name:{width}} ", ""),
                (f"{before:>8} → {after:<8}", "soft"),
                (f"{gain:>9}  ", "bold changed"),
            ]
            rows.append(TreeNode([*spans, (" ".join(rest), "faint")], hang=2))
        yield section(f"{table.title}s", rows, "a call, and the gain over the run")
    yield from (*(prose(each, "faint") for each in slowdown.notes), blank())


def _comparison(base: SnapshotRef, spot: SnapshotRef) -> Iterator[TreeNode]:
    a, b = (
        Subject(each.compilation.title, each.module, each.compilation.timeline, each.compilation.siblings)
        for each in (base, spot)
    )
    comparison = Comparison(a, b, compare(a.module, b.module))
    totals = [
        TreeNode(
            [
                (f"{each.name:13}", "faint"),
                (f"{each.before_text:>10} → {each.after_text:<10} ", ""),
                (each.change, "bold changed"),
                (f" {each.basis}", "faint"),
            ]
        )
        for each in compared.totals(comparison)
    ]
    difference = TreeNode([(headline(comparison.changes), "")], Location(spot, "diff", base), hang=0)
    if slowdown := slowdown_of(comparison):
        yield from _slowdown(slowdown)
    yield section(f"{a.title} → {b.title}", [difference, *totals])
    if options := compared.options(comparison):
        rows = [
            TreeNode([(f"{each.name} ", "faint"), (f"{each.before} → {each.after}", "")], hang=2)
            for each in options
        ]
        yield section("Options that differ", rows)
    if others := [each for each in compared.other_modules(comparison) if each.differs]:
        rows = [
            TreeNode([(f"{each.after or each.before} ", ""), (each.headline, "faint")], hang=2)
            for each in others
        ]
        yield section("Other modules that differ", rows)
    yield blank()
