"""What a Python loop goes through, as the rows that a scan takes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from hloscope.rolling.rows import evaluated


class CannotRoll(Exception):
    """Its message ends a sentence that begins with "It rolls nothing, since"."""


class _Unusable:
    """Stands for what differs from trip to trip but is no array, such as a name. Any use of it raises."""

    def _refuse(self, *_: object) -> NoReturn:
        raise CannotRoll("its items are not arrays or numbers of one type")

    __bool__ = __eq__ = __ne__ = __hash__ = __str__ = __format__ = _refuse


UNUSABLE = _Unusable()


@dataclass(frozen=True, slots=True)
class Call:
    """A call of `zip`, `enumerate` or `reversed` that is put off, so that its arrays need not be sliced."""

    function: Callable[..., Iterator[Any]]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.function(*self.args, **self.kwargs))


@dataclass(frozen=True, slots=True)
class Items:
    length: int
    columns: list[Any]
    """For each leaf of an item that differs between items, an array with a row for each."""
    kinds: list[jax.ShapeDtypeStruct]
    """The type of each of those leaves."""
    build: Callable[[Iterator[Any]], Any]
    """Makes an item of its leaves."""

    def first(self) -> Any:
        rows = zip(self.columns, self.kinds, strict=True)
        return self.build(c[0].item() if isinstance(c, np.ndarray) and k.weak_type else c[0] for c, k in rows)

    def part(self, rows: slice) -> "Items":
        columns = [each[rows] for each in self.columns]
        return Items(len(range(self.length)[rows]), columns, self.kinds, self.build)


def items_of(iterable: Any) -> Items:
    if isinstance(iterable, jax.Array | np.ndarray):
        kind = jax.typeof(iterable)
        return Items(len(iterable), [iterable], [jax.ShapeDtypeStruct(kind.shape[1:], kind.dtype)], next)
    if not isinstance(iterable, Call):
        return _stacked(list(iterable))
    if iterable.function is reversed:
        return items_of(iterable.args[0]).part(slice(None, None, -1))
    if iterable.function is enumerate:
        inner, start = items_of(iterable.args[0]), (*iterable.args[1:], *iterable.kwargs.values(), 0)[0]
        return _zipped([_stacked(range(start, start + inner.length)), inner])
    if not all(isinstance(each, Call) or hasattr(each, "__len__") for each in iterable.args):
        return _stacked(list(iterable))  # One of them may never end.
    parts = list(map(items_of, iterable.args))
    if iterable.kwargs.get("strict") and len({each.length for each in parts}) > 1:
        raise CannotRoll("it zips sequences of different lengths")
    return _zipped(parts)


def items_made_by(make: Callable[[], Sequence[Any]]) -> Items:
    """Returns the items that a function makes. Where it slices an array into them, that array is the rows."""
    made = list[Items]()

    def traced() -> list[Any]:
        made.append(_stacked(make()))
        return [each for each in made[0].columns if isinstance(each, jax.Array)]

    arrays = iter(evaluated(jax.make_jaxpr(traced)(), []))
    columns = [next(arrays) if isinstance(each, jax.Array) else each for each in made[0].columns]
    return Items(made[0].length, columns, made[0].kinds, made[0].build)


def _zipped(parts: Sequence[Items]) -> Items:
    length = min(each.length for each in parts)
    parts = [each if each.length == length else each.part(slice(length)) for each in parts]
    columns, kinds = [c for each in parts for c in each.columns], [k for each in parts for k in each.kinds]
    return Items(length, columns, kinds, lambda leaves: tuple(each.build(leaves) for each in parts))


def _stacked(items: Sequence[Any]) -> Items:
    if not items:
        return Items(0, [], [], next)
    leaves, structures = zip(*map(flattened, items), strict=True)
    if any(each != structures[0] for each in structures):
        raise CannotRoll("its items differ in structure")
    shared, columns, kinds = list(leaves[0]), dict[int, Any](), []
    for number, same in enumerate(zip(*leaves, strict=True)):
        if all(is_same(each, same[0]) for each in same):
            continue
        shared[number], (kind, *others) = UNUSABLE, set(map(kind_of, same))
        if kind is not None and not others:
            columns[number] = (jnp if any(isinstance(each, jax.Array) for each in same) else np).stack(same)
            kinds.append(kind)

    def build(given: Iterator[Any]) -> Any:
        return unflattened(structures[0], [next(given) if n in columns else e for n, e in enumerate(shared)])

    return Items(len(items), list(columns.values()), kinds, build)


def kind_of(leaf: Any) -> jax.ShapeDtypeStruct | None:
    """Returns the type that JAX gives a leaf, or None if it is neither an array nor a number."""
    is_array = isinstance(leaf, jax.Array | np.ndarray | np.generic | int | float | complex)
    return struct_of(jax.typeof(leaf)) if is_array else None


def struct_of(aval: Any) -> jax.ShapeDtypeStruct:
    sharding = aval.sharding if any(aval.sharding.spec) else None
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type, sharding=sharding)


def is_same(one: Any, other: Any) -> bool:
    return one is other or (isinstance(one, int | float | str) and type(one) is type(other) and one == other)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, slots=True)
class _Dict:
    values: list[Any]
    keys: tuple[Any, ...] = field(metadata={"static": True})


def flattened(tree: Any) -> tuple[list[Any], Any]:
    """Flattens a pytree as JAX does, but keeps the order of each dict, which the user's code may rely on."""

    def ordered(node: Any) -> Any:
        if type(node) is dict:
            return _Dict(list(map(ordered, node.values())), tuple(node))
        return jax.tree.map(
            lambda e: ordered(e) if type(e) is dict else e, node, is_leaf=lambda e: type(e) is dict
        )

    return jax.tree.flatten(ordered(tree))


def unflattened(structure: Any, leaves: Sequence[Any]) -> Any:
    def plain(node: Any) -> Any:
        if isinstance(node, _Dict):
            return dict(zip(node.keys, map(plain, node.values), strict=True))
        return jax.tree.map(
            lambda e: plain(e) if isinstance(e, _Dict) else e, node, is_leaf=lambda e: isinstance(e, _Dict)
        )

    return plain(jax.tree.unflatten(structure, leaves))
