"""The rewrites that the search can try next on top of a recipe, most promising first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from hloscope._compat import lowerings, mlir
from hloscope.changes.rewrite import Rewrite, is_built_in, rule_of
from hloscope.changes.sites import Site, tuned_rules
from hloscope.experiment.original import Original
from hloscope.lint.finding import MIN_SHARE
from hloscope.lint.sites import MIN_WORK
from hloscope.lowering.stages import splicer_of
from hloscope.lowering.steps import Stepper
from hloscope.progress import Progress
from hloscope.rewrites.graph import Node
from hloscope.rewrites.rule import Exactness
from hloscope.tuning.moves import Basis, Move, naming
from hloscope.tuning.screening import MIN_SECONDS, Cut, Screen, cut_of
from hloscope.tuning.stakes import Stakes

_CLEAR_GAIN, _CLEAR_LOSS = 1.15, 0.75
"""Between these, what XLA fuses across the cut may decide the matter."""
_WEIGHTS: dict[Basis, float] = {
    "faster alone": 10,
    "not timed alone": 1,
    "minor": 1,
    "part": 0.3,
    "no faster alone": 0.3,
}
"""How far a move's share is believed, in putting the moves in order."""
_SPLITS: Sequence[Callable[[Site], object]] = (
    lambda site: str(site.source),
    lambda site: site.description,
    lambda site: (site.fix.at or "").partition("#")[0].split("/")[:2],
)
"""A move's parts are its lines, or else its like sites, or else its name scopes."""


@dataclass(slots=True)
class _Offer:
    site: Site
    cut: Cut | None
    basis: Basis | None = "not timed alone"
    saving: float = 0
    """The part of the program's time that it is likely to save."""
    saving_alone: float = 0
    """The same, by its own timing only. It may be more than the profile gives the site."""


