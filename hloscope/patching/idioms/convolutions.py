"""A convolution as a sum of shifted slices, by FFT, or with its channels last."""

import ast
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from hloscope.patching.code import Code, Part, call, code, with_callee
from hloscope.patching.edits import Edit
from hloscope.patching.expressions import Arguments, Expr
from hloscope.patching.files import Unwritable
from hloscope.patching.idiom import Idiom, at_marks

_SIGNAL = jax.scipy.signal
_CORRELATIONS = (jnp.correlate, _SIGNAL.correlate, _SIGNAL.correlate2d)
_FILTERS = (jnp.convolve, _SIGNAL.convolve, _SIGNAL.convolve2d, *_CORRELATIONS)
_GENERAL = (lax.conv, lax.conv_general_dilated, lax.conv_with_general_padding)


def _correlate_by_shifts(x: Any, kernel: Any, mode: str = "full") -> Any:
    """Correlates `x` with a small kernel, as a sum of shifted copies of `x`."""
    sizes = np.array(kernel.shape)
    pads = {"full": (sizes - 1, sizes - 1), "same": (sizes // 2, (sizes - 1) // 2)}
    x = x if mode == "valid" else jnp.pad(x, np.transpose(pads[mode]))
    shape = x.shape - sizes + 1
    taps = np.ndindex(kernel.shape)
    return sum(kernel[at] * lax.slice(x, at, at + shape) for at in taps)


def _convolve_by_fft(x: Any, kernel: Any, mode: str = "full") -> Any:
    """Convolves a real signal with a shorter one, as a product of their spectra."""
    n, m = len(x), len(kernel)
    length = {"full": n + m - 1, "same": n, "valid": n - m + 1}[mode]
    start = (n + m - 1 - length) // 2  # What wraps around lands before this.
    period = n + m - 1 - start
    period += -period % 2 ** max(period.bit_length() - 3, 0)  # It has small factors.
    spectrum = jnp.fft.rfft(x, period) * jnp.fft.rfft(kernel, period)
    return jnp.fft.irfft(spectrum, period)[start : start + length]


def _conv_by_fft(
    x: Any,
    kernel: Any,
    window_strides: Any,
    padding: Any,
    dimension_numbers: Any = None,
    feature_group_count: int = 1,
) -> Any:
    """Convolves along one axis with a long kernel, as a product of spectra."""
    axes = lax.conv_dimension_numbers(x.shape, kernel.shape, dimension_numbers)
    x, kernel = x.transpose(axes.lhs_spec), kernel.transpose(axes.rhs_spec)
    inputs, taps = kernel.shape[1:]
    if isinstance(padding, str):
        padding = lax.padtype_to_pads(x.shape[2:], [taps], window_strides, padding)
    x = jnp.pad(x, [(0, 0), (0, 0), *padding])
    batch, _, length = x.shape
    period = length + -length % 2 ** max(length.bit_length() - 3, 0)
    x = jnp.fft.rfft(x.reshape(batch, feature_group_count, 1, inputs, length), period)
    kernel = jnp.fft.rfft(kernel.reshape(feature_group_count, -1, inputs, taps), period)
    y = jnp.fft.irfft(lax.collapse((x * kernel.conj()).sum(3), 1, 3), period)
    y = y[..., : length - taps + 1 : window_strides[0]]
    return y.transpose(np.argsort(axes.out_spec))


def _depthwise_conv(x: Any, kernel: Any, padding: Any) -> Any:
    """Filters each channel of `x`, which has them last, as a sum of shifted slices."""
    taps = kernel.shape[:-2]
    if isinstance(padding, str):
        padding = lax.padtype_to_pads(x.shape[1:-1], taps, [1] * len(taps), padding)
    x = jnp.pad(x, [(0, 0), *padding, (0, 0)])
    spans = np.subtract(x.shape[1:-1], taps) + 1
    total = 0
    for at in np.ndindex(taps):
        total += x[(slice(None), *map(slice, at, at + spans))] * kernel[at][0]
    return total


def _conv_by_shifts(
    x: Any,
    kernel: Any,
    window_strides: Any,
    padding: Any,
    rhs_dilation: Any = None,
    dimension_numbers: Any = None,
    feature_group_count: int = 1,
) -> Any:
    """Convolves few channels in each group, as a sum of shifted slices."""
    axes = lax.conv_dimension_numbers(x.shape, kernel.shape, dimension_numbers)
    channel, *spatial = axes.lhs_spec[1:]
    kernel = kernel.transpose(axes.rhs_spec)  # Outputs, inputs, taps.
    dilation = rhs_dilation or [1] * len(spatial)
    reach = np.subtract(kernel.shape[2:], 1) * dilation + 1
    if isinstance(padding, str):
        sizes = np.take(x.shape, spatial)
        padding = lax.padtype_to_pads(sizes, reach, window_strides, padding)
    pads = dict(zip(spatial, padding, strict=True))
    x = jnp.pad(x, [pads.get(axis, (0, 0)) for axis in range(x.ndim)])
    total = 0
    for i, *tap in np.ndindex(kernel.shape[1:]):
        part = lax.slice_in_dim(x, i, None, kernel.shape[1], channel)
        for n, axis in enumerate(spatial):
            start = tap[n] * dilation[n]
            stop = start + x.shape[axis] - reach[n] + 1
            part = lax.slice_in_dim(part, start, stop, window_strides[n], axis)
        part = jnp.repeat(part, len(kernel) // feature_group_count, channel)
        weights = kernel[(..., i, *tap)]
        total += part * lax.broadcast_in_dim(weights, part.shape, [channel])  # type: ignore[assignment]
    return jnp.moveaxis(total, axes.lhs_spec, axes.out_spec)


def _conv_channels_last(x: Any, kernel: Any, *args: Any, dimension_numbers: Any = None, **kwargs: Any) -> Any:
    """Convolves with the channels last, which alone is fast in a loop on a CPU."""
    axes = lax.conv_dimension_numbers(x.shape, kernel.shape, dimension_numbers)
    x = jnp.moveaxis(x.transpose(axes.lhs_spec), 1, -1)
    kernel = jnp.moveaxis(kernel.transpose(axes.rhs_spec), (0, 1), (-1, -2))
    spatial = "DHW"[5 - x.ndim :]
    layout = f"N{spatial}C", f"{spatial}IO", f"N{spatial}C"
    y = lax.conv_general_dilated(x, kernel, *args, dimension_numbers=layout, **kwargs)  # type: ignore[misc]
    return jnp.moveaxis(y, -1, 1).transpose(np.argsort(axes.out_spec))


def _conv_by_products(
    x: Any, kernel: Any, window_strides: Any, padding: Any, dimension_numbers: Any = None
) -> Any:
    """Convolves by one matrix product, whose gradient is fast in a loop too."""
    axes = lax.conv_dimension_numbers(x.shape, kernel.shape, dimension_numbers)
    x, kernel = x.transpose(axes.lhs_spec), kernel.transpose(axes.rhs_spec)
    taps = kernel.shape[2:]
    if isinstance(padding, str):
        padding = lax.padtype_to_pads(x.shape[2:], taps, window_strides, padding)
    x = jnp.pad(jnp.moveaxis(x, 1, -1), [(0, 0), *padding, (0, 0)])
    spans = np.subtract(x.shape[1:-1], taps) + 1
    windows = (map(slice, at, at + spans, window_strides) for at in np.ndindex(taps))
    patches = jnp.concatenate([x[(slice(None), *each)] for each in windows], -1)
    y = patches @ jnp.moveaxis(kernel, 1, -1).reshape(len(kernel), -1).T
    return jnp.moveaxis(y, -1, 1).transpose(np.argsort(axes.out_spec))


def _filter(expr: Expr, *, as_correlation: bool) -> tuple[Expr, Code, dict[str, Part]]:
    """Returns the signal, the kernel and the mode of a call such as `convolve(x, kernel, mode)`."""
    given = expr.calls(*_FILTERS)
    if not given or not given.has_only(3, "precision", "method") or not expr.has_type(jnp.floating):
        raise Unwritable
    x, kernel, is_correlation = given[0], given[1], any(expr.callee is each for each in _CORRELATIONS)
    if kernel.size > x.size and not is_correlation:
        x, kernel = kernel, x
    flipped = code("{}[::-1]", kernel) if kernel.rank == 1 else call("jnp.flip", kernel)
    mode = given.get("mode") or ('"valid"' if given.value("mode") == "valid" else None)
    return x, code("{}", kernel) if is_correlation == as_correlation else flipped, {"mode": mode}


def _general(expr: Expr, helper: Any, *known: str) -> Code:
    given = expr.calls(*_GENERAL)
    assert given is not None and isinstance(expr.node, ast.Call)
    rest = {name: each for name, each in list(given.given.items())[4:] if ast.unparse(each.node) != "None"}
    if known and not set(rest) <= set(known):
        raise Unwritable
    if len(expr.node.args) in (2, 3, 4) and len(rest) == len(given.given) - 4:
        return with_callee(expr, helper)
    return call(helper, *(given[number] for number in range(4)), **rest)


def _is_plain_depthwise(given: Arguments) -> bool:
    if not given.has_only(4, "dimension_numbers", "feature_group_count") or given[1].shape[-2:] != (
        1,
        given[0].shape[-1],
    ):
        return False
    layout = given.get("dimension_numbers")
    is_last = (
        layout and layout.is_literal and layout.value in [("NHWC", "HWIO", "NHWC"), ("NWC", "WIO", "NWC")]
    )
    return bool(is_last) and given[2].is_literal and set(given[2].value) == {1}


def _shifts(expr: Expr) -> Iterator[Edit]:
    if given := expr.calls(*_GENERAL):
        if _is_plain_depthwise(given):
            yield Edit(expr, call(_depthwise_conv, given[0], given[1], given[3]))
        yield Edit(
            expr, _general(expr, _conv_by_shifts, "rhs_dilation", "dimension_numbers", "feature_group_count")
        )
    else:
        x, kernel, mode = _filter(expr, as_correlation=True)
        yield Edit(expr, call(_correlate_by_shifts, x, kernel, **mode))


def _fft(expr: Expr) -> Iterator[Edit]:
    note = "With an FFT, each output's error follows the largest output, and one NaN spreads to all."
    if expr.calls(*_GENERAL) and expr.rank == 3:
        yield Edit(expr, _general(expr, _conv_by_fft, "dimension_numbers", "feature_group_count"), note=note)
        return
    x, kernel, mode = _filter(expr, as_correlation=False)
    yield Edit(expr, call("jax.scipy.signal.fftconvolve", x, kernel, **mode), note=note)
    if x.rank == 1:
        yield Edit(expr, call(_convolve_by_fft, x, kernel, **mode), note=note)


def _channels_last(expr: Expr) -> Iterator[Edit]:
    if expr.calls(*_GENERAL):
        yield Edit(expr, _general(expr, _conv_channels_last))
        yield Edit(expr, _general(expr, _conv_by_products, "dimension_numbers"))


SHIFTS = Idiom("shifted slices", ["conv-as-shifts", "conv-as-sums"], at_marks(_shifts))
FFT = Idiom("by FFT", ["conv-as-fft"], at_marks(_fft))
CHANNELS_LAST = Idiom("channels last", ["conv-channels-last"], at_marks(_channels_last))
