"""The store that the processes of `jax.distributed` share. Unlike a collective's, a wait on it can end."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax

from hloscope._compat.private import relying_on


def post(key: str, value: str) -> None:
    with _client() as client:
        client.key_value_set(key=key, value=value, allow_overwrite=True)


def read(key: str, seconds: float) -> str | None:
    """Returns what is posted under `key`, or None if nothing is posted in that time."""
    try:
        with _client() as client:
            return str(client.blocking_key_value_get(key=key, timeout_in_ms=int(seconds * 1000)))
    except jax.errors.JaxRuntimeError as error:
        if "DEADLINE_EXCEEDED" not in str(error):
            raise
        return None


def withdraw(key: str) -> None:
    with _client() as client:
        client.key_value_delete(key=key)


@contextlib.contextmanager
def _client() -> Iterator[Any]:
    with relying_on(
        "jax._src.distributed.global_state",
        to="run a program that spans several processes",
        expected=jax.errors.JaxRuntimeError,
    ):
        from jax._src.distributed import global_state

        yield global_state.client
