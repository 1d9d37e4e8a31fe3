"""The file that `hloscope check` holds a program to. It is JSON that a reviewer can read in a diff."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from hloscope.atomic import expanded, write_atomically
from hloscope.errors import InputError
from hloscope.records.documents import decode, encode

Measure = Literal["peak_bytes", "flops", "collective_bytes", "warnings"]

_MARK, _VERSION = "hloscope_baseline", 1


@dataclass(frozen=True, slots=True)
class Amount:
    total: int
    lines: Mapping[str, int] = field(default_factory=dict)
    """The larger parts, each under `file:line: code`, so that a line is still found after it has moved."""
    is_complete: bool = True
    """False where some of it cannot be known, as the trips of a loop may not be."""

    def __post_init__(self) -> None:
        if self.total < 0:
            raise ValueError("a total is negative")


@dataclass(frozen=True, slots=True)
class Baseline:
    module: str
    jax: str | None
    """The version that compiled it. It is unknown for a dump."""
    target: str
    """What `--target` named, or else the platform."""
    peak_bytes: Amount
    flops: Amount
    collective_bytes: Amount
    warnings: Amount


def write_baseline(path: str, baseline: Baseline) -> None:
    document = {_MARK: _VERSION, **encode(baseline)}
    for amount in (each for each in document.values() if isinstance(each, dict)):
        for key in (key for key, default in (("lines", {}), ("is_complete", True)) if amount[key] == default):
            del amount[key]
    write_atomically(path, f"{json.dumps(document, indent=2, ensure_ascii=False)}\n".encode())


def read_baseline(path: str) -> Baseline:
    try:
        match document := json.loads(expanded(path).read_bytes()):
            case {"hloscope_baseline": int(version)} if version > _VERSION:
                cause = f"this baseline has version {version}, and this hloscope reads up to {_VERSION}"
                raise InputError(path, None, f"{cause}; upgrade it")
            case {"hloscope_baseline": int()}:
                return decode(document, Baseline)
        raise ValueError(f'it has no whole number under "{_MARK}"')
    except FileNotFoundError:
        raise InputError(path, None, "there is no such baseline; --update writes one") from None
    except OSError as error:
        raise InputError(path, None, f"cannot read it: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(path, getattr(error, "lineno", None), f"this is no baseline: {error}") from None
