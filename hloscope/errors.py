"""The errors that hloscope raises on purpose. The command prints these without a traceback."""

from dataclasses import dataclass


class HloscopeError(Exception):
    """Something that the user can put right. The message says how."""


class IncompatibleJax(HloscopeError):
    """The installed jax lacks something that one feature needs. The user's program is not at fault."""


@dataclass(frozen=True, slots=True)
class Problem:
    """A fault in an input, and where it is."""

    file: str
    line: int | None
    cause: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.cause}"


class InputError(HloscopeError):
    """An input that cannot be opened at all."""

    def __init__(self, file: str, line: int | None, cause: str) -> None:
        super().__init__(file, line, cause)
        self.problem = Problem(file, line, cause)

    def __str__(self) -> str:
        return str(self.problem)


class UnreadableWithThisJax(InputError, IncompatibleJax):
    """A binary file that the installed jax cannot decode. The other files of its dump still open."""

    def __str__(self) -> str:
        return self.problem.cause  # The file is not at fault, so it is not named.
