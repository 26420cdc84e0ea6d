#!/usr/bin/env bash
# Installs the Python package into fresh virtual environments outside the checkout, and uses it as a user would.
# The wheel is built with the .venv, the compiler and the flags of .ci/run, so that ccache answers for all of it.
#
#   tests/package/python.sh [wheel] [git]    both by default
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/packages.sh
source tests/package/common.sh

install_packages "${build_packages[@]}" ccache git python3-dev python3-venv qemu-user
export CXX=${CXX:-c++} SKBUILD_CMAKE_DEFINE=REQUANT_WARNINGS_AS_ERRORS=ON TMPDIR=$scratch
checkout=$PWD
commit_files "$scratch/repository"
cp -r examples/fashion examples/python/examples/quickstart.py "$scratch"
cd "$scratch/fashion"

# Prints the first scores of a model, or of a file of outputs, as quickstart.py does.
scores_of_model='import numpy, requant; print(*requant.Session("model.rq").run(numpy.load("data.npy")[:1])[0][0])'
scores_in_file='import numpy; print(*numpy.load("outputs.npy")[0, 0])'

# expect_working ENVIRONMENT: it sets `scores` to those of the command that came with the package.
expect_working() {
  quietly "$1/bin/requant" quantize model.onnx --calib calibration.npy -o model.rq
  quietly "$1/bin/requant" run model.rq --input data.npy -o outputs.npy
  scores=$("$1/bin/python" -c "$scores_in_file")
  prints "^4[0-9]\.[0-9] dB $scores $" "$1/bin/python" ../quickstart.py
  compgen -G "$1/lib/*/site-packages/requant/py.typed" >/dev/null || fail "the package is not marked as typed"
}

check_wheel() {
  python3 -m venv ../from-wheel
  CCACHE_BASEDIR=$checkout quietly "$checkout/.venv/bin/python" -m pip wheel --no-build-isolation --no-deps \
    --wheel-dir .. "$checkout/examples/python"
  quietly ../from-wheel/bin/pip install ../requant-*.whl
  expect_working ../from-wheel
  pass "$(basename ../requant-*.whl)"

  if [[ $(uname -m) != x86_64 ]]; then
    skip "older x86 CPUs, since this machine is not one"
    return
  fi
  local nehalem=(qemu-x86_64 -cpu Nehalem ../from-wheel/bin/python)
  prints "^sse2 scalar $" "${nehalem[@]}" -c 'import requant; print(*requant.isas())'
  prints "^$scores $" "${nehalem[@]}" -c "$scores_of_model"
  prints "^[34][0-9]\.[0-9] dB" "${nehalem[@]}" -c 'import numpy, requant
print(round(requant.quantize("model.onnx", numpy.load("calibration.npy")[:8], scheme="w8a16").sqnr_db, 1), "dB")'
  pass "the wheel quantizes on a CPU without AVX, and runs there with the same bits"
}

check_git() {
  python3 -m venv ../from-git
  quietly ../from-git/bin/pip install "git+file://$scratch/repository#subdirectory=examples/python"
  expect_working ../from-git
  pass "from a git URL"
}

(($# > 0)) || set -- wheel git
for part in "$@"; do
  "check_$part"
done
summarise
