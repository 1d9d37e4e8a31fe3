"""A request to apply one rule."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from hloscope.changes.change import Change, malformed
from hloscope.changes.settings import check_setting
from hloscope.errors import HloscopeError
from hloscope.ir.timeline import Timeline
from hloscope.rewrites import catalogue
from hloscope.rewrites.places import selected
from hloscope.rewrites.rule import Rule, parse_exactness

if TYPE_CHECKING:
    from hloscope.changes.plan import Plan


@dataclass(frozen=True, slots=True, init=False, repr=False)
class Rewrite(Change):
    """A named rewrite, at every site or at some.

    `at` is the name of a site, or a function or name scope that holds sites. `inside_xla` applies it to
    the optimized HLO, for ops that XLA itself creates. Other keywords are the rewrite's own settings.

    >>> session.apply(Rewrite("reverse-as-gather"), Rewrite("unroll-loop", at="decoder", factor=4))
    """

    KEY = "rewrite"

    name: str
    at: str | None
    inside_xla: bool
    settings: tuple[tuple[str, Any], ...]

    def __init__(
        self, name: str, at: str | None = None, *, inside_xla: bool = False, **settings: Any
    ) -> None:
        if not isinstance(name, str) or not isinstance(at, str | None):
            raise HloscopeError(f"A rewrite's name and its `at` are strings; got {name!r} and {at!r}.")
        if inside_xla not in (True, False, None):  # The string "false" would count as true.
            raise HloscopeError(f"A rewrite's `inside_xla` is true or false, not {inside_xla!r}.")
        inside_xla = bool(inside_xla)
        frozen = tuple(sorted((key, _frozen(key, value)) for key, value in settings.items()))
        for key, value in {"name": name, "at": at, "inside_xla": inside_xla, "settings": frozen}.items():
            object.__setattr__(self, key, value)

    def __repr__(self) -> str:
        words = (f"{key}={value!r}" for key, value in self._keywords().items())
        return f"Rewrite({', '.join([repr(self.name), *words])})"

    @staticmethod
    def define(
        name: str,
        pattern: str,
        replacement: Callable[..., Any],
        *,
        exactness: str | Iterable[str] = "reassociates floats",
    ) -> "Rewrite":
        """Adds a rewrite of your own to this process. `replacement` takes the pattern's variables.

        >>> log1p = Rewrite.define("log1p", "log(add(1, x))", lambda x: jnp.log1p(x))
        """
        from hloscope.rewrites.patterns import pattern_rule

        catalogue.define(pattern_rule(name, pattern, replacement, parse_exactness(exactness)))
        return Rewrite(name)

    def to_json(self) -> dict[str, Any]:
        return {"rewrite": self.name, **self._keywords()}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        keywords = dict(entry)
        if {"name", "self"} & keywords.keys():
            raise malformed(entry, '{"rewrite": NAME, "at": SITE}')
        if isinstance(word := keywords.get("inside_xla"), str):  # A recipe may have been edited by hand.
            keywords["inside_xla"] = {"true": True, "false": False}.get(word.lower(), word)
        return cls(keywords.pop("rewrite"), **keywords)

    def pinned(self, timeline: Timeline) -> Sequence["Rewrite"]:
        """Names the sites that `at` selects. A line or an instruction would not survive the next edit."""
        from hloscope.changes.sites import find_sites

        if self.at is None or "#" in self.at:
            return [self]
        sites = find_sites((timeline.final if self.inside_xla else timeline[0]).module, [rule_of(self)])
        if selected(self.at, [site.fix.at or "" for site in sites]):
            return [self]
        name = self.at.removeprefix("%")
        chosen = [
            s for s in sites if name in (s.instruction, *s.calls) or (s.source and s.source.is_at(name))
        ]
        return [moved(self, at=site.fix.at) for site in chosen] or [self]

    def add_to(self, plan: "Plan") -> "Plan":
        rule_of(self)
        if not self.inside_xla:
            return dataclasses.replace(plan, rewrites=(*plan.rewrites, self))
        return dataclasses.replace(plan, inside_xla=(*plan.inside_xla, self))

    def _rule(self) -> Rule:
        return catalogue.rule_named(self.name)

    def _keywords(self) -> dict[str, Any]:
        """The arguments after the name that would make it again."""
        given = {"at": self.at, "inside_xla": self.inside_xla}
        return {key: value for key, value in given.items() if value} | dict(self.settings)


def moved(rewrite: Rewrite, **place: Any) -> Rewrite:
    """Returns the same rewrite with another `at` or `inside_xla`."""
    return Rewrite(rewrite.name, **rewrite._keywords() | place)


def is_built_in(rewrite: Rewrite) -> bool:
    """Says whether another process knows the rewrite too. Raises if this one does not."""
    return rule_of(rewrite).name in catalogue.built_in()


def rule_of(rewrite: Rewrite) -> Rule:
    """Raises if the name or a setting is unknown, or if a setting has a value of the wrong type."""
    rule = rewrite._rule()
    for key, value in rewrite.settings:
        if key not in rule.settings:
            advice = catalogue.suggestion(key, rule.settings)
            raise HloscopeError(f"The rewrite {rule.name!r} has no setting {key!r}.{advice}")
        check_setting(rule, key, value)
    return rule


def _frozen(key: str, value: Any) -> Any:
    try:
        json.dumps(value)
        frozen = tuple(value) if isinstance(value, list) else value
        hash(frozen)
    except TypeError:
        raise HloscopeError(f"The setting {key!r} must be a number, a string or a list of those.") from None
    return frozen
