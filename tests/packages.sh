# shellcheck shell=bash
# Sourced by the scripts that set a fresh Debian or Ubuntu machine up.

# What the default configuration needs, tests included.
# shellcheck disable=SC2034  # used by the scripts that source this
build_packages=(g++ cmake ninja-build libxsimd-dev libboost-dev libprotozero-dev libflatbuffers-dev zlib1g-dev
  libcli11-dev nlohmann-json3-dev libeigen3-dev libcsv-dev libsndfile1-dev doctest-dev ca-certificates)

# Installs those of the named packages that are missing, and says so first.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get; going on in the hope that it has the equivalents of: $*" >&2
    return
  fi

  local package missing=() as_root=()
  for package in "$@"; do
    if [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID == 0)); then
    echo "Installing with apt-get: ${missing[*]}"
  elif command -v sudo >/dev/null; then
    echo "Installing with sudo apt-get, which may ask for your password: ${missing[*]}"
    as_root=(sudo)
  else
    echo "Packages are missing and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
    return 1
  fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# A compiler takes up to about 3 GB, so memory limits the jobs as well as the cores do.
compile_jobs() {
  local cores fitting
  cores=$(getconf _NPROCESSORS_ONLN)
  fitting=$(($(getconf _PHYS_PAGES) * $(getconf PAGESIZE) / (3 * 2 ** 30) + 1))
  echo $((cores < fitting ? cores : fitting))
}

# Configures build/ for a release, unless it is configured already, and builds the named targets.
build_targets() {
  [[ -f build/build.ninja || -f build/Makefile ]] || cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release
  cmake --build build --parallel "$(compile_jobs)" --target "$@"
}
