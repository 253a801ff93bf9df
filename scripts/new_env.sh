#!/bin/sh
# new_env.sh FOLDER PIP_ARGUMENT...
# Make a virtual environment with a Python that is new enough, and install into it.
# $PYTHON names the one to use. A new environment that could not be finished is removed.
set -eu
folder=$1
shift

is_new_enough() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null; }

if ! is_new_enough "$folder/bin/python"; then
    python=
    for each in "${PYTHON:-python3}" python3.16 python3.15; do
        if is_new_enough "$each"; then python=$each; fi
        if [ -n "$python${PYTHON:-}" ]; then break; fi
    done
    if [ -z "$python" ]; then
        found=$("${PYTHON:-python3}" --version 2>/dev/null) || found="not there"
        echo "Outlive needs Python 3.15 or later, and ${PYTHON:-python3} is $found." >&2
        echo "Install one (on macOS: brew install python), or name it: make PYTHON=/path/to/python" >&2
        exit 1
    fi
    trap 'rm -rf "$folder"' EXIT
    trap 'exit 1' INT TERM
    "$python" -m venv --clear "$folder"
fi
"$folder/bin/python" -m pip install -q "$@"
trap - EXIT
