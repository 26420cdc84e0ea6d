# shellcheck shell=bash
# Sourced from the project's root by the tests of the ways to obtain requant.

passed=0
skipped=0

# Outside the checkout. Paths are made relative to it, so that ccache serves the next run too.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CCACHE_BASEDIR=$scratch CCACHE_NOHASHDIR=1

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

pass() {
  echo "ok: $* (at $SECONDS s)"
  passed=$((passed + 1))
}

skip() {
  echo "SKIPPED: $*"
  skipped=$((skipped + 1))
}

summarise() { echo "$passed passed, 0 failed, $skipped skipped"; }

# Runs a command, and shows what it printed only if it fails.
quietly() {
  "$@" >"$scratch/log" 2>&1 || { cat "$scratch/log" && fail "$*"; }
}

# expect_printed PATTERN: the last command printed it. CMake wraps its messages, so any run of spaces counts as one.
expect_printed() {
  local printed
  printed=$(tr -s ' \n' ' ' <"$scratch/log")
  [[ $printed =~ $1 ]] || fail "expected '$1' in: $printed"
}

# prints PATTERN COMMAND...
prints() {
  quietly "${@:2}"
  expect_printed "$1"
}

# refuses PATTERN COMMAND...
refuses() {
  if "${@:2}" >"$scratch/log" 2>&1; then fail "this should have failed: ${*:2}"; fi
  expect_printed "$1"
}

# commit_files FOLDER: makes it a repository of the checkout's files as they are now, committed or not.
commit_files() {
  git init --quiet --initial-branch=main "$1"
  git ls-files -z --cached --others --exclude-standard | tar --create --null --files-from=- --ignore-failed-read |
    tar --extract --directory="$1"
  git -C "$1" add --all
  git -C "$1" -c user.name=test -c user.email=test@invalid commit --quiet --message=Snapshot
}
