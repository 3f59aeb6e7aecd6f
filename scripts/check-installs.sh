#!/usr/bin/env bash
# Installs elnas as users do, outside the checkout. Needs the environment that `make test` creates.
#   1. The wheel, alone on Python 3.10 by the runtime images' own install step: maps, also from
#      Python, and passes the runtime's tests without torch.
#   2. The wheel and a git URL, each over the training libraries: the main job runs.
#   3. The sources, where there is no compiler: maps on ONNX Runtime, and doctor says so.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
dev=$root/${VENV:-.venv}/bin/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

PYTHON=$dev "$root/docker/build.sh" "$root" dist
wheel=$(echo "$work"/dist/*-cp310-abi3-*.whl)
PYTHONPATH=$root "$dev" -c "
from scipy.io import savemat
from tests.toys import toy_scene
for name, values in zip(('scene', 'labels'), toy_scene()):
    savemat(f'{name}.mat', {name: values})"

libraries=$("$dev" -c "import sysconfig; print(sysconfig.get_path('purelib'))")
for source in "$wheel" "git+file://$root"; do
  rm -rf full out
  "$dev" -m venv full
  full/bin/pip install --quiet --no-deps "$source"
  echo "$libraries" > "$(echo full/lib/python*/site-packages)/libraries.pth"
  full/bin/python -c "import elnas; assert elnas.__file__.startswith('$work'), elnas.__file__"
  full/bin/elnas run scene.mat labels.mat -o out --radius 1 --effort 0.05 --ops se > /dev/null
done

old=$(echo "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.10*/bin/python3.10 | cut -d' ' -f1)
[ -x "$old" ] || old=$(command -v python3.10) || {
  micromamba create --quiet --yes --prefix "$work/python" --channel conda-forge python=3.10
  old=$work/python/bin/python
}
PYTHON=$old "$root/docker/install.sh" "$work/base" "${wheel}[jetpack6]"
base/bin/python -c "import importlib.util as u; assert not u.find_spec('torch') and not u.find_spec('onnx')"
base/bin/elnas-infer scene.mat --engine out/model.onnx --backend native
base/bin/elnas evaluate scene.map.tif labels.mat > /dev/null
base/bin/elnas doctor > /dev/null
base/bin/python -c "
import elnas
found = elnas.load('out/model.onnx').predict('scene.mat', probabilities=True)
assert elnas.score(found, 'labels.mat').oa > 0.8"
(base/bin/elnas run scene.mat labels.mat -o refused 2>&1 || true) | grep -F 'pip install ".[train]"'

base/bin/pip install --quiet "${wheel}[test]"
cp -r "$root/tests" "$root/pyproject.toml" .
base/bin/python -m pytest -q -n auto --dist loadfile -m "not trains" tests/scene tests/runtime

base/bin/pip uninstall --quiet --yes elnas
CC=no-compiler ELNAS_REQUIRE_ENGINE=0 base/bin/pip install --quiet --no-cache-dir --no-deps "git+file://$root"
base/bin/elnas doctor | grep -F "The native engine is not built"
base/bin/elnas-infer scene.mat --engine out/model.onnx -o plain.tif 2>&1 | grep -F "runs in ONNX Runtime"
