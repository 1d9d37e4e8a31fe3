"""What the commands that tune share: the options of a search, and the search."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from hloscope.progress import Progress
from hloscope.rewrites.rule import SAFE, parse_exactness
from hloscope.tuning.objective import OBJECTIVES, Objective
from hloscope.units import parse_bytes

if TYPE_CHECKING:
    from hloscope.session import Session, Test
    from hloscope.trial import Trial


@dataclasses.dataclass(frozen=True, slots=True)
class Search:
    """Each field is the option of that name."""

    budget: float
    objective: Objective
    allow: str
    fit: str | None
    donate: Sequence[str]
    target: str | None
    max_error: float | None

    def __post_init__(self) -> None:
        parse_exactness(self.allow)  # Bad input is refused before the slow part.
        _ = self.limit

    @property
    def limit(self) -> int | None:
        return None if self.fit is None else parse_bytes(self.fit)

    def run(self, session: "Session", check: "Test | None", progress: Progress) -> "Trial":
        from hloscope.changes.donate import donated_in

        return (session.for_target(self.target, progress=progress) if self.target else session).tune(
            self.budget,
            self.objective,
            self.allow,
            memory=self.limit,
            donate=donated_in(self.donate),
            check=check,
            max_error=self.max_error,
            progress=progress,
        )


SEARCH_PARAMETERS = tuple(each.name for each in dataclasses.fields(Search))

_OPTIONS = (
    click.option("--budget", type=click.FloatRange(0), default=60, show_default=True, help="In seconds."),
    click.option("--objective", type=click.Choice(OBJECTIVES), default="time", show_default=True),
    click.option(
        "--allow", default=SAFE, metavar="KINDS", help=f"What a rewrite may assume. The default is: {SAFE}."
    ),
    click.option(
        "--fit", metavar="SIZE", help="Find the fastest program whose peak is within this, such as 4GB."
    ),
    click.option(
        "--donate",
        multiple=True,
        metavar="ARGUMENT",
        help="With --fit: an argument that a call may overwrite.",
    ),
    click.option(
        "--target", metavar="NAME", help="With --fit: a device that need not be here, such as tpu:v5e."
    ),
    click.option(
        "--max-error",
        type=click.FloatRange(0),
        help="The largest error to accept, as a part of the largest output, such as 0.01.",
    ),
)


def search_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options of a search, which it gets as `search`."""

    @functools.wraps(command)
    def with_search(*args: Any, **named: Any) -> None:
        search = Search(**{name: named.pop(name) for name in SEARCH_PARAMETERS})
        command(*args, search=search, **named)

    return functools.reduce(lambda inner, option: option(inner), reversed(_OPTIONS), with_search)
