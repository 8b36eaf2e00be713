"""Every task of the project. Plain ``nox`` lints, type-checks and tests, and sets up what those need."""

import json
import os
import re
import shutil
import tempfile
import tomllib
from pathlib import Path

import nox
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

nox.options.default_venv_backend = "uv|venv"
nox.options.sessions = ["lint", "tests"]

ROOT = Path(__file__).parent
CONSTRAINTS = ROOT / ".ci/constraints.txt"
TOOLS = ROOT / ".nox/tools"
RELEASE = "70ee39c"


def _packages(root: Path) -> list[Path]:
    return sorted([root / "cheetah_core", *(path.parent for path in root.glob("[pc]*/*/pyproject.toml"))])


PACKAGES = _packages(ROOT)


def _read(folder: Path) -> dict:
    return tomllib.loads((folder / "pyproject.toml").read_text())


def _dependencies() -> list[str]:
    """What our packages require of other people's."""
    lines = {line for package in PACKAGES for line in _read(package)["project"]["dependencies"]}
    return sorted(line for line in lines if not line.startswith("cheetah-"))


def _install(session: nox.Session, *groups: str) -> None:
    """The packages as users get them, not in editable mode, at the pinned versions of their dependencies."""
    wanted = [requirement for group in groups for requirement in _read(ROOT)["dependency-groups"][group]]
    fresh = [f"--reinstall-package={_read(package)['project']['name']}" for package in PACKAGES]
    flags = ["--no-sources", "--compile-bytecode", *fresh] if session.venv_backend == "uv" else []
    session.install(*flags, "-c", str(CONSTRAINTS), *map(str, PACKAGES), *wanted)


def _need_debian(session: nox.Session, **packages: object) -> None:
    """Install those that were not found, if that takes no password. Tests that miss one say so."""
    missing = [name.replace("_", "-") for name, found in packages.items() if not found]
    if missing and shutil.which("apt-get") and os.geteuid() == 0:
        quiet = {
            "env": {"DEBIAN_FRONTEND": "noninteractive"},
            "external": True,
            "silent": True,
        }
        session.run("apt-get", "update", **quiet)
        session.run("apt-get", "install", "--yes", *missing, **quiet)


def _need_chromium(session: nox.Session) -> None:
    _need_debian(
        session, chromium=shutil.which("chromium"), fonts_dejavu_core=Path("/usr/share/fonts").exists()
    )


