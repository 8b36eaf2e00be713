"""Packages use only each other's public names, and only what they declare."""

import ast
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = [
    path.parent
    for path in (ROOT / "cheetah_core/pyproject.toml", *sorted(ROOT.glob("[pc]*/*/pyproject.toml")))
]
# Imported only when asked for, with an error that says what to install.
OPTIONAL = {"sdk": {"cheetah_local"}, "browser-control": {"cheetah_extension"}}


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_a_package_imports_only_the_public_names_of_its_dependencies(package):
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    allowed = {
        re.match(r"[\w-]+", line)[0].replace("-", "_") for line in (project["name"], *project["dependencies"])
    }
    allowed |= OPTIONAL.get(package.name, set())
    for path in (package / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = (
                [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
            )
            if isinstance(node, ast.ImportFrom):
                names = [] if node.level else [f"{node.module}.{name}" for name in names]
            for name in (name for name in names if name.startswith("cheetah_")):
                assert name.partition(".")[0] in allowed, f"{path} imports {name}"
                assert "._" not in name, f"{path} imports {name}"
