"""Packages use only each other's public names, and only what they declare."""

import ast
import re
import sys
import tomllib
from importlib import import_module
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import cheetah_core

ROOT = Path(__file__).parent.parent
PACKAGES = [
    path.parent
    for path in (ROOT / "cheetah_core/pyproject.toml", *sorted(ROOT.glob("[pc]*/*/pyproject.toml")))
]
# Imported only when asked for, with an error that says what to install.
OPTIONAL = {"sdk": {"cheetah_local"}, "browser-control": {"cheetah_extension"}}
# A module that newer Pythons have, and the one that is imported in its place on older ones.
BACKPORTED = {"compression": ["backports-zstd"], "backports": ["backports-zstd"]}

each_package = pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)


def project(package):
    return tomllib.loads((package / "pyproject.toml").read_text())["project"]


def requirements(package):
    extra = project(package).get("optional-dependencies", {}).get("connection", [])
    return [Requirement(line) for line in project(package)["dependencies"] + extra]


def imports(package):
    """Each source file with the full name of each thing that it imports, relative imports apart."""
    for path in (package / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from ((path, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.fixture(scope="module")
def distributions():
    """Of each top-level module. Of a backport and its original, only one is there to ask."""
    return packages_distributions() | BACKPORTED


@each_package
def test_a_package_imports_only_the_public_names_of_its_dependencies(package):
    names = [project(package)["name"], *(wanted.name for wanted in requirements(package))]
    allowed = {name.replace("-", "_") for name in names} | OPTIONAL.get(package.name, set())
    for path, name in imports(package):
        if name.startswith("cheetah_"):
            assert name.partition(".")[0] in allowed, f"{path} imports {name}"
            assert "._" not in name, f"{path} imports {name}"


@each_package
def test_a_package_declares_each_third_party_module_that_it_imports(package, distributions):
    declared = {canonicalize_name(wanted.name) for wanted in requirements(package)}
    modules = {name.partition(".")[0] for _, name in imports(package)} - sys.stdlib_module_names
    undeclared = {
        module
        for module in modules
        if not module.startswith("cheetah_")
        and declared.isdisjoint(map(canonicalize_name, distributions.get(module, ())))
    }
    assert not undeclared


def test_a_dependency_has_one_floor_in_all_packages():
    """`nox -s lowest` installs them together, so it would never try the lower of two."""
    floors = {}
    for package in PACKAGES:
        for wanted in requirements(package):
            if not wanted.name.startswith("cheetah-"):
                floor = [each.version for each in wanted.specifier if each.operator == ">="]
                assert floor, f"{package.name} gives {wanted.name} no floor"
                assert floors.setdefault(canonicalize_name(wanted.name), floor) == floor, wanted.name


def test_the_front_door_has_only_names_that_the_guide_explains():
    explained = set(re.findall(r"`@?(\w+)", (ROOT / "docs/plugins.md").read_text()))
    assert set(cheetah_core.__all__) - explained == set()


@pytest.mark.parametrize("door", ["cheetah_core", "cheetah_core.cli"])
def test_a_lazy_door_gives_programs_the_names_that_it_shows_to_type_checkers(door):
    module = import_module(door)
    tree = ast.parse(Path(module.__file__).read_text())
    shown = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias) and node.asname}
    assert shown == {name for name in module.__all__ if getattr(module, name)}


def test_only_the_module_for_protocol_1_names_an_action_in_the_server():
    listed = re.findall(r"^### `(\w+)`", (ROOT / "docs/reference/actions.md").read_text(), re.MULTILINE)
    actions = set(listed) - {"capture", "type"}  # Those two are also the names of fields.
    naming = {
        path.name
        for path in (ROOT / "contrib/server/src").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and node.value in actions
    }
    assert naming == {"_protocol1.py"}
