"""The start of the `outlive` command."""

import sys


def main() -> None:
    try:
        from outlive import cli

        cli.main()
    except KeyboardInterrupt:  # most often during the imports, before any command can catch it
        sys.exit(130)


if __name__ == "__main__":
    main()
