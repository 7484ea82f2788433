"""The errors that a user can do something about."""

from typing import Literal

# Stable, for programs; `docs/protocol.md` lists them.
Code = Literal[
    "invalid",  # the input is wrong
    "over_limit",
    "not_found",
    "already_answered",
    "conflict",  # with what the state holds, or with how it is set up
    "in_use",
    "unauthorized",
    "damaged",
    "newer_format",
    "missing_dependency",
    "unavailable",  # a process, a source, a device or a server
    "timeout",
    "stale",
    "disk_full",
    "failed",  # anything else, such as an error of the operating system
]


class OwclError(Exception):
    """Its text is one line: the `cause`, and then the `hint`, which says what to do next."""

    code: Code = "invalid"

    def __init__(self, cause: str, hint: str | None = None, code: Code | None = None) -> None:
        super().__init__(f"{cause}; {hint}" if hint else cause)
        self.cause, self.hint, self.code = cause, hint, code or self.code


class Stale(OwclError):
    """The pipeline has stopped giving predictions, so its last one is out of date."""

    code = "stale"


class Unanswered(OwclError):
    """A process did not reply in time. A lesson may still be stored, and is safe to resend."""

    code = "timeout"


class DiskFull(OwclError):
    """Nothing was changed, and the same request will work once there is room."""

    code = "disk_full"

    def __init__(self, folder: object) -> None:
        super().__init__(
            f"the disk of {folder} is full, and nothing was changed", "free some space"
        )


class Reported(OwclError):
    """An error whose cause has been logged already, as by a child process."""

    code = "failed"


def check_format(file: object, found: int, newest: int) -> None:
    if found > newest:
        raise OwclError(f"{file} has the newer format {found}", "upgrade owcl", "newer_format")


def reason(error: BaseException) -> str:
    """A library's exception as a phrase that fits in one line."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0].rstrip(".")


def as_owcl_error(error: OwclError | OSError) -> OwclError:
    """The error itself, or one that names the file of an operating system's error."""
    if isinstance(error, OwclError):
        return error
    cause = f"{error.filename}: {reason(error)}" if error.filename else reason(error)
    return OwclError(cause, code="failed")


def describe(error: OwclError | OSError) -> str:
    return reason(as_owcl_error(error))
