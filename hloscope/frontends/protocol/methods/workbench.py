"""Changes, tried on the session. `base` is a trial whose changes come first."""

import re
from dataclasses import dataclass

from hloscope.analysis.sources import sources_of
from hloscope.changes.change import Change
from hloscope.changes.edit import Edit
from hloscope.changes.options import Options
from hloscope.changes.rewrite import Rewrite
from hloscope.changes.settings import parse_settings
from hloscope.changes.sites import Site
from hloscope.errors import HloscopeError
from hloscope.frontends.namespace import expression_for
from hloscope.frontends.protocol.registry import method
from hloscope.frontends.protocol.workspace import Workspace, item
from hloscope.ir.source import Source
from hloscope.progress import Progress
from hloscope.rewrites.catalogue import rule_named
from hloscope.rewrites.rule import describe_exactness
from hloscope.trial import Trial, outcome_of
from hloscope.tuning.objective import Objective
from hloscope.units import byte_size
from hloscope.views.trials import TrialView, as_python, trial_view, trial_views

_MAX_OFFERS = 40
_MAX_EDITED = 20_000_000


@dataclass(frozen=True, slots=True)
class Offer:
    """A rewrite at one site."""

    name: str
    at: str | None
    inside_xla: bool
    description: str
    exactness: str
    source: Source | None


@method
def trials(workspace: Workspace) -> list[TrialView]:
    return trial_views([outcome_of(trial) for trial in workspace.session.trials])


@method
def offers(workspace: Workspace, index: int, name: str | None) -> list[Offer]:
    """With no instruction, those that are worth trying anywhere. Once compiled, it stands for its line."""
    if name is None:
        sites = workspace.session.sites()
    else:
        instruction = workspace.instruction(index, name)
        line = str(sources_of(workspace.session.timeline).of(instruction, index).source)
        here = [site for site in workspace.sites() if index == 0 and name in (site.instruction, *site.calls)]
        sites = here or [site for site in workspace.sites() if site.source and str(site.source) == line]
        sites.sort(key=lambda site: not rule_named(site.fix.name).is_finding)
    return [_offer(site) for site in sites[:_MAX_OFFERS]]


@method
def editable(workspace: Workspace, index: int) -> str:
    workspace.module(index)
    if (size := workspace.session.timeline[index].file.size) > _MAX_EDITED:
        raise HloscopeError(f"At {byte_size(size)} this text is too long to edit here. Use hloscope.Edit.")
    return workspace.session.timeline[index].text


@method
def try_fix(workspace: Workspace, finding: int, progress: Progress) -> TrialView:
    fix = item(workspace.findings, finding, "finding").fix
    if fix is None:
        raise HloscopeError("This finding has no fix to try.")
    return _apply(workspace, None, fix, progress)


@method
def try_rewrite(workspace: Workspace, base: int | None, offer: Offer, progress: Progress) -> TrialView:
    return _apply(workspace, base, Rewrite(offer.name, offer.at, inside_xla=offer.inside_xla), progress)


@method
def try_options(workspace: Workspace, base: int | None, text: str, progress: Progress) -> TrialView:
    """`name=value` between spaces or lines, as in XLA_FLAGS."""
    words = re.sub(r"\s*([=,])\s*", r"\1", text).split()
    options = parse_settings(word if "=" in word else f"{word}=true" for word in words)
    if not options:
        raise HloscopeError("Write options as name=value, such as xla_disable_hlo_passes=fusion.")
    return _apply(workspace, base, Options(**options), progress)


@method
def try_edit(workspace: Workspace, text: str, allow: tuple[str, ...], progress: Progress) -> TrialView:
    return _view(workspace, workspace.runnable.apply(Edit(text), allow=allow, progress=progress))


@method
def stablehlo(workspace: Workspace, trial: int) -> str:
    return item(workspace.session.trials, trial, "trial").stablehlo


@method
def make_patch(workspace: Workspace, index: int, progress: Progress) -> TrialView:
    trial = item(workspace.runnable.trials, index, "trial")
    trial.make_patch(progress=progress)
    return _view(workspace, trial)


@method
def trial_code(workspace: Workspace, index: int) -> str:
    """Returns a cell for the user's notebook, which makes the trial again and gets to its function."""
    trial = item(workspace.runnable.trials, index, "trial")
    code = f"import hloscope\n\n{as_python(trial.recipe.changes, expression_for(workspace.session))}"
    try:
        _ = trial.function
    except HloscopeError:
        return f"{code}trial\n"
    return f"{code}changed = trial.function  # Call it as you would the original.\ntrial\n"


@method
def tune(
    workspace: Workspace,
    budget: float,
    objective: Objective,
    allow: tuple[str, ...],
    progress: Progress,
) -> TrialView:
    return _view(workspace, workspace.runnable.tune(budget, objective, allow, progress=progress))


def _apply(workspace: Workspace, base: int | None, change: Change, progress: Progress) -> TrialView:
    earlier = () if base is None else item(workspace.session.trials, base, "trial").recipe.changes
    return _view(workspace, workspace.runnable.apply(*earlier, change, progress=progress))


def _view(workspace: Workspace, trial: Trial) -> TrialView:
    return trial_view(outcome_of(trial), workspace.session.trials.index(trial))


def _offer(site: Site) -> Offer:
    fix, exactness = site.fix, describe_exactness(site.exactness)
    return Offer(fix.name, fix.at, fix.inside_xla, site.description, exactness, site.source)
