"""Error types: temporary errors, permanent errors and invalid input."""

from collections.abc import Iterable
from dataclasses import dataclass

from crossboot.reasons import Reason


class CrossbootError(Exception):
    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason, self.message = reason, message


class TemporaryError(CrossbootError):
    """A retry may succeed."""


class PermanentError(CrossbootError):
    """A retry cannot succeed until the configuration or the external system changes."""


class PrerequisiteError(PermanentError):
    """A retry may succeed after another step has been applied, such as one that adds an API."""


class AggregatedApiError(TemporaryError):
    """The API server is available, but the backend of an APIService is not."""


@dataclass(frozen=True, order=True)
class SourceLocation:
    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True, order=True)
class Diagnostic:
    location: SourceLocation
    field: str
    message: str

    def __str__(self) -> str:
        return ": ".join(part for part in (str(self.location), self.field, self.message) if part)


class InvalidInputError(Exception):
    """Documents or options are invalid. No change has been made."""

    def __init__(self, diagnostics: Iterable[Diagnostic] | str) -> None:
        if isinstance(diagnostics, str):
            diagnostics = [Diagnostic(SourceLocation(""), "", diagnostics)]
        self.diagnostics = sorted(set(diagnostics))
        super().__init__("\n".join(map(str, self.diagnostics)))

    def to_permanent_error(self) -> PermanentError:
        """Return an error that blocks only the cluster for which the input is invalid."""
        return PermanentError(Reason.BAD_DOCUMENTS, "; ".join(map(str, self.diagnostics[:5])))
