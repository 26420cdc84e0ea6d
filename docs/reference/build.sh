#!/usr/bin/env bash
# Writes the reference of the C++, C and Python interfaces to build/reference, from the comments in their sources.
# It fails on a comment that cannot be read, and on a name of the C interface or of docs/api.md that has no entry.
# Needs doxygen, and a build with REQUANT_BUILD_PYTHON whose Python has pdoc.
set -euo pipefail
cd "$(dirname "$0")/../.."
out=build/reference
rm -rf $out
mkdir -p $out

# document FOLDER TITLE SETTING...
document() {
  printf '%s\n' "@INCLUDE = docs/reference/Doxyfile" "OUTPUT_DIRECTORY = $out" "HTML_OUTPUT = $1" \
    "GENERATE_TAGFILE = $out/$1.tag" "PROJECT_NAME = \"$2\"" "${@:3}" | doxygen -
}

document cpp "requant for C++" "INPUT = include" "FILE_PATTERNS = *.hpp" "EXTRACT_ALL = YES" \
  "EXCLUDE_SYMBOLS = detail xsimd" "WARN_IF_UNDOCUMENTED = NO" \
  "PREDEFINED = REQUANT_API= REQUANT_LAZY= REQUANT_ALWAYS_INLINE= REQUANT_NOINLINE= REQUANT_FLATTEN= REQUANT_COLD=" \
  "PREDEFINED += REQUANT_HAS_STD_THREADS __cpp_exceptions"
document c "requant for C" "INPUT = examples/library/c/include" "OPTIMIZE_OUTPUT_FOR_C = YES"

python=$(sed -n 's/^_\?Python_EXECUTABLE:[A-Z]*=//p' build/CMakeCache.txt | head -1)
# Before Python 3.12 a TypedDict does not tell which keys it inherits, and pdoc warns of each.
PYTHONPATH=build/python "$python" -W error::UserWarning -W "ignore:Cannot determine where" \
  -m pdoc requant --output-directory $out/python --no-show-source

# One of the page's tables names what there is to call.
missing=$(sed -n '/^| To | Call/,/^$/p' docs/api.md | cut -d '|' -f 3 | grep -oP '`([a-z_]+::)?\K[a-z_]+(?=`)' |
  while read -r name; do grep -qE "<name>(requant::)?$name</name>" $out/cpp.tag || echo "$name"; done)
if [[ -n $missing ]]; then
  echo "docs/api.md names what the reference lacks:" $missing >&2
  exit 1
fi
echo "wrote $out/{cpp,c,python}/index.html"
