"""A recipe's changes, sorted by the stage of compilation that each belongs to."""

from collections.abc import Callable
from dataclasses import dataclass

from hloscope.errors import HloscopeError
from hloscope.records.changes import Change, Edit, Options, Setting, is_compiled, merged_options
from hloscope.rewrites.rewrite import Rewrite, rule_of


@dataclass(frozen=True, slots=True)
class Plan:
    """The stages in their order."""

    edit: Edit | None
    rewrites: tuple[Rewrite, ...]
    options: dict[str, Setting]
    inside_xla: tuple[Rewrite, ...]
    compiled_edit: Edit | None

    @property
    def uses_hook(self) -> bool:
        return bool(self.inside_xla or self.compiled_edit)

    @property
    def is_plain(self) -> bool:
        """Only rewrites of the StableHLO, which survive every transformation."""
        return not (self.edit or self.options or self.uses_hook)


def plan_of(changes: tuple[Change, ...], own_options: Callable[[], dict[str, Setting]] = dict) -> Plan:
    """Sorts the changes. `own_options` reads the function's options, and is called only if they matter."""
    has_options = any(isinstance(each, Options) for each in changes)
    rewrites = [each for each in changes if isinstance(each, Rewrite)]
    edits = [each for each in changes if isinstance(each, Edit)]
    for rewrite in rewrites:
        rule_of(rewrite)
    if len(edits) > 1:
        raise HloscopeError("An Edit is the whole text of the module, so a recipe holds at most one.")
    edit = edits[0] if edits else None
    compiled = edit is not None and is_compiled(edit)
    if compiled and any(each.inside_xla for each in rewrites):
        raise HloscopeError(
            "An Edit of the compiled HLO would discard a rewrite inside XLA. Use one of the two."
        )
    if edit and not compiled and rewrites and changes.index(rewrites[0]) < changes.index(edit):
        raise HloscopeError("An Edit would discard the rewrites before it. Put it first.")
    return Plan(
        edit=None if compiled else edit,
        rewrites=tuple(each for each in rewrites if not each.inside_xla),
        options=merged_options(changes, own_options()) if has_options else {},
        inside_xla=tuple(each for each in rewrites if each.inside_xla),
        compiled_edit=edit if compiled else None,
    )
