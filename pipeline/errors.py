"""Failures that are expected, and reach the user as one message."""

import errno
from importlib.util import find_spec


class InputError(Exception):
    """A file, setting or model cannot be used. The message names the cause."""


class Rejected(Exception):
    """The footage is readable but cannot be labelled. The message is the reason in the index."""


class DiskFull(OSError):
    """No further job could succeed, so the whole run ends."""


def require_extra(extra: str, module: str, purpose: str) -> None:
    """Raise InputError unless `module`, which the named extra installs, is there."""
    if find_spec(module) is None:
        advice = f"in DynaCam's folder, run `make install` or `pip install '.[{extra}]'`"
        raise InputError(f"{purpose} needs the {extra} extra; {advice}")


def is_out_of_space(error: BaseException | None) -> bool:
    """Tell whether an error comes from a full disk, also where a library has wrapped it in its own."""
    if error is None:
        return False
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return full or is_out_of_space(error.__cause__ or error.__context__)