class Offers:
    def __init__(self, original: Original, allowed: Exactness, stakes: Stakes, seconds: float) -> None:
        """Prepares the offers for one program. At most about `seconds` go on timing sites alone."""
        self._lowered, self._allowed, self._stakes = original.program.lowered, allowed, stakes
        self._platform = lowerings.platform_of(self._lowered)
        self._rules = [] if original.program.runs_as_written else tuned_rules(original.device.platform)
        # A site has the shapes of the whole program, and not those of one device's part of it.
        is_sharded = (
            len(original.executable.devices) > 1 or "sdy.sharding_constraint" in original.stablehlo.text
        )
        self._screen = Screen(self._platform, 0 if is_sharded else seconds)
        self._moves: dict[tuple[Move, ...], list[Move]] = {}
        self._applied: list[Rewrite] | None = None
        self._winning: set[str] = set()
        self.losers: dict[str, set[Rewrite]] = {}
        """By rule, the sites that were left out since they were slower alone."""

    def after(self, kept: tuple[Move, ...], gain: float, progress: Progress) -> list[Move]:
        """Returns the moves that can follow the kept ones, which have made the program `gain` times faster.

        The faster the program has become, the less of the original's time a site needs to be offered.
        """
        if kept not in self._moves:
            progress("Finding sites", None)
            offers, sites = self._found(kept)
            self._screen_all(offers, gain, progress)
            groups: dict[tuple[str, Basis], list[_Offer]] = {}
            for offer in offers:
                if offer.basis:
                    groups.setdefault((offer.site.fix.name, offer.basis), []).append(offer)
            moves = [self._move(group, sites, basis) for (_, basis), group in groups.items()]
            self._moves[kept] = ranked(moves, gain)
        return self._moves[kept]

    def _found(self, kept: tuple[Move, ...]) -> tuple[list[_Offer], list[Site]]:
        """Returns the sites that are allowed and open to a rewrite, and all the sites."""
        if not self._rules:
            return [], []
        self._apply([each for move in kept if not move.goes_last for each in move.changes])
        found = [each for rule in self._rules for each in self._stepper.sites(rule)]
        last = {site for move in kept if move.goes_last for site in move.sites}
        done: set[Node] = {
            each.root for s, match in found if s.fix in last for each in (match, *match.together)
        }
        offers = [
            _Offer(site, cut_of(site.fix.name, match) if is_built_in(site.fix) else None)
            for site, match in found
            if site.exactness <= self._allowed and match.root not in done
        ]
        return offers, [site for site, _ in found]

    def _apply(self, changes: Sequence[object]) -> None:
        """Brings the working copy of the module to these changes. Mostly they go on from the last ones."""
        rewrites, applied = [each for each in changes if isinstance(each, Rewrite)], self._applied
        if applied is None or rewrites[: len(applied)] != applied:
            self._splicer, applied = splicer_of(mlir.copy_of(self._lowered), self._platform), []
            self._stepper = Stepper(self._splicer, [*map(rule_of, rewrites), *self._rules])
        self._applied = None
        self._stepper.apply(rewrites[len(applied) :])
        self._applied = rewrites

    def _screen_all(self, offers: list[_Offer], gain: float, progress: Progress) -> None:
        stakes, alike = self._stakes, dict[object, list[Site]]()
        for offer in offers:
            alike.setdefault(offer.cut and offer.cut.key, []).append(offer.site)
        shares = {key: stakes.share(sites) for key, sites in alike.items()}

        def is_worth_timing(site: Site, cut: Cut) -> bool:
            is_long = stakes.share([site]) * stakes.seconds >= MIN_SECONDS * stakes.runs(site)
            return is_long and shares[cut.key] * gain >= MIN_SHARE / 3 and not rule_of(site.fix).goes_last

        cuts = [each.cut for each in offers if each.cut and is_worth_timing(each.site, each.cut)]
        if cuts:
            self._screen.measure(self._splicer, sorted(cuts, key=lambda cut: -shares[cut.key]), progress)
        for offer in offers:
            if offer.cut and (times := self._screen.times(offer.cut)):
                saved = (times.before - times.after) * stakes.runs(offer.site) / stakes.seconds
                offer.saving, speedup = min(saved, stakes.share([offer.site])), times.before / times.after
                offer.basis = "faster alone" if speedup >= _CLEAR_GAIN else "no faster alone"
                offer.saving_alone = saved
                if speedup >= _CLEAR_GAIN:
                    self._winning.add(offer.site.fix.name)
                # A value that several sites read is gone only once all of them are rewritten.
                if speedup < (_CLEAR_LOSS / 2 if offer.site.fix.name in self._winning else _CLEAR_LOSS):
                    offer.basis = None
                    self.losers.setdefault(offer.site.fix.name, set()).add(offer.site.fix)
        # Of rivals for the same ops, the better goes first. The other comes back if its site is still there.
        owners: dict[Node, str] = {}
        for offer in sorted(offers, key=lambda each: -each.saving_alone):
            if offer.basis == "faster alone" and offer.cut:
                if {owners[each] for each in offer.cut.replaced if each in owners} - {offer.site.fix.name}:
                    offer.basis = "no faster alone"
                else:
                    owners |= dict.fromkeys(offer.cut.replaced, offer.site.fix.name)

    def _move(self, offers: list[_Offer], sites: Sequence[Site], basis: Basis) -> Move:
        chosen = [each.site for each in offers]
        share = self._stakes.share(chosen) if sum(site.work for site in chosen) >= MIN_WORK / 20 else 0
        # A fix may also do away with the ops that feed it, or with copies that XLA adds around it.
        is_promising = not is_built_in(fix := chosen[0].fix) or (
            rule_of(fix).is_finding and share > MIN_SHARE / 6
        )
        if basis == "not timed alone" and share < MIN_SHARE and is_promising:
            basis, share = "minor", MIN_SHARE
        costliest = sorted(chosen, key=lambda site: -self._stakes.share([site]))
        return Move(
            naming(chosen, sites),
            frozenset(site.fix for site in chosen),
            tuple(dict.fromkeys(str(site.source) for site in costliest if site.source)),
            basis,
            sum(each.saving for each in offers) if basis == "faster alone" else share,
            () if basis == "no faster alone" else tuple(self._move(p, sites, "part") for p in _parts(offers)),
        )


def ranked(moves: Sequence[Move], gain: float) -> list[Move]:
    """Returns the moves that may save enough of a program that has become `gain` times faster."""
    worth = [(move.share * _WEIGHTS[move.basis], move) for move in moves]
    return [move for value, move in sorted(worth, key=lambda each: -each[0]) if value * gain >= MIN_SHARE]


def _parts(offers: list[_Offer]) -> Iterator[list[_Offer]]:
    for key in _SPLITS:
        parts: dict[str, list[_Offer]] = {}
        for offer in offers:
            parts.setdefault(str(key(offer.site)), []).append(offer)
        if len(parts) > 1:
            yield from parts.values()
            return
