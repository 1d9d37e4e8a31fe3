"""Matches two modules."""

from hloscope.compare.matching.leftovers import pair_leftovers
from hloscope.compare.matching.matcher import Matcher
from hloscope.compare.matching.seeds import seed_by_name, seed_by_structure
from hloscope.compare.matching.tuple_elements import spell_tuple_elements_alike
from hloscope.ir.module import Module


def match(before: Module, after: Module, *, trust_names: bool) -> Matcher:
    """`trust_names` suits snapshots of one compilation. Between two, a name often means something else."""
    if trust_names and before.dialect == after.dialect == "hlo":
        matcher = Matcher(before, after, trusts_names=True)
        if seed_by_name(matcher):
            pair_leftovers(matcher)
            return matcher
    before, after = spell_tuple_elements_alike(before, after)
    matcher = _by_structure(before, after, trusts_order=not (before.missing or after.missing))
    if matcher.has_runs and matcher.has_crossed_partners():  # Like runs may have changed places.
        return _by_structure(before, after, trusts_order=False)
    return matcher


def _by_structure(before: Module, after: Module, *, trusts_order: bool) -> Matcher:
    matcher = Matcher(before, after, trusts_names=False, trusts_order=trusts_order)
    seed_by_structure(matcher)
    pair_leftovers(matcher)
    return matcher
