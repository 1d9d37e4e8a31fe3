"""What a report holds: the answers that a reader is likeliest to want, until it is full.

Each generator asks as the browser would, and yields wherever the report may stop.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise, product

from hloscope.frontends.protocol.recording import Recording
from hloscope.frontends.protocol.workspace import Pair, Workspace
from hloscope.progress import Progress
from hloscope.session import contents_of
from hloscope.views.graph.changes import PART
from hloscope.views.graph.model import Query
from hloscope.views.listing import PAGE
from hloscope.views.performance import TABLES

MAX_DETAIL = 24_000_000
"""Characters of JSON beyond what every report holds. They compress about twenty times."""

_TABLE_ROWS = 100


def record_report(workspace: Workspace, progress: Progress) -> dict[str, str]:
    record = Recording(workspace)
    busy = _passes(record, progress)
    ends = list(dict.fromkeys([workspace.final, 0]))
    pairs = _pairs(record, busy)

    progress("Analysing", None)
    named = _costs(record)
    for done, pair in enumerate(pairs):
        progress("Drawing the diffs", done / len(pairs))
        next(_diff(record, pair, ()), None)
    if any(record.ask("numerics").values()):
        for index, question in product(ends, ("nan", "error")):
            record.ask("lighting", index, question)
        held = contents_of(workspace.session).numerics
        origins = filter(None, (held.nan, held.accuracy.origin if held.accuracy else None))
        named[:0] = [(workspace.final, s.instruction) for each in origins for s in each.path if s.instruction]
    progress("Writing the text", None)
    for index in ends:
        record.ask("graph", index, Query())
        list(_text(record, index))

    details = chain(
        (_instruction(record, index, name, ends) for index, name in named),
        _sources(record, ends),
        *(islice(_diff(record, pair, ()), 5) for pair in pairs),
        *(_graphs(record, index) for index in ends),
        *(_instructions(record, index, ends) for index in ends),
        *(chain(_diff(record, pair, ()), _diff(record, pair, None)) for pair in pairs),
        _sorted_tables(record),
        *(chain(_text(record, index), _graphs(record, index)) for index in busy),
        *(_instructions(record, a, [b, *ends]) for two in pairwise(busy) for a, b in (two, two[::-1])),
        _sources(record, busy),
    )
    start = record.size
    for _ in details:
        if (filled := (record.size - start) / MAX_DETAIL) > 1:
            break
        progress("Adding detail", filled)
    return record.answers


def _passes(record: Recording, progress: Progress) -> list[int]:
    """The snapshots that are not hidden as idle."""
    count = len(record.ask("opening")["passes"])
    rows = record.ask("passes", 0)
    while len(rows) < count:
        progress("Comparing passes", len(rows) / count)
        rows = rows + record.ask("passes", len(rows))
    return [row["index"] for row in rows if not row["is_idle"]]


def _pairs(record: Recording, busy: list[int]) -> list[Pair]:
    workspace, history = record.workspace, record.workspace.history
    whole = [Pair("trial", trial["index"]) for trial in record.ask("trials") if trial["has_diff"]]
    whole += [Pair("given")] if workspace.diff is not None else []
    for pair in whole:
        record.ask("diff_totals", pair)
    if workspace.diff is not None and (parting := record.ask("two_dumps")["parting"]):
        whole.append(Pair("divergence", parting["before_index"], parting["after_index"]))
    if (first := next((i for i in busy if i != workspace.stablehlo), workspace.final)) != workspace.final:
        whole.append(Pair("snapshots", first, workspace.final))
    steps = ((history.previous(index), index) for index in busy if history.is_whole(index))
    return whole + [Pair("snapshots", first, second) for first, second in steps if first is not None]


def _costs(record: Recording) -> list[tuple[int, str]]:
    """Returns the instructions that the first screen and the tables lead to."""
    screen, final = record.ask("first_screen"), record.workspace.final
    for method in ("roofline", "memory_curve"):
        record.ask(method)
    record.ask("holders", None)
    record.ask("pass_seconds")
    tables = [record.ask("table", name, None, False, _TABLE_ROWS) for name in TABLES]
    # Where the first snapshot cannot be read, the views that need it are left out.
    shown = filter(None, (screen and screen["kernels"], *tables))
    rows = (row for table in shown for row in table["rows"][:25] if row["kind"])
    findings = (each for each in record.ask("findings") or () if each["finding"]["instruction"])
    return [
        *((each["index"], each["finding"]["instruction"]) for each in findings),
        *((row["snapshot"] if row["snapshot"] is not None else final, row["instruction"]) for row in rows),
        *((final, block["instruction"]) for block in screen["flame"]),
    ]


def _sorted_tables(record: Recording) -> Iterator[object]:
    for name in TABLES:
        for column in (record.ask("table", name, None, False, _TABLE_ROWS) or {}).get("columns", ()):
            yield [record.ask("table", name, column["id"], way, _TABLE_ROWS) for way in (False, True)]


def _diff(record: Recording, pair: Pair, opened: tuple[int, ...] | None) -> Iterator[object]:
    outline, graph = record.ask("diff", pair, opened), record.ask("diff_graph", pair, 0)
    pages = math.ceil(outline["rows"] / PAGE) if outline else 0
    parts = math.ceil(graph["total"] / PART) if graph else 0
    for cursor in outline["group_starts"] if outline else ():
        record.ask("diff_row", pair, opened, cursor)
        record.ask("diff_change", pair, cursor)
    for page in range(max(pages, parts)):
        if page < parts:
            record.ask("diff_graph", pair, page)
        yield page < pages and record.ask("diff_page", pair, opened, page, False)


def _text(record: Recording, index: int) -> Iterator[object]:
    outline = record.ask("text", index)
    for page in range(math.ceil(outline["rows"] / PAGE) if outline else 0):
        yield record.ask("text_page", index, page, False)


def _graphs(record: Recording, index: int) -> Iterator[object]:
    """The entry, with any one fusion or scope opened or closed, and whatever can be entered from there."""
    queries = [Query()]
    for query in queries:
        drawing = record.ask("graph", index, query) or {"nodes": [], "clusters": []}
        for node in drawing["nodes"]:
            if node["opens"]:
                yield record.ask("graph", index, replace(query, opened=(node["key"],)))
            entered = (Query(name) for name in node["callees"] if not node["opens"])
            queries += [each for each in entered if each not in queries]
        for cluster in drawing["clusters"]:
            yield record.ask("graph", index, replace(query, closed=(cluster["key"],)))


def _sources(record: Recording, indexes: Iterable[int]) -> Iterator[object]:
    for file in record.ask("source_files") or ():
        record.ask("line_costs", file)
        lines = [line["number"] for line in record.ask("source_file", file)["lines"] if line["is_traced"]]
        for index in indexes:
            for line in lines:
                for spot in (record.ask("made_by", index, file, line) or ())[:1]:
                    yield _instruction(record, index, spot["name"], [record.workspace.final, 0])


def _instructions(record: Recording, index: int, others: list[int]) -> Iterator[object]:
    for each in record.workspace.history.module(index) or ():
        yield _instruction(record, index, each.name, others)


def _instruction(record: Recording, index: int, name: str, others: list[int]) -> object:
    for other in dict.fromkeys([index, *others]):
        if (spot := record.ask("follow", index, name, other)) and other in (index, record.workspace.final):
            record.ask("graph", other, Query(around=spot["fusion"] or spot["name"]))
    return [record.ask(method, index, name) for method in ("inspection", "facts", "history")]
