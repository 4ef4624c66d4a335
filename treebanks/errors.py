"""The error that a user can fix, and where in their files it arose."""

from typing import NamedTuple


class Origin(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


class InputError(ValueError):
    """Bad data or settings. The message names the cause and is shown without a traceback."""

    def __init__(self, message: str, origin: Origin | str | None = None) -> None:
        super().__init__(f"{origin}: {message}" if origin else message)
        self.problem = message
