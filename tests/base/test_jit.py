"""The cache of kernels, in a small package of the same name that the tests can edit."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core.caching import FunctionCache

import textmaxent
from textmaxent.base.jit import source_files

PACKAGE = Path(textmaxent.__file__).parent
KERNEL = "from textmaxent.base.jit import kernel\n"
FILES = {
    "__init__.py": "",
    "base/__init__.py": "",
    "other.py": "",
    "constants.py": "STEP = 1\n",
    "callee.py": f"{KERNEL}from textmaxent.constants import STEP\n@kernel()\ndef add(x): return x + STEP\n",
    "caller.py": f"{KERNEL}from textmaxent import callee\n@kernel()\ndef f(x): return 2 * callee.add(x)\n",
}
PROGRAM = "from textmaxent.caller import f; print(f(1), len(f.stats.cache_hits))"


@pytest.mark.parametrize("place", ["package", "home", "chosen"])
def test_an_edit_to_anything_that_a_kernel_imports_compiles_it_again(tmp_path, place):
    package = tmp_path / "package" / "textmaxent"
    (package / "base").mkdir(parents=True)
    for name, source in FILES.items():
        (package / name).write_text(source)
    shutil.copy(PACKAGE / "base" / "jit.py", package / "base")
    if place == "home":
        (package / "__pycache__").touch()
    environment = os.environ | {
        "HOME": str(tmp_path / "home"),
        "XDG_CACHE_HOME": str(tmp_path / "home"),
        "NUMBA_CACHE_DIR": str(tmp_path / "chosen") if place == "chosen" else "",
    }

    def answer_and_hits():
        command = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.check_output(command, cwd=package.parent, env=environment, text=True).split()

    assert answer_and_hits() == ["4", "0"]
    first = set((tmp_path / place).rglob("*.nb?"))
    (package / "constants.py").write_text("STEP = 2\n")
    assert answer_and_hits() == ["6", "0"]
    second = set((tmp_path / place).rglob("*.nb?"))
    assert len(first) == len(second) == 4
    assert not first & second
    if place == "package":
        (package / "other.py").write_text("UNUSED = 1\n")
        (package / "caller.py").touch()
        assert answer_and_hits() == ["6", "1"]


def test_every_import_of_every_module_is_followed():
    for path in PACKAGE.rglob("*.py"):
        names = []
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
            elif isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
        files = (
            PACKAGE.parent / f"{name.replace('.', '/')}.py"
            for name in names
            if name.startswith("textmaxent.")
        )
        assert set(filter(Path.exists, files)) <= source_files(path), path
    assert PACKAGE / "cli" / "train.py" not in source_files(PACKAGE / "features" / "extraction.py")


def test_other_functions_keep_numbas_own_cache():
    assert type(numba.njit(cache=True)(lambda: 1)._cache) is FunctionCache
