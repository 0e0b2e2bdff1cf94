"""What --resume and --overwrite mean, for every command that works in a staging folder."""

import contextlib
import enum
from collections.abc import Iterator, Sequence
from pathlib import Path

from dtk.base.errors import InputError
from dtk.storage.staging import Staging


class Start(enum.Enum):
    AFRESH = enum.auto()
    FROM_CHECKPOINT = enum.auto()
    ALREADY_DONE = enum.auto()


def how_to_start(
    staging: Staging, existing: Sequence[Path], *, resume: bool, overwrite: bool
) -> Start:
    """`existing` has those of the output and its manifest that are there. Hold the lock."""
    unfinished = staging.state.exists()
    if unfinished and resume:
        return Start.FROM_CHECKPOINT
    if overwrite:
        return Start.AFRESH
    if unfinished:
        raise InputError(
            f"{staging.output} has an unfinished run; continue it with --resume, "
            "or start again with --overwrite"
        )
    if resume and len(existing) == 2:
        return Start.ALREADY_DONE
    if existing:
        raise InputError(f"{existing[0]} exists; replace it with --overwrite")
    return Start.AFRESH


def cannot_resume(output: Path, difference: str) -> InputError:
    return InputError(f"cannot resume {output}: {difference}; start again with --overwrite alone")


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged; start again with --overwrite alone")


@contextlib.contextmanager
def advice_to_resume(output: Path) -> Iterator[None]:
    """Adds it to Ctrl-C or to the machine's error, if the run has left a checkpoint."""
    try:
        yield
    except (KeyboardInterrupt, OSError) as error:
        if not (output.name and Staging(output).state.exists()):
            raise
        advice = f"{output} is unfinished; continue it with --resume"
        if isinstance(error, OSError):
            raise OSError(f"{error}; {advice}") from None
        raise KeyboardInterrupt(advice) from None
