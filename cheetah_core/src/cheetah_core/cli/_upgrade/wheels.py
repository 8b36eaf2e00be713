"""Chooses a wheel for each of Cheetah's packages and plugins, so that no index is ever asked for one."""

import re
import zipfile
from collections.abc import Iterable, Sequence
from importlib.metadata import Distribution, PathDistribution
from pathlib import Path

from ...protocol import ConfigError

_SUITE = "cheetah-suite"  # It has no code, and only requires all the others.
_REQUIREMENT = re.compile(r"\s*([\w.-]+)\s*(?:\[(.*?)\])?")
_EXTRA = re.compile(r"""extra\s*==\s*["'](.+?)["']""")


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def name_of(wheel: Path) -> str:
    return canonical(wheel.name.partition("-")[0])


def installed_in(environment: Path) -> set[str]:
    """Cheetah's packages there, and those that add plugins or subcommands."""
    folders = [str(folder) for folder in environment.glob("lib/python*/site-packages")]
    return {
        name
        for package in Distribution.discover(path=folders)
        if (name := canonical(package.name or "")).startswith("cheetah-")
        or any(group.startswith("cheetah.") for group in package.entry_points.groups)
    } - {_SUITE}


def choose(
    sources: Sequence[Path], installed: set[str], kept: Iterable[Path], removed: set[str]
) -> dict[str, Path]:
    """By name: from the files in ``sources``, or else its folders, or else the wheels ``kept`` from last time.

    A file is always taken. A folder gives only what is ``installed`` or has become required, so that a machine's
    role does not grow by itself.
    """
    for stray in removed - installed:
        raise ConfigError(f"--remove {stray}: it is not installed; these are: {', '.join(sorted(installed))}")
    files = [source for source in sources if not source.is_dir()]
    in_folders = [wheel for source in sources if source.is_dir() for wheel in sorted(source.glob("*.whl"))]
    for source in sources:
        if not (any(source.glob("*.whl")) if source.is_dir() else source.suffix == ".whl"):
            raise ConfigError(f"{source} is neither a wheel nor a folder with wheels")
    offers = (files, in_folders, list(kept))
    wanted = [(name, "", "") for name in sorted((installed - removed) | set(map(name_of, files)))]
    chosen: dict[str, Path] = {}
    missing: dict[str, str] = {}
    for name, extra, needed_by in wanted:
        if name in removed:
            raise ConfigError(f"--remove {name}: {needed_by or 'the command line'} requires it")
        if name == _SUITE:
            continue
        found = next(
            filter(None, ({each for each in offer if name_of(each) == name} for offer in offers)), None
        )
        if not found:
            missing.setdefault(name, f"{name} (which {needed_by} requires)" if needed_by else name)
            continue
        if len(found) > 1:
            rivals = " and ".join(sorted(each.name for each in found))
            raise ConfigError(f"there are several wheels for {name}, {rivals}; name the file that you want")
        [chosen[name]] = found
        for other, its_extra in _requirements(chosen[name], extra):
            is_ours = other.startswith("cheetah-") or other in installed or _is_plugin(other, in_folders)
            if is_ours and (other, its_extra, name) not in wanted:
                wanted.append((other, its_extra, name))
    if missing:
        raise ConfigError(
            f"there is no wheel for {', '.join(missing.values())}; give one for each, or leave it out with --remove"
        )
    return chosen


def _is_plugin(name: str, wheels: list[Path]) -> bool:
    return any(
        other.startswith("cheetah-")
        for each in wheels
        if name_of(each) == name
        for other, _ in _requirements(each)
    )


def _requirements(wheel: Path, extra: str = "") -> list[tuple[str, str]]:
    """Each name that it needs, once with no extra and once with each that it asks for."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            [folder] = (each for each in zipfile.Path(archive).iterdir() if each.name.endswith(".dist-info"))
            lines = PathDistribution(folder).requires or []
    except (zipfile.BadZipFile, ValueError):
        raise ConfigError(f"{wheel} is not a whole wheel; copy it again") from None
    return [
        (canonical(parts[1]), canonical(each.strip()))
        for line in lines
        if (parts := _REQUIREMENT.match(line))
        and extra in (list(map(canonical, _EXTRA.findall(line))) or [""])
        for each in {"", *(parts[2] or "").split(",")}
    ]
