"""What differs between two modules, instruction by instruction."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from hloscope.compare.essentials import essential_attributes, essential_shape, essential_text
from hloscope.compare.matching.match import match
from hloscope.compare.matching.matcher import Matcher
from hloscope.formats.collector import collector_paused
from hloscope.ir.instruction import Instruction, Pair, name_of
from hloscope.ir.module import Computation, Module

Verb = Literal["added", "removed", "changed", "rewired", "moved"]

_HEADER_KEYS = ("input_output_alias", "buffer_donor", "num_partitions", "replica_count")


class Field(NamedTuple):
    """One part of an instruction, or of a module's header, that differs. An absent one is empty."""

    name: str
    before: str
    after: str


@dataclass(frozen=True, eq=False, repr=False)
class Changes:
    """No instruction is in two of `changed`, `rewired` and `moved`."""

    before: Module
    after: Module
    added: tuple[Instruction, ...]
    removed: tuple[Instruction, ...]
    changed: tuple[Pair, ...]
    """The opcode, the shape or an attribute differs."""
    rewired: tuple[Pair, ...]
    """It has other operands, control predecessors or callees, or is the new root."""
    moved: tuple[Pair, ...]
    """It is in another computation, as after fusion or inlining."""
    reordered: bool
    """The order of execution differs."""
    header: tuple[Field, ...]
    computations: Mapping[str, str]
    """The partners of computations, by name."""
    keeps_names: bool
    """Whether the match began from names, so that an instruction that is not listed has kept its own."""
    _renamed: Mapping[str, str]
    _twins: list[tuple[Computation, Computation]]

    @property
    def count(self) -> int:
        return len(self.added) + len(self.removed) + len(self.changed) + len(self.rewired) + len(self.moved)

    def __bool__(self) -> bool:
        """Order alone is no difference."""
        return bool(self.count or self.header)

    def __iter__(self) -> Iterator[tuple[Verb, Instruction | None, Instruction | None]]:
        yield from (("changed", x, y) for x, y in self.changed)
        yield from (("added", None, y) for y in self.added)
        yield from (("removed", x, None) for x in self.removed)
        yield from (("moved", x, y) for x, y in self.moved)
        yield from (("rewired", x, y) for x, y in self.rewired)

    def name_after(self, name: str) -> str | None:
        """What an instruction of `before` is called in `after`, if it is there."""
        return self._forward.get(name, name if self.keeps_names else None)

    def name_before(self, name: str) -> str | None:
        return self._backward.get(name, name if self.keeps_names else None)

    @cached_property
    def verbs_before(self) -> Mapping[str, Verb]:
        return {x.name: verb for verb, x, _ in self if x}

    @cached_property
    def verbs_after(self) -> Mapping[str, Verb]:
        return {y.name: verb for verb, _, y in self if y}

    @cached_property
    def _forward(self) -> Mapping[str, str | None]:
        forward: dict[str, str | None] = dict.fromkeys(map(name_of, self.removed))
        for x, y in self._twins:
            forward.update(zip(map(name_of, x.instructions), map(name_of, y.instructions), strict=True))
        return forward | dict(self._renamed)

    @cached_property
    def _backward(self) -> Mapping[str, str | None]:
        backward: dict[str, str | None] = dict.fromkeys(map(name_of, self.added))
        return backward | {y: x for x, y in self._forward.items() if y is not None}


@collector_paused()
def compare(before: Module, after: Module, *, trust_names: bool = False) -> Changes:
    """`trust_names` suits snapshots of one compilation, and is several times faster."""
    matcher = match(before, after, trust_names=trust_names)
    pairs: dict[Verb, dict[str, Pair]] = {"changed": {}, "rewired": {}, "moved": {}}
    missing: dict[tuple[str, str], str] = {}
    for x, y in [*matcher.suspects, *_moved_unchanged(matcher)]:
        if verb := _verb(matcher, x, y, missing):
            pairs[verb][y.name] = x, y
    for x, y in _other_roots(matcher):
        if not any(y.name in listed for listed in pairs.values()):
            pairs["rewired"][y.name] = x, y
    return Changes(
        before,
        after,
        added=tuple(matcher.b.free.values()),
        removed=tuple(matcher.a.free.values()),
        changed=tuple(pairs["changed"].values()),
        rewired=tuple(pairs["rewired"].values()),
        moved=tuple(pairs["moved"].values()),
        reordered=after.is_scheduled and before.dialect == "hlo" and _is_reordered(matcher),
        header=tuple(_header_fields(before, after)),
        computations=matcher.computations,
        _renamed=matcher.forward,
        _twins=matcher.twins,
        keeps_names=matcher.trusts_names,
    )


