"""Names for sites, made of what survives retracing and editing: `function:scope#occurrence`."""

import functools
import re
from collections import Counter
from collections.abc import Sequence

from hloscope.rewrites.graph import Node

_CALL = re.compile(r"\b(?:p?jit|pmap)\([^()]*\)")
_TRANSFORM = re.compile(r"\b(?:jvp|transpose|vmap)\(|\)")
_MACHINERY = re.compile(
    r"while|body|cond|body_pred|branch_\d+_fun|closed_call|checkpoint|remat2?|rematted_computation"
    r"|shard_map|custom_[jv]+p_call|.*->.*|"
)
_OF_SOME_JAX = ("eval_jaxpr", "platform")
"""Scopes that only some versions of jax add. Saved recipes hold them, so they stay in the names of sites."""


def place_of(node: Node) -> str:
    source = node.source
    function = source.function.rpartition(".")[2].strip("<>") if source else ""
    return ":".join(filter(None, [function, _scope(node.op_name)])) or "main"


def selected(at: str | None, sites: Sequence[str]) -> set[str]:
    """Returns the names that `at` selects. `sites` has all the names of one rule, in order of occurrence.

    An `at` that selects none may have been written with another jax. It is then compared without the
    scopes on which versions of jax differ.
    """
    if exact := {site for site in sites if _selects(at, site)}:
        return exact
    place, mark, number = (at or "").partition("#")
    wanted, namer = _on_any_jax(place) + mark + number, Namer()
    places = {site: _on_any_jax(site.rpartition("#")[0]) for site in sites}
    return {site for site in sites if wanted and _selects(wanted, namer.next_in(places[site]))}


def _selects(at: str | None, site: str) -> bool:
    """Says whether `at` is the site's name, its place, its function, or a run of its name scopes."""
    if at is None or at == site:
        return True
    place = site.rpartition("#")[0]
    function, _, scope = place.partition(":")
    return at == function or f"{place}/".startswith(f"{at}/") or f"/{at}/" in f"/{scope}/"


class Namer:
    """Numbers the sites of one rule within each place."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self.names: list[str] = []

    def next_name(self, node: Node) -> str:
        return self.next_in(place_of(node))

    def next_in(self, place: str) -> str:
        self.names.append(f"{place}#{self._counts[place]}")
        self._counts[place] += 1
        return self.names[-1]


def _on_any_jax(place: str) -> str:
    function, _, scope = place.rpartition(":")
    kept = "/".join(each for each in scope.split("/") if each not in _OF_SOME_JAX)
    return ":".join(filter(None, [function, kept]))


@functools.lru_cache(maxsize=1 << 14)
def _scope(op_name: str) -> str:
    """The user's name scopes in `jit(f)/transpose(jvp(layer0))/while/body/mul`, which is `layer0`."""
    scopes = _TRANSFORM.sub("", _CALL.sub("", op_name)).split("/")[:-1]
    return "/".join(scope for scope in scopes if not _MACHINERY.fullmatch(scope))
