"""Writes a sum of products in its cheapest order, with `@`, broadcasting and indexing where those will do."""

import contextlib
import functools
import itertools
import string
from collections.abc import Iterator, Sequence
from dataclasses import replace

import jax.numpy as jnp

from hloscope.patching.algebra.reading import length_of
from hloscope.patching.algebra.terms import (
    Identity,
    Label,
    OneHot,
    Product,
    Tensor,
    extent,
    labels_of,
    product_cost,
)
from hloscope.patching.code import Code, Part, bare, call, code, index_at, indexed, labelled, listed
from hloscope.patching.expressions import Expr
from hloscope.patching.files import Unwritable

_MAX_FACTORS = 7
_AS_ZEROS = bare('mode="fill", fill_value=0, wrap_negative_indices=False')
"""With these, an index that is out of range gives zeros, as it does in `one_hot`."""
_FILLING = {"zeros": _AS_ZEROS, "wraps": bare('mode="fill", fill_value=0')}

Operand = Tensor | OneHot
Plan = tuple[float, Operand]
"""A value with the cost of making it."""


class Writer:
    def __init__(self, precision: Expr | None, *, prefers_einsum: bool) -> None:
        """XLA makes a dot of an `einsum` and a reduction of `(a * b).sum()`, and either may be the faster."""
        self._precision, self._prefers_einsum = precision, prefers_einsum
        self.cost = 0.0

    def write(self, terms: Sequence[Product], axes: Sequence[Label], like: Expr) -> Code:
        """Returns code for a value with these axes, and with the dtype of `like`."""
        tensors = [self._product(each, axes) for each in terms]
        present = {label for each in tensors for label in each.labels}
        if any(label.size > 1 and label not in present for label in axes):
            raise Unwritable
        total: Code | None = None
        for term, tensor in zip(terms, tensors, strict=True):
            part = tensor.along(axes, broadcasts=len(terms) > 1)
            sign = "-" if term.is_negated else "+"
            total = code(f"{{}} {sign} {{}}", total, part) if total else code(f"{sign.strip('+')}{{}}", part)
        self.cost += extent(axes) * (len(terms) - 1)
        if jnp.result_type(*(each.type for each in tensors)) != like.value.dtype:
            return code("{}.astype({})", total, _dtype_code(like.value))
        return code("{}", total)

    def _product(self, product: Product, axes: Sequence[Label]) -> Tensor:
        product = _without_identities(product)
        wanted, summed = _parted(axes), _parted(product.summed)
        factors = [_reshaped(each) if isinstance(each, Tensor) else each for each in product.factors]
        scalars = [each for each in factors if isinstance(each, Tensor) and not each.axes]
        operands = [
            _diagonal(each) for each in factors if not isinstance(each, Identity) and each not in scalars
        ]
        multipliers, divisors = [each.code for each in scalars], list(product.divisors)
        alone: dict[int, list[Label]] = {}
        for label in summed:
            holders = [number for number, each in enumerate(operands) if label in each.labels]
            if len(holders) == 1 and isinstance(operands[holders[0]], Tensor):
                alone.setdefault(holders[0], []).append(label)
            elif bool(holders) == label.is_averaged:
                (divisors if holders else multipliers).append(length_of(label))
        for number, labels in alone.items():
            for is_mean in (True, False):
                if chosen := [each for each in labels if each.is_averaged == is_mean]:
                    self.cost += extent(operands[number].labels)
                    operands[number] = _reduced(operands[number], chosen, "mean" if is_mean else "sum")
        if not 0 < len(operands) <= _MAX_FACTORS:
            raise Unwritable
        cost, result = self._cheapest(operands, wanted)
        if isinstance(result, OneHot):
            result = _counted([result], wanted)
        self.cost += cost + extent(result.labels) * bool(multipliers or divisors)
        whole = result.code
        for each in reversed(multipliers):
            whole = code("{} * {}", each, whole)
        for each in divisors:
            whole = code("{} / {}", whole, each)
        kind = jnp.result_type(result.type, *(each.type for each in scalars), *[1.0] * len(divisors))
        return _joined(Tensor(whole, result.axes, kind), axes)

    def _cheapest(self, operands: Sequence[Operand], wanted: list[Label]) -> Plan:
        everything = tuple(range(len(operands)))

        @functools.cache
        def best(group: tuple[int, ...]) -> Plan | None:
            if len(group) == 1:
                return 0, operands[group[0]]
            outside = [label for n in everything if n not in group for label in operands[n].labels]
            kept, plans = labels_of([*wanted, *outside]), []
            for left, right in _splits(group):
                with contextlib.suppress(Unwritable):
                    if (a := best(left)) and (b := best(right)):
                        cost, joined = self._pair(a[1], b[1], kept, wanted if group == everything else None)
                        # Of equal orders, the one that the user wrote comes first.
                        plans.append((a[0] + b[0] + cost * (1 if left + right == group else 1.01), joined))
            return min(plans, key=lambda each: each[0], default=None)

        if (plan := best(everything)) is None:
            raise Unwritable
        return plan

    def _pair(self, a: Operand, b: Operand, kept: list[Label], wanted: list[Label] | None) -> Plan:
        if isinstance(a, OneHot) and isinstance(b, OneHot):
            return 4 * extent(a.index.labels), _counted([a, b], kept)
        if isinstance(a, OneHot) or isinstance(b, OneHot):
            hot, other = (a, b) if isinstance(a, OneHot) else (b, a)
            assert isinstance(hot, OneHot) and isinstance(other, Tensor)
            result = (
                _gathered(hot, other, kept) if hot.classes in other.labels else _scattered(hot, other, kept)
            )
            cost = 2.0 * extent(result.labels if hot.classes in other.labels else other.labels)
            kind = jnp.result_type(other.type, *[hot.type] * (hot.type is not None))
            if kind != jnp.result_type(other.type):
                result = Tensor(
                    code("{}.astype({})", result.code, hot.dtype or _dtype_code(kind)), result.axes, kind
                )
            return cost, _reduced(result, [each for each in result.labels if each not in kept], "sum")
        union = labels_of([*a.axes, *b.axes])
        if all(each in kept for each in union) and len(b.labels) > len(a.labels):
            union = labels_of([*b.axes, *a.axes])
        out = [each for each in wanted or union if each in kept and each in union]
        kind, contracted = jnp.result_type(a.type, b.type), [each for each in union if each not in kept]
        if not contracted:
            factors = (each.along(out, broadcasts=True) for each in (a, b))
            return 2 * extent(out), Tensor(code("{} * {}", *factors), tuple(out), kind)
        cost = product_cost(a.axes, b.axes, out)
        if matmuls := list(self._matmuls(a, b, contracted, out)):
            penalty, result = min(
                matmuls, key=lambda each: each[0] + 2 * bool(wanted and each[1].labels != out)
            )
            return cost * (1 + penalty / 100), result
        if set(a.labels) == set(b.labels) and not self._prefers_einsum:
            both = Tensor(code("{} * {}", a.along(a.labels), b.along(a.labels)), tuple(a.labels), kind)
            return cost, _reduced(both, contracted, "sum")
        letters = _letters(union)
        left, right, result_letters = (
            "".join(map(letters.__getitem__, e)) for e in (a.labels, b.labels, out)
        )
        spec, sides = f'"{left},{right}->{result_letters}"', (each.along(each.labels) for each in (a, b))
        return cost * 1.02, Tensor(
            call("jnp.einsum", spec, *sides, precision=self._precision), tuple(out), kind
        )

    def _matmuls(
        self, a: Tensor, b: Tensor, contracted: list[Label], out: list[Label]
    ) -> Iterator[tuple[int, Tensor]]:
        """Yields each way to write the product with `@`, and how many swaps and transposes that takes."""
        sides = itertools.product(enumerate([(a, b), (b, a)]), (False, True), (False, True))
        for (is_swapped, pair), *flips in sides:
            left, right = (
                [*e.labels[:-2], *e.labels[-2:][:: -1 if f else 1]] for e, f in zip(pair, flips, strict=True)
            )
            if len(contracted) != 1 or left[-1:] != contracted or right[-2:][:1] != contracted:
                continue
            labels = [*left[:-1], *right[-2:][1:]]
            if (len(right) > 2 and right[:-2] != left[:-2]) or len(labels) != len(out):
                continue
            codes = [e.along(e.labels) for e in pair]
            marks = (".T" if len(each.labels) == 2 else ".mT" for each in pair)
            x, y = (
                code(f"{{}}{mark}", e) if f else e for e, f, mark in zip(codes, flips, marks, strict=True)
            )
            product = (
                call("jnp.matmul", x, y, precision=self._precision)
                if self._precision
                else code("{} @ {}", x, y)
            )
            yield is_swapped + sum(flips), Tensor(product, tuple(labels), jnp.result_type(a.type, b.type))


