#!/usr/bin/env bash
# Sourced by the other scripts: create the checkout's virtual environment, install into it, and activate it.
# Usage: source launch/install.sh EXTRAS. Set PYTHON to choose the interpreter, and POET_VENV to move the environment.

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
venv="${POET_VENV:-$root/.venv}"

is_supported_python() {
  "$1" -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null
}

if [ ! -e "$venv/bin/python" ]; then
  for python in ${PYTHON:-python$(cat "$root/.python-version") python3 python3.15} ""; do
    [ -n "$python" ] || { echo "POET needs Python 3.14 or later. Install it, or set PYTHON to its path." >&2; exit 2; }
    is_supported_python "$python" && break
  done
  "$python" -m venv "$venv"
elif ! is_supported_python "$venv/bin/python"; then
  echo "$venv has a Python older than 3.14. Delete it, or set POET_VENV to a new directory." >&2
  exit 2
fi
export PATH="$venv/bin:$PATH"

stamp="$venv/installed-$1"
if ! cmp -s "$stamp" <(echo "$root" && cat "$root/pyproject.toml"); then
  echo "Installing into $venv ($(python --version)). The first time takes a few minutes." >&2
  python -m pip install --quiet --editable "${root}[$1]"
  (echo "$root" && cat "$root/pyproject.toml") >"$stamp"
fi

# box2d-py has no wheel and does not declare its build dependencies, so pip cannot build it in isolation.
if ! python -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("Box2D"))'; then
  if command -v "${CXX:-c++}" >/dev/null; then
    echo "Building box2d-py, the reference engine." >&2
    python -m pip install --quiet swig setuptools wheel
    python -m pip install --quiet --no-build-isolation box2d-py ||
      echo "box2d-py did not build, so the box2d engine is unavailable." >&2
  else
    echo "No C++ compiler was found, so the box2d engine is unavailable." >&2
  fi
fi
