"""A sum of products over labelled axes, as in `einsum`."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from hloscope.patching.code import Code, call, code, listed


@dataclass(eq=False, slots=True)
class Label:
    size: int
    length: Code | None = None
    """An expression for its size."""
    letter: str = ""
    """What the user's `einsum` calls it."""
    is_averaged: bool = False
    parts: "tuple[Label, Label] | None" = None
    """For an axis that a `repeat` or a `tile` has made of two, the outer and the inner."""


Axes = tuple[Label | None, ...]
"""None is an axis of length 1 that is there to be broadcast."""

Bounds = Literal["zeros", "clamps", "fills", "wraps"]
"""What an index that is out of range gives: as in `one_hot`, `x[i]`, `jnp.take` or `zeros.at[i].set(1)`."""


@dataclass(frozen=True, slots=True)
class Tensor:
    code: Code
    axes: Axes
    type: Any
    """A value that has its dtype."""
    is_counter: bool = False
    """Whether it is `arange(n)`."""

    @property
    def labels(self) -> list[Label]:
        return labels_of(self.axes)

    def along(self, axes: Sequence[Label | None], *, broadcasts: bool = False) -> Code:
        """Returns it with these axes, of length 1 where it has none. For broadcasting, the first may lack."""
        wanted = [each if each in self.labels else None for each in axes]
        shortest = wanted[next((n for n, each in enumerate(wanted) if each), len(wanted)) :]
        if list(self.axes) == wanted:
            return self.code
        result, wanted = self.code, shortest if broadcasts else wanted
        if None in self.axes and list(self.axes) != wanted:
            result = _picked(result, [":" if each else "0" for each in self.axes])
        elif None in self.axes:
            return result
        if (order := [self.labels.index(each) for each in labels_of(wanted)]) != sorted(order):
            result = code("{}.T", result) if len(order) == 2 else call(code("{}.transpose", result), *order)
        return _picked(result, [":" if each else "None" for each in wanted]) if None in wanted else result


@dataclass(frozen=True, slots=True)
class OneHot:
    """One where the position along `classes` is the index, and elsewhere zero."""

    index: Tensor
    classes: Label
    count: Code | None
    bounds: Bounds
    type: Any = None
    dtype: Code | None = None
    """Its dtype as the user wrote it."""

    @property
    def labels(self) -> list[Label]:
        return [*self.index.labels, self.classes]


@dataclass(frozen=True, slots=True)
class Identity:
    labels: list[Label]
    type: Any


Factor = Tensor | OneHot | Identity


@dataclass(frozen=True, slots=True)
class Product:
    factors: tuple[Factor, ...]
    summed: tuple[Label, ...] = ()
    is_negated: bool = False
    divisors: tuple[Code, ...] = ()

    def __mul__(self, other: "Product") -> "Product":
        factors, summed = self.factors + other.factors, self.summed + other.summed
        return Product(factors, summed, self.is_negated != other.is_negated, self.divisors + other.divisors)

    def renamed(self, old: Label, new: Label) -> "Product":
        def one(label: Any) -> Any:
            return new if label is old else label

        def factor(each: Any) -> Any:
            if isinstance(each, Tensor):
                return replace(each, axes=tuple(map(one, each.axes)))
            if isinstance(each, OneHot):
                return replace(each, index=factor(each.index), classes=one(each.classes))
            return replace(each, labels=list(map(one, each.labels)))

        summed = tuple(each for each in self.summed if each is not old)
        return replace(self, factors=tuple(map(factor, self.factors)), summed=summed)


def labels_of(axes: Iterable[Label | None]) -> list[Label]:
    return list(dict.fromkeys(each for each in axes if each))


def extent(axes: Iterable[Label | None]) -> int:
    return math.prod(each.size for each in labels_of(axes))


def product_cost(left: Sequence[Label | None], right: Sequence[Label | None], result: Iterable[Any]) -> float:
    """Returns a rough time, in elements moved. A matrix kernel does many multiplications in that time."""
    return extent([*left, *right]) / 16 + extent(left) + extent(right) + extent(result)


def _picked(array: Code, items: list[str]) -> Code:
    if items[:2] == [":", ":"] and items.count(":") == len(items) - 1 and items[-1] != ":":
        items = ["...", items[-1]]
    while items[-1] == ":" and items != ["None", ":"]:
        items = items[:-1]
    return code("{}[{}]", array, listed(items))