def _need_postgres(session: nox.Session) -> None:
    _need_debian(
        session, postgresql=shutil.which("initdb") or list(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    )


def _need_node_modules(session: nox.Session) -> bool:
    _need_debian(session, npm=shutil.which("npm"))
    if not shutil.which("npm"):
        return False
    session.run(
        "npm",
        "install",
        "--prefix",
        "tests/js",
        "--no-package-lock",
        "--no-audit",
        "--no-fund",
        external=True,
        silent=True,
    )
    return True


def _need_s3(session: nox.Session) -> None:
    if not (shutil.which("minio") or (TOOLS / "bin/minio").exists()) and shutil.which("micromamba"):
        session.run(
            "micromamba",
            "create",
            "--yes",
            "-p",
            str(TOOLS),
            "-c",
            "conda-forge",
            "minio-server",
            external=True,
            silent=True,
        )
    session.env["PATH"] = os.pathsep.join([session.env.get("PATH") or os.environ["PATH"], str(TOOLS / "bin")])


@nox.session
def lint(session: nox.Session) -> None:
    """ruff on all Python, import-linter and strict mypy on the source, and eslint and tsc on the JavaScript."""
    _install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports", "--no-cache")
    session.run("mypy", *(str(package / "src") for package in PACKAGES))
    if _need_node_modules(session):
        session.run("npm", "run", "--prefix", "tests/js", "check", external=True)
    else:
        (session.error if os.environ.get("CI") else session.warn)(
            "install Node.js and npm to check the JavaScript"
        )


def _run_tests(session: nox.Session, *options: str) -> None:
    _need_chromium(session)
    _need_postgres(session)
    programs = {
        "gcc": "gcc",
        "git": "git",
        "curl": "curl",
        "openssl": "openssl",
        "systemd": "systemd-analyze",
    }
    programs |= {"pgbouncer": "pgbouncer", "nginx_light": "nginx"}
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    _need_debian(session, **{package: shutil.which(name, path=search) for package, name in programs.items()})
    _need_node_modules(session)
    _need_s3(session)
    # Most tests wait on other processes, so there are more workers than cores.
    workers = str(min((os.cpu_count() or 1) + 1, 8))
    session.run(
        "pytest",
        "-n",
        workers,
        "--dist",
        "loadfile",
        "--no-loadscope-reorder",
        "-ra",
        *options,
        *session.posargs,
        env={"PYTHONDONTWRITEBYTECODE": None},
    )


@nox.session
def tests(session: nox.Session) -> None:
    """The test suite. Arguments after ``--`` go to pytest."""
    _install(session, "test")
    _run_tests(session)


@nox.session
def extended(session: nox.Session) -> None:
    """The tests that the suite has no time for: installing with pip, and most of the short chaos runs."""
    _install(session, "test")
    _run_tests(session, "-m", "extended")


@nox.session(venv_backend="uv", reuse_venv=False)
def lowest(session: nox.Session) -> None:
    """The test suite, with each dependency at the lowest version that we declare."""
    tools = _read(ROOT)["dependency-groups"]["test"]
    pinned = [line for line in CONSTRAINTS.read_text().split() if line.partition("==")[0] in tools]
    flags = ("--no-sources", "--compile-bytecode", "--resolution=lowest-direct")
    session.install(*flags, *map(str, PACKAGES), *_dependencies(), *pinned)

    # uv passes over a floor that was never published, or that another package rules out, in silence.
    listing = session.run("uv", "pip", "list", "--quiet", "--format=json", silent=True, stderr=None)
    installed = {canonicalize_name(each["name"]): Version(each["version"]) for each in json.loads(listing)}
    untried = []
    for wanted in map(Requirement, _dependencies()):
        if wanted.marker is None or wanted.marker.evaluate():
            found = installed[canonicalize_name(wanted.name)]
            if [Version(each.version) for each in wanted.specifier if each.operator == ">="] != [found]:
                untried.append(f"{wanted} gave {found}")
    if untried:
        session.error(f"raise these floors to the lowest version that installs: {'; '.join(untried)}")
    # Those tests make environments of their own, from the pins.
    _run_tests(session, "--ignore=tests/test_installs.py")


@nox.session(venv_backend="uv")
def release(session: nox.Session) -> None:
    """Upgrade a deployment of the last release, and mix its programs with today's."""
    _install(session, "test")
    _need_chromium(session)
    _need_postgres(session)
    with tempfile.TemporaryDirectory(prefix="cheetah-release-") as folder:
        archive, source, venv = (Path(folder, name) for name in ("source.tar", "source", "venv"))
        source.mkdir()
        session.run("git", "archive", f"--output={archive}", RELEASE, external=True)
        session.run("tar", "-xf", archive, "-C", source, external=True)
        session.run("uv", "venv", "--python", session.virtualenv.location, venv)
        flags = ("--no-sources", "--compile-bytecode", "-c", source / CONSTRAINTS.relative_to(ROOT))
        session.run("uv", "pip", "install", "--python", venv, *flags, *_packages(source), silent=True)
        env = {"RELEASE_BIN": str(venv / "bin"), "PYTHONDONTWRITEBYTECODE": None}
        session.run(
            "pytest", "-n", "2", "--dist", "loadfile", "-ra", "tests/release", *session.posargs, env=env
        )


@nox.session
def webapps(session: nox.Session) -> None:
    """Everyday tasks in Django's admin, Datasette, JupyterLab and component libraries."""
    _install(session, "test")
    _need_chromium(session)
    _need_debian(session, npm=shutil.which("npm"))
    options = ("-m", "", "--timeout=600", "-ra")  # The first test of an application installs it.
    session.run("pytest", *options, "tests/webapps", *session.posargs, env={"PYTHONDONTWRITEBYTECODE": None})


@nox.session
def chaos(session: nox.Session) -> None:
    """Outages, mass stops, a full disk and a large job, on SQLite and on PostgreSQL."""
    _install(session, "test")
    _need_postgres(session)
    session.run("python", "-m", "chaos", *session.posargs, env={"PYTHONPATH": "tests"})


@nox.session
def bench(session: nox.Session) -> None:
    """Cheetah beside Salt, OpenSSH, Playwright and parsel, on loopback."""
    _install(session, "test", "bench")
    _need_chromium(session)
    # Not openssh-server: installing it would open a port on this machine. The run says if it is missing.
    salt = ROOT / ".nox/salt"  # Its many pins stay out of Cheetah's environment.
    if "--no-peers" not in session.posargs and not (salt / "bin/salt-master").exists():
        session.run("uv", "venv", "--clear", str(salt))
        session.run("uv", "pip", "install", "--python", str(salt), "--compile-bytecode", "salt==3008.4")
    env = {"PYTHONPATH": "tests", "PYTHONDONTWRITEBYTECODE": None, "SALT_BIN": str(salt / "bin")}
    # After Ctrl-C it needs a moment to end its servers and print what it has measured.
    session.run("python", "-m", "benchmarks", *session.posargs, env=env, interrupt_timeout=30)


@nox.session
def docs(session: nox.Session) -> None:
    """Write docs/reference, and our actions' schemas and SDK types, from the code."""
    _install(session)
    session.run("python", "tests/reference.py")


@nox.session
def build(session: nox.Session) -> None:
    """Write each package's wheel and sdist to dist/, or to the folder given after ``--``."""
    session.install("-c", str(CONSTRAINTS), "hatchling")
    dist = Path(session.posargs[0] if session.posargs else "dist").absolute()
    for stale in dist.glob("cheetah_*"):
        stale.unlink()
    with tempfile.TemporaryDirectory() as suite:
        # The checkout's dependencies are paths, which a wheel must not carry.
        version, text = _read(ROOT)["project"]["version"], (ROOT / "pyproject.toml").read_text()
        Path(suite, "pyproject.toml").write_text(re.sub(r" @ \{root:uri\}[^\"]*", f"=={version}", text))
        shutil.copy(ROOT / "README.md", suite)
        for package in (*PACKAGES, suite):
            with session.chdir(package):
                session.run("hatchling", "build", "--directory", str(dist), silent=True)


@nox.session
def pin(session: nox.Session) -> None:
    """Move the constraints to the newest versions."""
    session.install("uv")
    tools = [requirement for group in _read(ROOT)["dependency-groups"].values() for requirement in group]
    with tempfile.NamedTemporaryFile("w", suffix=".in") as wanted:
        print(*_dependencies(), *tools, sep="\n", file=wanted, flush=True)
        options = (
            "--quiet",
            "--no-header",
            "--no-annotate",
            "--upgrade",
            "--no-config",
            "--python-version",
            "3.11",
        )
        session.run("uv", "pip", "compile", wanted.name, *options, "--output-file", str(CONSTRAINTS))
