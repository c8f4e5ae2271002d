#!/usr/bin/env bash
# quick.sh AREA PYTHON DIRECTORY [PYTEST_FLAG...]: builds what has changed, and runs the tests of one area.
#
# An area is a folder under tests/integration/ or tests/unit/ that has tests in it, named by its last component or by
# its path. DIRECTORY is the virtual environment, which is made from PYTHON if need be. Run it from the repository's root.
set -euo pipefail

area=${1%/} python=$2 environment=$3
shift 3

folders=$(find tests/integration tests/unit \( -name 'test_*.py' -o -name '*_test.c' \) -printf '%P\n' |
    xargs dirname | sort -u)
# A folder that only holds other areas is an area too.
folders=$( (echo "$folders"; cut -d/ -f1 <<<"$folders") | grep -vx '\.' | sort -u)
folder=$(awk -F/ -v area="$area" '$0 == area || $NF == area { print; exit }' <<<"$folders")
if [ -z "$folder" ]; then
    [ -z "$area" ] || echo "quick: there is no area '$area'." >&2
    echo "Usage: make quick AREA=NAME. The areas are:" >&2
    awk -F/ '{ print $NF }' <<<"$folders" | sort | xargs | fold -sw 100 | sed 's/^/  /' >&2
    exit 2
fi

# The frameworks are a download of gigabytes, so only the areas that are about them install them.
extras=(test)
case $folder in adapters | translator/backends | translator/libraries) extras+=(models) ;; esac
tests/setup.sh build "$python" "$environment"
tests/setup.sh quick "$environment" "${extras[@]}"

echo "quick: building what has changed"
interpreter=$(realpath "$environment")/bin/python
build=build/quick-$(basename "$environment")
[ -f "$build/build.ninja" ] || cmake -S . -B "$build" -G Ninja --log-level=WARNING -DPython_EXECUTABLE="$interpreter" \
    -DCMAKE_BUILD_TYPE=Quick -DCMAKE_C_FLAGS='-O1 -g1'

if [ -d "tests/unit/$folder" ]; then
    grep -qx 'SOTDB_UNIT_TESTS:BOOL=ON' "$build/CMakeCache.txt" || cmake --log-level=WARNING -DSOTDB_UNIT_TESTS=ON "$build"
    cmake --build "$build" --target unit_tests -- --quiet
    suites=$(find "tests/unit/$folder" -name '*_test.c' -exec sed -n 's/^TestSuite(\(\w*\).*/\1/p' {} + | paste -sd'|')
    "$build/tests/unit/unit_tests" --timeout 60 --filter "@($suites)/*"
fi
if [ -d "tests/integration/$folder" ]; then
    cmake --build "$build" --target _core -- --quiet
    PYTHONPATH=$PWD/python "$interpreter" -m pytest "$@" "tests/integration/$folder"
fi
