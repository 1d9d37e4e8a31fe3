"""The first partners: by name between neighbouring passes, by structure between compilations."""

from itertools import chain, compress
from operator import attrgetter, not_

from hloscope.compare.matching.matcher import Matcher
from hloscope.compare.matching.side import Side, operands_of
from hloscope.ir.instruction import Instruction
from hloscope.ir.module import Computation

_MAX_REUSED_NAMES = 0.05
"""The share of names that may mean something else before we stop trusting any."""


def seed_by_name(matcher: Matcher) -> bool:
    """False if the names mislead, as they do after a pass that sends the module through MLIR."""
    a, b = matcher.a, matcher.b
    before, after = a.module.computations, b.module.computations
    shared = [name for name, computation in before.items() if after.get(name) is computation]
    matcher.computations.update(zip(shared, shared, strict=True))
    matcher.taken_computations.update(shared)
    kept = _note_touched(matcher)

    old, new = a.nodes, b.nodes
    a.free.update({name: x for name, x in old.items() if name not in new})
    reused = set()
    for y in [y for name, y in new.items() if old.get(name) != y]:
        x = old.get(y.name)
        if x is not None and x.opcode == y.opcode and _primitive(x) == _primitive(y):
            matcher.revisit(x, y)
            continue
        b.free[y.name] = y
        if x is not None:
            a.free[x.name] = x
            reused.add(x.name)
    if len(reused) > _MAX_REUSED_NAMES * sum(len(after[name].instructions) for name in b.opened):
        return False
    if reused:
        for x_owner, y_owner in kept:
            lines = y_owner.instructions
            readers = compress(lines, map(not_, map(reused.isdisjoint, map(operands_of, lines))))
            a.note(x_owner, untouched := [each for each in readers if each.name not in new])
            b.note(y_owner, untouched)
        for name, y in new.items():
            if not reused.isdisjoint(y.operands) and old.get(name) == y:
                matcher.revisit(y, y)

    if a.module.entry.name in a.opened and b.module.entry.name in b.opened:
        matcher.pair_computations(a.module.entry, b.module.entry)
    for name in before:
        if name in after and name not in matcher.computations and name not in matcher.taken_computations:
            matcher.pair_computations(before[name], after[name])
    matcher.walk()
    return True


def _note_touched(matcher: Matcher) -> list[tuple[Computation, Computation]]:
    """Snapshots share the instructions that a pass left alone. Gives the computations that have some."""
    a, b = matcher.a, matcher.b
    before, after, kept = a.module.computations, b.module.computations, []
    old = {name: before[name].instructions for name in before if name not in matcher.computations}
    new = {name: after[name].instructions for name in after if name not in matcher.computations}
    for name, xs in old.items():
        if name in new and (before[name] is a.module.entry) == (after[name] is b.module.entry):
            x_ids, y_ids = list(map(id, xs)), list(map(id, new[name]))
            is_touched = set(x_ids).symmetric_difference(y_ids).__contains__
            old[name] = tuple(compress(xs, map(is_touched, x_ids)))
            new[name] = tuple(compress(new[name], map(is_touched, y_ids)))
            kept.append((before[name], after[name]))
    for side, touched in ((a, old), (b, new)):
        for name, instructions in touched.items():
            side.note(side.module.computations[name], instructions)
    return kept


def seed_by_structure(matcher: Matcher) -> None:
    a, b = matcher.a, matcher.b
    a.summarise()
    b.summarise()
    matcher.pair_computations(a.module.entry, b.module.entry)
    matcher.walk()
    _pair_uncalled(matcher)


def _primitive(instruction: Instruction) -> str:
    """The end of the op name. Inlining a call changes only its start."""
    return instruction.metadata_text.partition('" ')[0].rstrip('"').rpartition("/")[2].rpartition('"')[2]


def _pair_uncalled(matcher: Matcher) -> None:
    """Computations that nothing calls pair by what they do, or else by name, or else in order."""
    xs, ys = _uncalled(matcher.a), _uncalled(matcher.b)
    for field in ("form", "essence", "name", "order"):
        xs = [x for x in xs if x.name not in matcher.computations]
        ys = [y for y in ys if y.name not in matcher.taken_computations]
        if field == "order" and len(xs) != len(ys):
            break
        waiting: dict[object, list[Computation]] = {}
        for y in reversed(ys):
            waiting.setdefault(_key(matcher.b, y, field), []).append(y)
        for x in xs:
            if candidates := waiting.get(_key(matcher.a, x, field)):
                matcher.pair_computations(x, candidates.pop())
        matcher.walk()


def _key(side: Side, computation: Computation, field: str) -> object:
    if field in ("name", "order"):
        return computation.name if field == "name" else None
    return getattr(side.summaries[computation.name], field)


def _uncalled(side: Side) -> list[Computation]:
    links = side.labels.callees
    called = set(chain.from_iterable(summary.callees for summary in side.summaries.values()))
    texts = map(attrgetter("attribute_text"), side.nodes.values())
    called.update(chain.from_iterable(filter(None, map(links.get, texts))))
    return [side.module.computations[name] for name in side.summaries if name not in called]
