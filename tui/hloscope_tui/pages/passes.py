"""The passes, as a tree of pipelines."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from hloscope import units
from hloscope.ir.timeline import PIPELINE_START
from hloscope.views.passes import NO_PASSES
from hloscope_tui.drawing.spans import Span
from hloscope_tui.model.place import Location, SnapshotRef
from hloscope_tui.model.route import Route, Stop
from hloscope_tui.pages.titles import tally
from hloscope_tui.pages.tree import Tree, TreeNode, prose


def passes_page(
    route: Route, shown: Sequence[int], folds: dict[Hashable, bool], most: int, seconds: Mapping[int, float]
) -> Tree:
    """`shown` has the positions of the stops to list, and `most` is how many counts a row has room for.

    If there are `seconds` for the snapshots, the rows have those in the place of their counts.
    """

    def node(at: int) -> TreeNode:
        counted, time = pass_node(route, at, most), seconds.get(route.stops[at].spot.at)
        aside: list[Span] = [(f" {units.seconds(time)}", "soft")] if time else []
        return TreeNode(counted.spans, counted.target, aside, key=at) if seconds else counted

    nodes = list(_nodes(route, range(len(route.stops)), set(shown), "", node))
    if not route.timeline.at("pass"):
        nodes += [prose(""), prose(NO_PASSES, "faint")]
    hidden = len(route.stops) - len(shown)
    return Tree(
        [("Passes", "bold"), (f" ({hidden} idle)" if hidden else "", "faint")], nodes, folds, indent=1
    )


def pass_node(route: Route, at: int, most: int = 3) -> TreeNode:
    stop = route.stops[at]
    spans = [("◆ " if at == route.parting else "  ", "bold warning"), (stop.row.title, _role(stop))]
    spans.append((f" ({stop.only_in} only)" if stop.only_in else "", "faint"))
    return TreeNode(spans, Location(stop.spot, "diff", stop.base), _state(stop, most), key=at)


def _nodes(
    route: Route, span: range, shown: set[int], outer: str, node: Callable[[int], TreeNode]
) -> Iterator[TreeNode]:
    at = span.start
    while at < span.stop:
        pipeline = route.stops[at].row.pipeline
        if pipeline in ("", outer):
            yield from [node(at)] if at in shown else []
            at += 1
            continue
        inner = range(at, _end_of_pipeline(route.stops, at, span.stop))
        if children := list(_nodes(route, inner, shown, pipeline, node)):
            yield _pipeline(route, inner, children)
        at = inner.stop


def _end_of_pipeline(stops: Sequence[Stop], start: int, limit: int) -> int:
    """File names do not nest, but a pipeline that goes on after another has ended must have held it."""
    last = start
    for at in range(start + 1, limit):
        if stops[at].row.pipeline == stops[start].row.pipeline:
            if stops[at].row.name == PIPELINE_START and at > last + 1:
                break  # A later run. One that follows at once is a round of a fixed point.
            last = at
    return last + 1


def _pipeline(route: Route, span: range, children: list[TreeNode]) -> TreeNode:
    """It stands for all that its passes did."""
    first, last = route.stops[span.start], route.stops[span[-1]]
    base = last.base or SnapshotRef(first.spot.compilation, max(first.spot.at - 1, 0))
    return TreeNode(
        [(first.row.pipeline, "faint")],
        Location(last.spot, "diff", base),
        children=lambda: children,
        is_open=True,
        key=("pipeline", span.start),
    )


def _role(stop: Stop) -> str:
    return "bold" if stop.row.stage != "pass" else "faint" if stop.is_idle else ""


def _state(stop: Stop, most: int) -> list[Span]:
    if stop.row.problems:
        return [(" damaged", "bold warning")]
    if not stop.is_compared:
        return [(" ·", "faint")]
    counts = tally(stop.row.counts, most) if stop.row.counts else []
    return counts or ([(" =", "faint")] if stop.base and stop.row.counts else [])
