"""What a search can aim at, and which of its settings go together."""

from typing import Literal, get_args

from hloscope.errors import HloscopeError

Objective = Literal["time", "memory", "compile"]
OBJECTIVES = get_args(Objective)


def require_sound(
    objective: object, budget: object, max_error: object, *, has_limit: bool, has_donation: bool
) -> None:
    """Raises for a setting of a search that makes no sense, or that would do nothing."""
    is_for_memory = has_limit or objective == "memory"
    if objective not in OBJECTIVES:
        raise HloscopeError(f'The objective is "time", "memory" or "compile", not {objective!r}.')
    if not isinstance(budget, int | float) or not budget >= 0:
        raise HloscopeError(f"The budget is a number of seconds, not {budget!r}.")
    if max_error is not None and (not isinstance(max_error, int | float) or not max_error >= 0):
        raise HloscopeError(f"`max_error` is a part of the largest output, such as 0.01, not {max_error!r}.")
    if max_error is not None and (is_for_memory or objective == "compile"):
        raise HloscopeError("`max_error` is for a search for speed. In any other search, use `check`.")
    if has_limit and objective == "compile":
        raise HloscopeError("A search aims at a limit on memory or at a sooner first call, and not at both.")
    if has_donation and not is_for_memory:
        raise HloscopeError("`donate` is for a search with `memory`. To donate in any case, apply a Donate.")
