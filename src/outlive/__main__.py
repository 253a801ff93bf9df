"""The start of the `outlive` command."""

import atexit
import gc
import sys


def main() -> None:
    # Looking for garbage among the imports, above all at exit, is a sixth of a short command.
    if sys.argv[1:2] != ["work"]:  # which runs the user's code, whose finalizers may matter
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
    try:
        from outlive import cli

        cli.main()
    except KeyboardInterrupt:  # most often during the imports, before any command can catch it
        sys.exit(130)


if __name__ == "__main__":
    main()
