"""Failures that are expected, and reach the user as one message."""

import errno


class InputError(Exception):
    """A file, setting or model cannot be used. The message names the cause."""


class Rejected(Exception):
    """The footage is readable but cannot be labelled. The message is the reason in the index."""


class DiskFull(OSError):
    """No further job could succeed, so the whole run ends."""


def is_out_of_space(error: BaseException | None) -> bool:
    """Libraries wrap the system's error in their own."""
    if error is None:
        return False
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return full or is_out_of_space(error.__cause__ or error.__context__)
