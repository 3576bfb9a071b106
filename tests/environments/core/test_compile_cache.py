"""Compiled code is reused only while it is valid. These tests use the smallest kernel, in a copy of the package."""

import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, TINY, run_command

from environments.core.kernels.cache import EntryPoint
from environments.core.kernels.dependencies import find_source_files

PROGRAM = """
import logging
import numpy as np
from environments.walker.physics.ground import build_ground
from environments.walker.physics.state import Ground
logging.basicConfig(level="INFO")
grounds, vertices = Ground.array(1), np.arange(400, dtype="f4").reshape(200, 2)
build_ground(vertices, np.zeros((0, 4), "f4"), grounds, 0)
print(grounds[0]["fixtures"][0]["aabb"]["right"])
"""


@pytest.fixture
def start_process(tmp_path):
    shutil.copytree(ROOT / "environments", tmp_path / "environments", ignore=shutil.ignore_patterns("__pycache__"))

    def start_process(cache_directory=tmp_path / "cache"):
        env, pipes = (
            {**os.environ, "POET_CACHE": str(cache_directory)},
            {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE},
        )
        return subprocess.Popen([sys.executable, "-B", "-c", PROGRAM], cwd=tmp_path, env=env, text=True, **pipes)

    return start_process


def read_result(process):
    output, log = process.communicate(timeout=200)
    assert process.returncode == 0, log
    return output.strip(), "Compiling" in log


def test_concurrent_processes_compile_once_and_repair_corruption(start_process, tmp_path):
    results = [read_result(process) for process in [start_process() for _ in range(3)]]
    assert sorted(results) == [("2.0", False), ("2.0", False), ("2.0", True)]
    (code,) = (tmp_path / "cache").rglob("*.nbc")
    code.write_bytes(code.read_bytes()[:-500] + bytes(500))
    assert read_result(start_process()) == ("2.0", True)


def test_edit_to_callee_in_another_file_recompiles(start_process, tmp_path):
    assert read_result(start_process()) == ("2.0", True)
    geometry = tmp_path / "environments/walker/physics/geometry.py"
    geometry.write_text(geometry.read_text().replace("= left, right, bottom, top", "= left, right + 1.0, bottom, top"))
    assert read_result(start_process()) == ("3.0", True)


def test_unwritable_cache_directory_still_compiles(start_process, tmp_path):
    (tmp_path / "file").touch()
    before = sorted(tmp_path.rglob("*"))
    assert read_result(start_process(tmp_path / "file" / "cache")) == ("2.0", True)
    assert sorted(tmp_path.rglob("*")) == before


def test_constant_edit_recompiles_and_unrelated_edit_does_not(start_process, tmp_path):
    def append_line(relative_path):
        path = tmp_path / "environments" / relative_path
        path.write_text(path.read_text() + "EXTRA = 1\n")

    assert read_result(start_process()) == ("2.0", True)
    append_line("walker/genome.py")
    append_line("walker/physics/joint_solver.py")
    append_line("core/errors.py")
    assert read_result(start_process()) == ("2.0", False)
    append_line("walker/task.py")
    assert read_result(start_process()) == ("2.0", True)


def test_every_compiled_callee_is_a_source_file():
    """The reference is the call graph of the live functions, which `find_source_files` does not read."""
    modules = [
        ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for package in ("environments", "agents")
        for path in (ROOT / package).rglob("*.py")
        if re.search(r"^@entry_point", path.read_text(), re.M)
    ]
    values = [value for module in modules for value in vars(importlib.import_module(module)).values()]
    entry_functions = {value._function for value in values if isinstance(value, EntryPoint)}
    assert len(entry_functions) > 3
    for entry_function in entry_functions:
        callees = [entry_function]
        for function in callees:
            for name in function.__code__.co_names:
                callee = getattr(function.__globals__.get(name), "py_func", None)
                if callee and callee not in callees:
                    callees.append(callee)
        assert {Path(callee.__code__.co_filename) for callee in callees} <= set(find_source_files(entry_function))


def test_disabled_jit_is_a_user_error(tmp_path):
    env = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    for arguments in (("evaluate", "champion", "--episodes", 1), ("run", TINY, "--out", tmp_path / "run")):
        assert "Unset NUMBA_DISABLE_JIT" in run_command(*arguments, env=env, code=2).stderr
    assert not (tmp_path / "run").exists()
