#!/usr/bin/env bash
# Cross-compiles for aarch64, runs that under qemu-user with and without the dot product
# instructions, and compares its answers with the build in the checkout. Needs Debian's qemu-user
# and gcc-aarch64-linux-gnu, and a `python` of Debian's own version with setuptools and Cython.
source "$(dirname "$0")/common.sh"
PYTHONPATH=. python scripts/digests.py >"$work/native"
version=$(python -c 'import sysconfig; print(sysconfig.get_python_version())')

step "Unpack Python and NumPy for aarch64"
root=$work/root
mkdir -p "$work"/apt/{lists,archives}/partial "$root"
touch "$work/apt/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
  -o Dir::State="$work/apt" -o Dir::State::status="$work/apt/status" -o Dir::Cache="$work/apt")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends "python$version" libstdc++6
for package in "$work"/apt/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
python -m pip install -q --target "$work/numpy" --platform manylinux_2_28_aarch64 \
  --only-binary :all: numpy

step "Build"
enter_copy aarch64
_PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.so CC=aarch64-linux-gnu-gcc \
  LDSHARED="aarch64-linux-gnu-gcc -shared" python setup.py -q build_ext --inplace

check() {
  step "$1"
  PYTHONPATH=.:$work/numpy env -u OPENBLAS_CORETYPE qemu-aarch64 -L "$root" -cpu "$1" \
    "$root/usr/bin/python$version" scripts/digests.py 2>"$work/log" |
    diff "$work/native" - || { cat "$work/log"; exit 1; }
  grep "^neon, with the $2 tile" "$work/log"
}
check cortex-a72 neon
check neoverse-n1 dot
echo "The answers are the same."
