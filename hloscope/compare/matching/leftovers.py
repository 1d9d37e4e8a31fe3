"""Finds partners for what the seeds left free, from the strongest evidence to the weakest."""

from collections.abc import Callable, Hashable

from hloscope.compare.matching.dead_code import pair_dead_code
from hloscope.compare.matching.matcher import Matcher
from hloscope.compare.matching.side import PASSING, Side
from hloscope.compare.matching.tactics import anchor, anchor_by_use, climb, pair_callers
from hloscope.ir.instruction import Instruction

Step = Callable[[Matcher], None]

_MAX_ROUNDS = 8

_SAME: tuple[Step, ...] = (
    pair_dead_code,
    lambda m: m.retry_edges(m.is_surely_same) if m.sees_through else None,
    lambda m: anchor(m, _op_in_scope),
    anchor_by_use,
    lambda m: m.retry_edges(m.is_same_op),
    lambda m: climb(m, _op),
    lambda m: m.retry_edges(lambda x, y: m.labels.of(x) == m.labels.of(y)),
)
"""These pair instructions that are the same in themselves."""

_CHANGED: tuple[Step, ...] = (
    lambda m: climb(m, lambda side, each: side.labels.of(each), in_any_order=True),
    pair_callers,
    lambda m: m.retry_edges(lambda x, y: x.operation == y.operation and m.is_same_scope(x, y)),
    lambda m: anchor(m, _operation_in_scope),
    lambda m: m.retry_edges(lambda x, y: x.operation == y.operation),
    lambda m: climb(m, lambda side, each: each.operation),
    lambda m: anchor(m, lambda side, each: each.literal if each.operation == "parameter" else None),
    lambda m: m.retry_edges(lambda x, y: _value(x) is not None and _value(x) == _value(y), and_beyond=False),
    lambda m: climb(m, lambda side, each: _value(each)),
    lambda m: None if m.trusts_names or m.sees_through else anchor(m, _op),
    lambda m: anchor(m, lambda side, each: None if each.operands else each.operation),
)
"""These pair instructions of which one became the other."""


def pair_leftovers(matcher: Matcher) -> None:
    """First within computations that are partners, then across the boundaries of fusions and calls."""
    # A pass moves instructions far more often than two compilations differ in where one is.
    _settle(matcher, () if matcher.trusts_names else _CHANGED)
    for side, paired in ((matcher.a, matcher.computations), (matcher.b, matcher.taken_computations)):
        for name, computation in side.module.computations.items():
            if name not in paired and name not in side.opened:
                side.open(computation)
    if matcher.a.free and matcher.b.free:
        matcher.sees_through = True
        matcher.a.note_callers()
        matcher.b.note_callers()
        _settle(matcher, _CHANGED)


def _settle(matcher: Matcher, weak_steps: tuple[Step, ...]) -> None:
    """Whatever a weak step finds, the strong ones follow up before a weaker one has its turn."""
    _exhaust(matcher)
    for _ in range(_MAX_ROUNDS):
        partners = len(matcher.forward)
        for step in weak_steps:
            if _run(matcher, step):
                _exhaust(matcher)
        if len(matcher.forward) == partners:
            return


def _exhaust(matcher: Matcher) -> None:
    for _ in range(_MAX_ROUNDS):
        if not sum(_run(matcher, step) for step in _SAME):
            return


def _run(matcher: Matcher, step: Step) -> bool:
    """Whether the step found a pair."""
    partners = len(matcher.forward)
    if matcher.a.free and matcher.b.free:
        step(matcher)
        matcher.walk()
    return len(matcher.forward) > partners


def _op(side: Side, each: Instruction) -> Hashable:
    return side.labels.of(each), side.called_essences(each)


def _op_in_scope(side: Side, each: Instruction) -> Hashable:
    scope = side.labels.scopes[each.metadata_text]
    return (_op(side, each), scope) if scope else None


def _operation_in_scope(side: Side, each: Instruction) -> Hashable:
    scope = side.labels.scopes[each.metadata_text]
    return (each.operation, scope) if scope else None


def _value(each: Instruction) -> Hashable:
    """The type of what it computes. One that only passes values on cannot become another op."""
    if each.operation in PASSING:
        return None
    return each.shape.element_type, each.shape.dimensions
