#!/bin/sh
# Installs elnas into a new virtual environment. Usage: install.sh FOLDER REQUIREMENT [VENV_OPTION]
set -eu
"${PYTHON:-python3}" -m venv ${3:+"$3"} "$1"
"$1/bin/python" -m pip install --quiet --no-cache-dir --upgrade pip
"$1/bin/python" -m pip install --quiet --no-cache-dir "$2"
"$1/bin/elnas" --help > /dev/null
