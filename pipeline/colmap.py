"""Import pycolmap without its effects on the whole process.

Its logging library takes over SIGTERM, and prints a stack trace when a worker is ended. `signal.signal` could undo that
only in the main thread, so Python's C functions do it.
"""

import ctypes
import signal

_get_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))
_own_handler = _get_handler(signal.SIGTERM)

import pycolmap  # noqa: E402

_set_handler(signal.SIGTERM, _own_handler)
pycolmap.logging.logtostderr = True
# Ceres warns whenever it must damp a step, which is usual for a scene whose scale is free.
pycolmap.logging.minloglevel = pycolmap.logging.ERROR.value

__all__ = ["pycolmap"]
