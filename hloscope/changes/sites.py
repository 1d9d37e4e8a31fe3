"""Where the rules apply in a module. It needs no jax, so it serves dumps too."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from hloscope.analysis.loops import trip_count
from hloscope.changes.rewrite import Rewrite
from hloscope.ir.module import Module
from hloscope.ir.op_names import CALL_SCOPES, path_of
from hloscope.ir.source import Source
from hloscope.ops.cost import Cost
from hloscope.rewrites.catalogue import all_rules
from hloscope.rewrites.graph import Graph, Node, is_optimized
from hloscope.rewrites.places import Namer
from hloscope.rewrites.rule import Exactness, Match, Rule, Severity

OpKey = tuple[str, tuple[str, ...]]
"""What an op keeps through all of XLA's passes: its Python line, and its path of scopes."""

_PLUMBING = re.compile(rf"p?jit\(.*\)|{CALL_SCOPES}|body|")


@dataclass(frozen=True, slots=True)
class Site:
    fix: Rewrite
    """What `session.apply` takes. Its `name` is the rule's, and its `at` is this site's."""
    instruction: str
    """The one that is replaced. Several sites share it if it is in a function with several callers."""
    calls: tuple[str, ...]
    """The call instructions that lead to it, outermost first."""
    source: Source | None
    description: str
    exactness: Exactness
    python: str
    """The change in Python that has the same effect."""
    cost: Cost
    """The estimated flops and bytes of the code that it replaces, in one call of the program."""
    severity: Severity
    lines: frozenset[str]
    """Every Python line whose work it replaces."""
    ops: frozenset[OpKey] = frozenset()
    """The ops whose work it replaces. One line of a library's user can hold a whole program."""
    repeats: int = 1
    """How often the loops around it run it. A loop with no known count is taken to run once."""
    stacks: tuple[tuple[Source, ...], ...] = field(default=(), compare=False, repr=False)
    """The call stack of each op that it replaces, with columns."""

    @property
    def work(self) -> float:
        """The cost as one number, by which the tuner ranks sites. It is no measurement."""
        return self.cost.steps


def find_sites(module: Module, rules: Iterable[Rule] | None = None) -> list[Site]:
    """The sites of the given rules, or of all that do not merely steer the compiler, costliest first."""
    graph = Graph(module)
    sites = []
    for rule in suggested_rules() if rules is None else rules:
        namer = Namer()
        sites += [site_of(rule, namer.next_name(match.root), match) for match in rule.find(graph)]
    return sorted(sites, key=lambda site: -site.work)


def suggested_rules() -> list[Rule]:
    return [rule for rule in all_rules() if rule.is_finding]


def tuned_rules(platform: str) -> list[Rule]:
    return [rule for rule in all_rules() if rule.is_finding or rule.tuned_on in ("any", platform)]


def site_of(rule: Rule, name: str, match: Match) -> Site:
    root, repeats = match.root, _repeats(match.root)
    # A rule that takes some ops out of a loop has the loop as its root, and leaves the rest of it.
    ops = match.saved if match.saved and root.operation == "while" else (root, *match.saved)
    return Site(
        fix=Rewrite(rule.name, name, inside_xla=is_optimized(root.region.module)),
        instruction=root.instruction.name,
        calls=tuple(call.name for call in root.calls),
        source=root.source,
        description=match.description,
        exactness=match.exactness,
        python=match.python,
        cost=match.work.times(repeats),
        severity=match.severity,
        lines=frozenset(str(source) for each in (root, *match.saved) if (source := each.source)),
        ops=frozenset(key for each in ops if (key := op_key(each.source, each.op_name))),
        repeats=repeats,
        stacks=tuple(tuple(each.stack) for each in (root, *match.saved, *(m.root for m in match.together))),
    )


def op_key(source: Source | None, op_name: str) -> OpKey | None:
    """Leaves out the scopes that inlining may add or repeat. Returns None for an op with no metadata."""
    path = tuple(dict.fromkeys(each for each in path_of(op_name)[:-1] if not _PLUMBING.fullmatch(each)))
    return (str(source), (*path, path_of(op_name)[-1])) if op_name else None


def _repeats(node: Node) -> int:
    if (owner := node.region.owner) is None:
        return 1
    trips = trip_count(node.region.module, owner.instruction) if owner.operation == "while" else None
    return (trips or 1) * _repeats(owner)
