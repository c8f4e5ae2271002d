#!/usr/bin/env bash
# Installs what the Makefile's targets need, and says what it installs. Run it from the repository's root.
#
#   setup.sh build PYTHON DIRECTORY    the compiler, the C libraries, and a virtual environment of PYTHON in DIRECTORY
#   setup.sh checks DIRECTORY          Criterion, the C linters, g++ for Inductor, Chromium, two shells and CPython's tests
#   setup.sh quick DIRECTORY EXTRA...  Criterion, g++, and the Python packages of pyproject.toml's extras, without sotdb
#   setup.sh inductor                  g++, which Inductor compiles with
#   setup.sh fuzzing                   Clang, with libFuzzer and its sanitizers
#   setup.sh release                   git and man, for the tests of installing
#   setup.sh editor                    tmux and Helix, from conda-forge if it is not installed; prints Helix's folder
#   setup.sh interpreter VERSION       prints the path of a CPython such as 3.13, from conda-forge if none is installed
set -euo pipefail

say() { echo "setup: $*" >&2; }
fail() { say "$*"; exit 1; }

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    else
        command -v sudo >/dev/null || fail "there is no sudo; as root, run: $*"
        say "through sudo: $*"
        sudo "$@"
    fi
}

is_installed() { [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]; }

lists_are_fresh=false
update_lists() {
    $lists_are_fresh || as_root apt-get update -qq >&2
    lists_are_fresh=true
}

install_packages() {
    if ! command -v apt-get >/dev/null; then
        say "this is not Debian, so it is up to you to install the equivalents of: $*"
        return
    fi
    local missing=() package
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    say "installing ${missing[*]}"
    update_lists
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

is_debian_python() { [ "$("$1" -c 'import sys; print(sys.base_prefix)')" = /usr ]; }
version_of() { "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null; }
has_regression_tests() { "$1" -c 'import test.test_grammar' 2>/dev/null; }

set_up_build() {
    local python=$1 environment=$2
    local packages=(gcc libc6-dev cmake ninja-build pkgconf libedit-dev libffi-dev libsqlite3-dev)
    if [ "$python" = python3 ] && ! command -v python3 >/dev/null; then
        packages+=(python3 python3-dev python3-venv)
    elif is_debian_python "$python"; then
        packages+=("python$(version_of "$python")-dev" "python$(version_of "$python")-venv")
    fi
    install_packages "${packages[@]}"
    if [ ! -x "$environment/bin/pip" ]; then
        say "making the virtual environment $environment"
        "$python" -m venv "$environment"
    fi
    "$environment/bin/python" -c 'import scikit_build_core' 2>/dev/null ||
        "$environment/bin/pip" install --quiet scikit-build-core
}

# Releases of clang-format disagree, so the project keeps to one. Debian 13 no longer packages it.
install_formatter() {
    if command -v clang-format-14 >/dev/null || [ -x "$1/bin/clang-format" ]; then
        return
    fi
    if command -v apt-get >/dev/null && update_lists && [ -n "$(apt-cache search -n '^clang-format-14$')" ]; then
        install_packages clang-format-14
    else
        say "installing clang-format 14 into $1"
        "$1/bin/pip" install --quiet 'clang-format==14.*'
    fi
}

set_up_checks() {
    local python=$1/bin/python packages=(libcriterion-dev clang-tidy g++ fish zsh chromium chromium-driver)
    if is_debian_python "$python"; then
        packages+=("libpython$(version_of "$python")-testsuite")
    fi
    install_packages "${packages[@]}"
    install_formatter "$1"
}

set_up_quick() {
    local bin=$1/bin requirements
    shift
    install_packages libcriterion-dev g++
    requirements=$("$bin/python" -c 'import sys, tomllib
extras = tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]
print(*(line for name in sys.argv[1:] for line in extras[name]), sep="\n")' "$@")
    say "checking the Python packages for: $*"
    "$bin/pip" install --quiet --disable-pip-version-check --requirement /dev/stdin <<<"$requirements"
}

# Conda's builds lack the `test` package, so an interpreter that has it comes first.
find_interpreter() {
    local version=$1 fetched=$PWD/build/interpreters/$1 found='' candidate
    for candidate in "$(command -v "python$version" || true)" \
        "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*[0-9]/bin/python "$fetched/bin/python"; do
        [ "$(version_of "$candidate")" = "$version" ] || continue
        if has_regression_tests "$candidate"; then
            found=$candidate
            break
        fi
        found=${found:-$candidate}
    done
    if [ -z "$found" ]; then
        command -v micromamba >/dev/null || fail "Python $version is not installed: install it, or install micromamba"
        say "installing Python $version from conda-forge into $fetched"
        micromamba create --quiet --yes --prefix "$fetched" --override-channels --channel conda-forge "python=$version" >&2
        found=$fetched/bin/python
    fi
    echo "$found"
}

find_editor() {
    local fetched=$PWD/build/helix
    install_packages tmux
    if ! command -v hx >/dev/null && [ ! -x "$fetched/bin/hx" ]; then
        command -v micromamba >/dev/null || fail "Helix is not installed: install it, or install micromamba"
        say "installing Helix from conda-forge into $fetched"
        micromamba create --quiet --yes --prefix "$fetched" --override-channels --channel conda-forge helix >&2
    fi
    dirname "$(command -v hx || echo "$fetched/bin/hx")"
}

case "${1:-} $#" in
"build 3") set_up_build "$2" "$3" ;;
"checks 2") set_up_checks "$2" ;;
"quick "[3-9]) set_up_quick "${@:2}" ;;
"inductor 1") install_packages g++ ;;
"fuzzing 1") install_packages clang libclang-rt-dev ;;
"release 1") install_packages git man-db ;;
"editor 1") find_editor ;;
"interpreter 2") find_interpreter "$2" ;;
*) sed -n '2,11s/^# \?//p' "$0" >&2; exit 2 ;;
esac
