import ast
from pathlib import Path

import pytest

FORBIDDEN = {
    "treebanks": {"rnnglm", "samplers", "cli", "torch"},
    "rnnglm": {"samplers", "cli"},
    "samplers": {"cli"},
}


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.split(".")[0]


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_run_one_way(package):
    files = (Path(__file__).parents[1] / package).rglob("*.py")
    imported = {name for path in files for name in imported_packages(path)}
    assert "treebanks" in imported
    assert not imported & FORBIDDEN[package]
