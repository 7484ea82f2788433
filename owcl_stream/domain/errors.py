"""The failures that a user can do something about."""


class OwclError(Exception):
    """A failure whose text is one line that names the cause and the cure."""


class Stale(OwclError):
    """The pipeline has gone silent, so its last verdict no longer holds."""


class Unanswered(OwclError):
    """A process did not reply in time. A lesson may yet be learnt, and is safe to send again."""


class DiskFull(OwclError):
    """Nothing was changed, and the same will work once there is room."""

    def __init__(self, folder: object) -> None:
        super().__init__(f"the disk of {folder} is full, and nothing was changed; free some space")


class Reported(OwclError):
    """A child process has failed, and has said why on standard error."""


def reason(error: BaseException) -> str:
    """A library's exception as a phrase that fits in one line."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0].rstrip(".")


def describe(error: OwclError | OSError) -> str:
    path = getattr(error, "filename", None)
    return f"{path}: {reason(error)}" if path else reason(error)
