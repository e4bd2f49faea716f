"""The `dynacam` command. A command's code is imported only once it runs."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from dynacam.cli.parser import parser_for


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    args = parser_for(argv).parse_args(argv)
    from dynacam.pipeline.errors import InputError

    module, _, name = getattr(args, "run", f"commands.{args.command}").partition(".")
    try:
        return int(getattr(import_module(f"dynacam.cli.{module}"), name)(args))
    except (InputError, OSError) as error:
        print(f"dynacam: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("dynacam: interrupted; finished work is kept, and the same command goes on from there", file=sys.stderr)
        return 130


def run() -> int:
    """Run the installed command, without the seconds that Python spends on collecting large libraries' objects."""
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names may be in a script that the terminal lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    status: int | None = None

    # Registered first, so it runs after every library's own handler. Only the teardown of modules is skipped.
    @atexit.register
    def exit_at_once() -> None:
        if status is not None:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    status = main()
    return status
