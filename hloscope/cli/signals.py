"""Runs a command so that each signal for this process reaches it, and reaches it once.

Ctrl-C, `timeout` and a cluster's scheduler signal the whole process group, and the command with it. To pass
such a signal on would interrupt the script again, while it saves its checkpoint. So an idle process stands
in the same group as a witness, and a signal is passed on only if the witness did not get it.
"""

import contextlib
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_WAIT_SECONDS = 0.1


def run_passing_signals(
    command_line: Sequence[str], environment: Mapping[str, str], stdout: int | None = None
) -> tuple[int, bool]:
    """Returns the exit status as a shell gives it, and whether this process was told to end."""
    pending, received = set[int](), set[int]()
    with contextlib.ExitStack() as stack:
        for number in (getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)):
            if signal.getsignal(number) != signal.SIG_IGN:  # Under `nohup`, the script is to ignore it too.
                stack.callback(signal.signal, number, signal.signal(number, lambda got, _: pending.add(got)))
        witness = _witness(stack)
        process = stack.enter_context(subprocess.Popen(command_line, env=environment, stdout=stdout))
        while (status := _status_of(process)) is None:
            if pending:
                seen = _status_of(witness) if witness else -signal.SIGINT
                for number in list(pending):
                    pending.discard(number)
                    received.add(number)
                    if seen != -number:
                        process.send_signal(number)
                witness = witness if seen is None else _witness(stack)
    ends = {getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP")}
    return 128 - status if status < 0 else status, bool((received | pending) & ends)


def _witness(stack: contextlib.ExitStack) -> "subprocess.Popen[bytes] | None":
    """It ends when its input closes. Windows has only Ctrl-C, which the console sends to every process."""
    if sys.platform == "win32":
        return None
    witness = subprocess.Popen(
        ["/bin/sh", "-c", "exec cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    )
    stack.enter_context(witness)
    stack.callback(witness.kill)
    return witness


def _status_of(process: "subprocess.Popen[bytes]") -> int | None:
    try:
        return process.wait(_WAIT_SECONDS)
    except subprocess.TimeoutExpired:
        return None
