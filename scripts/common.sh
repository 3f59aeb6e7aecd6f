# What the checks share. Source it first: it moves to a folder that is removed at the end.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
bin=$(cd "$root" && realpath -m "${VENV:-.venv}")/bin # the environment that `make test` creates
stored=$root/tests/stored/v2                          # a small scene, its model and its map
work=$(mktemp -d)
trap 'wait; rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

# Runs a command that downloads, up to three times. Its output is shown only if it fails.
retry() {
  local log=$work/attempt-$BASHPID.log
  for _ in 1 2 3; do
    "$@" > "$log" 2>&1 && return
    tail -n 40 "$log" >&2
    sleep 5
  done
  return 1
}

# Copies the project's files, as they are now, into a new folder that a build may litter.
copy_sources() {
  mkdir "$1"
  git -C "$root" ls-files -z --cached --others --exclude-standard |
    tar -C "$root" --null --files-from - --ignore-failed-read -c | tar -C "$1" -x
}

# Makes a private Python 3.10. Usage: python_310 FOLDER [MICROMAMBA_OPTION...]
python_310() {
  retry micromamba create --yes --always-copy --root-prefix "$work/mamba" --prefix "$1" \
    --override-channels --channel conda-forge "${@:2}" python=3.10
}
