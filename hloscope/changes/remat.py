"""Changes that trade time for memory. They are made to the jaxpr, so they need the Python function."""

import dataclasses
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from hloscope import units
from hloscope.changes.change import Change, Function, malformed
from hloscope.errors import HloscopeError
from hloscope.rewrites.rule import REASSOCIATES

if TYPE_CHECKING:  # The rest is imported on first use, so that findings need no jax.
    from hloscope.changes.plan import Plan
    from hloscope.remat.graph import Graph

_MINOR = 20
"""A scan or a loop's body is left alone if it saves this many times less than the peak."""


class Remat(Change):
    """A change to the graph of the forward and backward ops. Its fields are its settings."""

    __slots__ = ()

    must_match: ClassVar[bool] = True
    """Whether it does nothing where it leaves the graph as it is."""

    @abstractmethod
    def change_graph(self, graph: "Graph") -> "Graph":
        """Returns the same graph if it finds nothing to change."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._settings().items())})"

    def to_json(self) -> dict[str, Any]:
        return {self.KEY: self._settings()}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        try:
            return cls(**entry[cls.KEY])
        except TypeError:
            names = ", ".join(f'"{each.name}": ...' for each in dataclasses.fields(cls))  # type: ignore[arg-type]
            raise malformed(entry, f'{{"{cls.KEY}": {{{names}}}}}') from None

    def change_function(self, function: Function) -> Function:
        from hloscope.lowering.fitted import Fitted

        return Fitted.add(function, self)

    def _settings(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {
            each.name: getattr(self, each.name) for each in fields if getattr(self, each.name) != each.default
        }

    def _require_counts(self, *names: str) -> None:
        for name in names:
            if (count := getattr(self, name)) is not None and (type(count) is not int or count < 1):
                raise HloscopeError(f"The `{name}` of {type(self).__name__} is a count, not {count!r}.")


@dataclass(frozen=True, repr=False)
class Chunk(Remat):
    """Never stores a value that is larger than `above`, and computes it about `size` at a time.

    Each region of such values becomes a loop along an axis that it carries through, such as the batch, the
    heads or the rows. The backward pass computes its chunks again. Axes whose lengths are in `whole`, such as
    those that are sharded, are not cut.

    >>> session.apply(Chunk(above="8MB", size="2MB"))
    """

    KEY = "chunk"

    above: int | str
    size: int | str | None = None
    whole: Sequence[int] = ()

    def __post_init__(self) -> None:
        units.parse_bytes(self.above), units.parse_bytes(self.above if self.size is None else self.size)
        if not isinstance(self.whole, list | tuple) or not all(type(each) is int for each in self.whole):
            raise HloscopeError(f"The `whole` of Chunk is a list of the lengths of axes, not {self.whole!r}.")
        object.__setattr__(self, "whole", tuple(self.whole))

    def add_to(self, plan: "Plan") -> "Plan":
        return dataclasses.replace(Change.add_to(self, plan), exactness=plan.exactness | REASSOCIATES)

    def change_graph(self, graph: "Graph") -> "Graph":
        from hloscope.remat.chunking import chunked

        return chunked(
            graph, units.parse_bytes(self.above), units.parse_bytes(self.size or self.above), self.whole
        )


@dataclass(frozen=True, repr=False)
class Recompute(Remat):
    """Cuts the forward pass into `segments`, and computes what each one saves again in the backward pass.

    That is a `jax.checkpoint` around each of them but the last, or around the `first` few. Without `products`
    the results of matrix products and convolutions stay saved, and only cheap ops run twice.

    >>> session.apply(Recompute(segments=8))
    """

    KEY = "recompute"

    segments: int
    first: int | None = None
    products: bool = True

    def __post_init__(self) -> None:
        self._require_counts("segments", "first")
        if self.segments is None or type(self.products) is not bool:
            raise HloscopeError(
                f"Recompute takes a count of segments, and True or False for `products`: {self!r}"
            )

    def change_graph(self, graph: "Graph") -> "Graph":
        from hloscope.remat.model import estimate
        from hloscope.remat.recomputing import recomputed

        return recomputed(graph, self.segments, self.first, self.products, estimate(graph).peak // _MINOR)


@dataclass(frozen=True, repr=False)
class CheckpointScan(Remat):
    """Saves a differentiated scan's carry `every` so many steps, and computes the steps between again.

    By default that is the number which needs least memory. A second one adds a level to `every=1`.

    >>> session.apply(CheckpointScan(every=32))
    """

    KEY = "checkpoint_scan"

    every: int | None = None

    def __post_init__(self) -> None:
        self._require_counts("every")

    def change_graph(self, graph: "Graph") -> "Graph":
        from hloscope.remat.model import estimate
        from hloscope.remat.scans import checkpointed

        return checkpointed(graph, self.every, estimate(graph).peak // _MINOR)


@dataclass(frozen=True, repr=False)
class Schedule(Remat):
    """Runs the work on values larger than `above` one piece after another, where XLA would overlap it.

    Like the other changes here, it also makes each `jax.checkpoint` hold where XLA would undo it. Without
    `above`, that is all it does.

    >>> session.apply(Schedule(above="8MB"))
    """

    KEY = "schedule"
    must_match = False

    above: int | str | None = None

    def __post_init__(self) -> None:
        if self.above is not None:
            units.parse_bytes(self.above)

    def change_graph(self, graph: "Graph") -> "Graph":
        from hloscope.remat.recomputing import in_order

        return graph if self.above is None else in_order(graph, units.parse_bytes(self.above))