def differing_fields(x: Instruction, y: Instruction) -> list[Field]:
    """What makes a changed instruction differ: `opcode`, `shape`, `layout`, `value`, or an attribute."""
    fields = []
    if x.operation != y.operation:
        fields.append(Field("opcode", x.opcode, y.opcode))
    if essential_shape(x.shape_text) != essential_shape(y.shape_text):
        x_sizes, y_sizes = (
            [(leaf.element_type, leaf.dimensions) for leaf in i.shape.leaves()] for i in (x, y)
        )
        fields.append(Field("layout" if x_sizes == y_sizes else "shape", x.shape_text, y.shape_text))
    if x.operation != y.operation:
        return fields  # Each opcode has attributes of its own, so theirs do not compare.
    if essential_text(x.literal) != essential_text(y.literal):
        fields.append(Field("number" if x.operation == "parameter" else "value", x.literal, y.literal))
    old, new = essential_attributes(x.attribute_text), essential_attributes(y.attribute_text)
    keys = (key for key in {**old, **new} if old.get(key) != new.get(key))
    return fields + [Field(key, x.attributes.get(key, ""), y.attributes.get(key, "")) for key in keys]


def _verb(
    matcher: Matcher, x: Instruction, y: Instruction, missing: dict[tuple[str, str], str]
) -> Verb | None:
    a, b, forward = matcher.a, matcher.b, matcher.forward
    if matcher.labels.of(x) != matcher.labels.of(y):
        return "changed"
    if matcher.computations.get(a.owners[x.name].name) != b.owners[y.name].name:
        return "moved"
    if x.picks != y.picks or len(x.operands) != len(y.operands):
        return "rewired"
    for p, q in zip(x.operands, y.operands, strict=True):
        if p in a.module.missing and q in b.module.missing:
            if missing.setdefault(("before", p), q) != q or missing.setdefault(("after", q), p) != p:
                return "rewired"
        elif p in a.free or q in b.free or forward.get(p, p) != q:
            return "rewired"
    if x.attribute_text not in matcher.labels.callees and y.attribute_text not in matcher.labels.callees:
        return None
    predecessors = {None if name in a.free else forward.get(name, name) for name in x.control_predecessors}
    if predecessors != set(y.control_predecessors):
        return "rewired"
    if (
        tuple(
            matcher.computations.get(name, name if name in a.module.missing else None) for name in x.callees
        )
        == y.callees
    ):
        return None
    # A copy of the same callee shows as its added instructions, and the caller does what it did.
    return None if a.summaries and a.called_essences(x) == b.called_essences(y) else "rewired"


def _moved_unchanged(matcher: Matcher) -> Iterator[Pair]:
    """Lines that a pass took to another computation without touching them."""
    a, b = matcher.a, matcher.b
    if not matcher.trusts_names or (len(a.opened) <= 1 and a.opened == b.opened):
        return
    old, partner = a.owners, matcher.computations.get
    for name, owner in b.owners.items():
        has_moved = name in old and partner(old[name].name) != owner.name
        if has_moved and name not in b.free and name not in a.free and name not in matcher.forward:
            yield a.nodes[name], b.nodes[name]


def _opened_pairs(matcher: Matcher) -> Iterator[tuple[Computation, Computation]]:
    for name in sorted(matcher.a.opened & matcher.computations.keys()):
        yield matcher.a.module.computations[name], matcher.b.module.computations[matcher.computations[name]]


def _other_roots(matcher: Matcher) -> Iterator[Pair]:
    """The old and the new root, where a computation returns another of the values that it had."""
    for before, after in _opened_pairs(matcher):
        x, y = before.root, after.root
        if not (x and y) or x.name in matcher.a.free or y.name in matcher.b.free:
            continue
        if matcher.forward.get(x.name, x.name) != y.name:
            yield x, y


def _is_reordered(matcher: Matcher) -> bool:
    free, forward = matcher.a.free, matcher.forward
    shuffled = set()
    for before, after in _opened_pairs(matcher):
        order = [forward.get(each.name, each.name) for each in before.instructions if each.name not in free]
        names = list(map(name_of, after.instructions))
        common = set(order).intersection(names)
        if [name for name in order if name in common] != [name for name in names if name in common]:
            if after.is_entry:
                return True
            shuffled.add(after.name)
    # The inside of a fusion has no schedule.
    callers = matcher.b.module.callers if shuffled else {}
    return any(not any(caller.opcode == "fusion" for caller in callers.get(name, ())) for name in shuffled)


def _header_fields(before: Module, after: Module) -> Iterator[Field]:
    # A header without the layout was written by hand or cut away, and says nothing of aliasing.
    if all("entry_computation_layout" in module.attributes for module in (before, after)):
        for key in _HEADER_KEYS:
            x, y = before.attributes.get(key, ""), after.attributes.get(key, "")
            if essential_text(x) != essential_text(y):
                yield Field(key, x, y)
