#!/bin/sh
# Builds the wheel with its native engine, in an image's first stage. Usage: build.sh SOURCE FOLDER
set -eu
tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
"${PYTHON:-python3}" -m venv "$tools"
"$tools/bin/python" -m pip install --quiet --no-cache-dir --upgrade pip
ELNAS_REQUIRE_ENGINE=1 "$tools/bin/python" -m pip wheel --quiet --no-deps --wheel-dir "$2" "$1"
