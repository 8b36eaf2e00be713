"""``cheetah plugins new``: fills in the files of ``_template``."""

import re
from importlib import resources
from pathlib import Path
from string import Template

from .._execution.core_actions import CORE
from .._plugins.discovery import installed
from ..protocol import ConfigError

_FILES = {
    "pyproject.toml.in": "pyproject.toml",
    "README.md.in": "README.md",
    "module.py.in": "src/$module/__init__.py",
    "test.py.in": "tests/test_$module.py",
}


def write_package(name: str, folder: Path) -> None:
    """Write the package of a plugin called ``name`` into a new or empty folder. Raises `ConfigError`."""
    if len(name) > 64 or not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise ConfigError(
            f"{name!r} cannot name a plugin: start with a letter, and use up to 64 letters and digits, "
            "with single hyphens between words"
        )
    name = name.lower().replace("_", "-").removeprefix("cheetah-")
    if name == CORE.name or name in installed():
        raise ConfigError(f"a plugin named {name!r} is already installed; choose another name")
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise ConfigError(f"{folder} already exists; choose another folder with --dir")
    word = name.replace("-", "_")
    values = {"name": name, "module": f"cheetah_{word}", "word": word, "core": CORE.version}
    for source, destination in _FILES.items():
        text = resources.files(__package__).joinpath("_template", source).read_text(encoding="utf-8")
        path = folder / Template(destination).substitute(values)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Template(text).substitute(values), encoding="utf-8")
    (folder / "src" / f"cheetah_{word}" / "py.typed").touch()
