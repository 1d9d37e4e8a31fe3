"""The function that rolling makes of another."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hloscope._compat import compiling
from hloscope.changes.change import Function
from hloscope.changes.roll import Roll
from hloscope.lowering.accumulating import Accumulating
from hloscope.lowering.primitive import NoMatchWarning
from hloscope.lowering.tracing import Traced, trace
from hloscope.rolling.intercepting import Site, intercepting
from hloscope.rolling.items import CannotRoll
from hloscope.rolling.loops import Body, traced_each_time, traced_once, traced_once_after_lookups
from hloscope.rolling.repeats import Roller
from hloscope.rolling.rows import evaluated


class Rolled(Accumulating[Roll]):
    """Makes all its changes in one trace, since two of the loops may be in one function."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        tracing = _Tracing([(each.function, each.loop) for each in self._changes if each.loop])
        traced = tracing.traced(self._function, args, kwargs)
        misses = {Roll(*site): reason for site, reason in tracing.misses.items()}
        if Roll() in self._changes:
            results = (roller := Roller()).evaluate(traced.jaxpr, traced.operands)
            misses |= {} if roller.runs else {Roll(): "no run of like blocks is left"}
        else:
            results = evaluated(traced.jaxpr, traced.operands)
        for change, reason in misses.items():
            warnings.warn(f"{change!r} rolls nothing, since {reason}.", NoMatchWarning, stacklevel=1)
        return traced.out_tree.unflatten(results)


class _Tracing:
    """Tries the quickest way for each loop first.

    A way that fails may have left its mark on the user's objects, so the whole function is then traced anew.
    """

    def __init__(self, sites: Sequence[Site]) -> None:
        self._ways = {site: [traced_once, traced_once_after_lookups, traced_each_time] for site in sites}
        self._reached: set[Site] = set()
        self._at_fault: Site | None = None
        self.misses: dict[Site, str] = {}
        """Why each loop that was left as it is was not rolled."""

    def traced(self, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Traced:
        while sites := [site for site, ways in self._ways.items() if ways]:
            self._reached, self._at_fault = set(), None
            # JAX would take a jitted function that holds a loop from its cache, or leave ours there.
            with intercepting(sites, self._run) as obstacles, compiling.tracing_afresh():
                try:
                    traced = trace(function, args, kwargs)
                except Exception as error:
                    if not self._reached:
                        raise
                    self._give_way([self._at_fault] if self._at_fault else self._reached, error)
                    continue
            unseen = "no such loop ran, or its file has changed since it was imported"
            self.misses |= {site: obstacles.get(site, unseen) for site in sites if site not in self._reached}
            return traced
        with compiling.tracing_afresh():  # So that a trial's time to trace is that of a first call.
            return trace(function, args, kwargs)

    def _run(self, site: Site, body: Body, items: Iterable[Any] | None) -> list[Any]:
        self._reached.add(site)
        if items is None:
            self._ways[site], items = [traced_each_time], [None]
        try:
            return self._ways[site][0](body, items)
        except Exception:
            self._at_fault = self._at_fault or site
            raise

    def _give_way(self, sites: Iterable[Site], error: Exception) -> None:
        for site in sites:
            del self._ways[site][0]
            if not self._ways[site]:
                is_ours = isinstance(error, CannotRoll)
                self.misses[site] = str(error) if is_ours else f"as a scan it raises {type(error).__name__}"