def note_on(written: Code) -> str:
    """Explains the keywords that a reviewer may wonder at."""
    if not any(_AS_ZEROS.pieces[0] in each.pieces for each in written.walk()):
        return ""
    return (
        "With these keywords an index that is out of range gives zeros, as it does in a one-hot product. "
        "If yours never are, plain indexing will do."
    )


def _letters(labels: Sequence[Label]) -> dict[Label, str]:
    owners = {each.letter: each for each in reversed(labels) if each.letter}
    free = (each for each in "ijklmnpqrs" + string.ascii_uppercase if each not in owners)
    return {each: each.letter if owners.get(each.letter) is each else next(free) for each in labels}


def _splits(group: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    for count in range(1, len(group)):
        for right in itertools.combinations(group[1:], count):
            yield tuple(each for each in group if each not in right), right


def _without_identities(product: Product) -> Product:
    """A sum over one axis of an identity matrix renames that axis to the other."""
    for number, factor in enumerate(product.factors):
        if isinstance(factor, Identity):
            rest = replace(product, factors=product.factors[:number] + product.factors[number + 1 :])
            old, new = sorted(factor.labels, key=lambda each: each not in product.summed or each.is_averaged)
            if old is not new and (old not in product.summed or old.is_averaged):
                raise Unwritable
            return _without_identities(rest if old is new else rest.renamed(old, new))
    return product


def _diagonal(operand: Operand) -> Operand:
    axes = [each for each in operand.axes if each] if isinstance(operand, Tensor) else operand.labels
    if len(axes) == len(set(axes)):
        return operand
    if not isinstance(operand, Tensor) or len(operand.axes) != 2:
        raise Unwritable
    return Tensor(code("jnp.diagonal({})", operand.code), operand.axes[:1], operand.type)


def _parted(labels: Sequence[Label]) -> list[Label]:
    if any(each.parts and each.is_averaged for each in labels):
        raise Unwritable
    return [part for each in labels for part in each.parts or [each]]


def _reshaped(tensor: Tensor) -> Tensor:
    """Splits the axis along which another factor was repeated, so that the repeats are not needed."""
    if not (split := [number for number, each in enumerate(tensor.axes) if each and each.parts]):
        return tensor
    at, parts = split[0], _parted(labels_of([tensor.axes[split[0]]]))
    if split[1:] or [each.length for each in parts].count(None) != 1:
        raise Unwritable
    sizes: list[Part] = [code("{}.shape[{}]", tensor.code, number) for number in range(len(tensor.axes))]
    sizes[at : at + 1] = [each.length or -1 for each in parts]
    axes = (*tensor.axes[:at], *parts, *tensor.axes[at + 1 :])
    return Tensor(labelled(code("{}.reshape({})", tensor.code, listed(sizes)), "grouped"), axes, tensor.type)


def _joined(tensor: Tensor, axes: Sequence[Label]) -> Tensor:
    for label in (each for each in axes if each.parts):
        parts = _parted([label])
        order = [each for each in _parted(axes) if each in tensor.labels]
        if not set(parts) <= set(order):
            raise Unwritable
        at = order.index(parts[0])
        joined = call("lax.collapse", tensor.along(order), at, at + 2)
        tensor = Tensor(joined, (*order[:at], label, *order[at + 2 :]), tensor.type)
    return tensor


def _reduced(tensor: Operand, labels: Sequence[Label], method: str) -> Tensor:
    assert isinstance(tensor, Tensor)
    if not labels:
        return tensor
    numbers = tuple(number for number, each in enumerate(tensor.axes) if each in labels)
    rest = tuple(each for each in tensor.axes if each not in labels)
    axis: Part = numbers if numbers[1:] else -1 if numbers[0] == len(rest) else numbers[0]
    return Tensor(call(code(f"{{}}.{method}", tensor.code), axis=axis if rest else None), rest, tensor.type)


def _gathered(hot: OneHot, table: Tensor, kept: list[Label]) -> Tensor:
    rows, labels = hot.index.labels, table.labels
    if hot.classes in kept:
        raise Unwritable
    if set(rows) & set(labels):
        if not set(rows) <= set(labels):
            raise Unwritable
        axes, at = tuple(None if each is hot.classes else each for each in labels), labels.index(hot.classes)
        modes = [] if hot.bounds == "fills" else [_FILLING.get(hot.bounds) or bare('mode="clip"')]
        arguments: list[Part] = [table.along(labels), hot.index.along(axes), -1 if axes[-1] is None else at]
        return Tensor(labelled(call("jnp.take_along_axis", *arguments, *modes), "picked"), axes, table.type)
    labels = labels[::-1] if labels[1:] == [hot.classes] else labels
    array, index, at = table.along(labels), hot.index.along(rows), labels.index(hot.classes)
    spellings = {
        **{
            bounds: code("{}.at[{}].get({})", array, index_at(at, len(labels), index), modes)
            for bounds, modes in _FILLING.items()
        },
        "clamps": indexed(array, at, len(labels), index),
        "fills": call("jnp.take", array, index, axis=at),
    }
    return Tensor(
        labelled(spellings[hot.bounds], "picked"), (*labels[:at], *rows, *labels[at + 1 :]), table.type
    )


def _scattered(hot: OneHot, values: Tensor, kept: list[Label]) -> Tensor:
    rows = hot.index.labels
    if not rows or hot.classes not in kept or not set(rows) <= set(values.labels) - set(kept):
        raise Unwritable
    rest = [each for each in values.labels if each not in rows]
    data, index = values.along([*rows, *rest]), _in_range_or_dropped(hot)
    if rows[1:]:
        data, index = call("lax.collapse", data, 0, len(rows)), code("{}.ravel()", index)
    sums = labelled(call("jax.ops.segment_sum", data, index, hot.count), "sums")
    return Tensor(sums, (hot.classes, *rest), values.type)


def _counted(hots: Sequence[OneHot], kept: list[Label]) -> Tensor:
    """Returns how often each class occurs, or each pair of classes."""
    rows, classes = hots[0].index.labels, [each.classes for each in hots]
    if (
        any(each.index.labels != rows for each in hots)
        or set(rows) & set(kept)
        or not set(classes) <= set(kept)
    ):
        raise Unwritable
    indices, kind = listed(map(_in_range_or_dropped, hots)), jnp.result_type(*(each.type for each in hots))
    kind = jnp.result_type(int) if kind == jnp.bool_ else kind
    shape = code("({})", listed(each.count for each in hots)) if hots[1:] else hots[0].count
    zeros = call("jnp.zeros", shape, hots[0].dtype or _dtype_code(kind))
    counts = code("{}.at[{}].add(1, wrap_negative_indices=False)", zeros, indices)
    return Tensor(labelled(counts, "counts"), tuple(classes), kind)


def _in_range_or_dropped(hot: OneHot) -> Code:
    if hot.count is None:
        raise Unwritable
    index = hot.index.along(hot.index.labels)
    if hot.bounds == "wraps":
        return code("jnp.where({} < 0, {} + {}, {})", index, index, hot.count, index)
    return index if hot.bounds == "zeros" else code("jnp.arange({})[{}]", hot.count, index)


def _dtype_code(value: object) -> Code:
    return code(f"jnp.{jnp.result_type(value).name}")
