#!/usr/bin/env bash
# Installs elnas as users do, outside the checkout. Needs Debian, micromamba, and the environment
# that `make test` creates.
#   1. The wheel and a git URL, each over the training libraries: the main job runs.
#   2. The lines for an Orin in docs/deploying.md, on JetPack 6's Python, pip and setuptools, with
#      the tests' stand-in for TensorRT. That install's NVRTC 12.6 compiles the default model for an
#      Orin, and its CUDA bindings drive the stand-in for the driver.
#   3. The wheel, alone on that Python 3.10: maps, also from Python, and passes the runtime's tests
#      without torch.
#   4. The sources, where there is no compiler: maps on ONNX Runtime, and doctor says so.
. "$(dirname "$0")/common.sh"
dev=$bin/python

try_over_training_libraries() {
  "$dev" -m venv "$1"
  retry "$1/bin/pip" install --no-deps "$2"
  "$dev" -c "import sysconfig; print(sysconfig.get_path('purelib'))" \
    > "$(echo "$1"/lib/python*/site-packages)/libraries.pth"
  "$1/bin/python" -c "import elnas; assert elnas.__file__.startswith('$work'), elnas.__file__"
  "$1/bin/elnas" run scene.mat labels.mat -o "$1/out" --radius 1 --effort 0.05 --ops se > /dev/null
}

# Ubuntu 22.04's pip and setuptools, both in the system and in each new virtual environment.
make_jetpack_python() {
  python_310 "$work/system"
  local ensurepip=system/lib/python3.10/ensurepip
  local old=(pip==22.0.2 setuptools==59.6.0)
  retry system/bin/python -m pip download --dest $ensurepip/_bundled "${old[@]}"
  retry system/bin/python -m pip install "${old[@]}"
  sed -i -e 's/^_PIP_VERSION = .*/_PIP_VERSION = "22.0.2"/' \
    -e 's/^_SETUPTOOLS_VERSION = .*/_SETUPTOOLS_VERSION = "59.6.0"/' $ensurepip/__init__.py
  system/bin/python -m venv --system-site-packages unmended
  unmended/bin/pip --version | grep -F "pip 22.0.2"
  copy_sources clone
  (unmended/bin/pip install --no-deps ./clone 2>&1 || true) | grep -F "setuptools 59.6.0, which cannot"
}

# The page's lines as they are. `sudo apt-get install` only asks whether the packages exist.
follow_the_page() (
  sudo() { "$@" --simulate; }
  export XDG_CONFIG_HOME=${XDG_CONFIG_HOME:-$HOME/.config}
  export HOME=$work/home PATH=$work/system/bin:$PATH PYTHONPATH=$work
  cd clone
  export -f sudo
  rm -rf "$HOME" model.fp16.trt* map.*
  bash -ex "$work/orin.sh"
)

make_jetpack_python &
jetpack_python=$!
copy_sources sources
cp -r sources/tests sources/pyproject.toml .
PYTHON=$dev retry sources/docker/build.sh ./sources dist
wheel=$(echo "$work"/dist/*-cp310-abi3-*.whl)
"$dev" -c "
from scipy.io import savemat
from tests.helpers import write_envi
from tests.toys import toy_scene
for name, values in zip(('scene', 'labels'), toy_scene()):
    savemat(f'{name}.mat', {name: values})
write_envi('scene.raw', toy_scene()[0])"
(cd sources && "$dev" -c "
from tests.pages import blocks
(lines,) = [block for block in blocks('docs/deploying.md', 'sh') if '.[jetpack6]' in block]
print(lines)") > orin.sh
wait "$jetpack_python"

try_over_training_libraries from-wheel "$wheel"
try_over_training_libraries from-git "git+file://$root" &
from_git=$!

cp -r from-wheel/out .
ELNAS_TENSORRT=none from-wheel/bin/elnas-export out/model.pt --fp16 > /dev/null
cp out/model.fp16.onnx scene.hdr scene.raw clone
double=system/lib/python3.10/site-packages/tensorrt.py
cp tests/runtime/doubles/tensorrt.py $double
retry follow_the_page
rm $double
base=home/elnas-env/bin
$base/elnas evaluate clone/map.tif labels.mat > /dev/null
$base/python -c "import importlib.util as u; assert not u.find_spec('torch') and not u.find_spec('onnx')"
$base/python -m tests.cuda.compile_for sm_87 sources/benchmarks/indian_pines.onnx | grep -F "NVRTC 12.6"
wait "$from_git"

$base/pip install --quiet --force-reinstall --no-deps "$wheel"
$base/elnas-infer scene.mat --engine out/model.onnx --backend native
$base/elnas evaluate scene.map.tif labels.mat > /dev/null
XDG_CACHE_HOME=$work/cache $base/python -m tests.cuda.through_bindings out/model.onnx scene.mat
$base/elnas sample scene.map.tif -n 30 -o points.gpkg > /dev/null
$base/elnas sample scene.mat --for training --engine out/model.onnx -o patches.gpkg > /dev/null
$base/elnas doctor --engine out/model.onnx > /dev/null
$base/elnas export out/model.onnx --test-vectors vectors
$base/python -c "
import elnas
found = elnas.load('out/model.onnx').predict('scene.mat', probabilities=True)
assert elnas.score(found, 'labels.mat').oa > 0.8"
($base/elnas run scene.mat labels.mat -o refused 2>&1 || true) | grep -F 'pip install ".[train]"'

retry $base/pip install "${wheel}[test]"
$base/python -m pytest -q -n auto --dist loadfile -m "not trains" tests/scene tests/runtime \
  tests/batch/test_zones.py

$base/pip uninstall --quiet --yes elnas
CC=no-compiler ELNAS_REQUIRE_ENGINE=0 retry $base/pip install --no-cache-dir --no-deps "git+file://$root"
$base/elnas doctor | grep -F "The native engine is not built"
$base/elnas-infer scene.mat --engine out/model.onnx -o plain.tif 2>&1 | grep -F "runs in ONNX Runtime"
