"""Installs the applications at their pinned versions, once, into ``.nox/applications``."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from support.programs import require

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / ".nox/applications"


@contextmanager
def _step(folder, name, sources):
    """Yields whether the step is to be done, which it is unless it was done from these very sources."""
    folder.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    with (folder / f"{name}.stamp").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        yield stamp.read() != digest
        stamp.truncate(0)
        stamp.write(digest)


def _run(*arguments, cwd):
    done = subprocess.run(arguments, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, f"{arguments} failed:\n{done.stdout}{done.stderr}"


def python_with(application):
    """The interpreter of an environment that holds one application of ``pins/``, and nothing of ours."""
    folder, pins = CACHE / application, HERE / f"pins/{application}.txt"
    uv = (sys.executable, "-m", "uv", "--no-config")
    with _step(folder, "install", [pins]) as due:
        if due:
            _run(*uv, "venv", "--clear", "--python", sys.executable, "venv", cwd=folder)
            _run(*uv, "pip", "install", "--python", "venv", "--requirements", pins, cwd=folder)
    return folder / "venv/bin/python"


def bundle(family):
    """The folder with a script and a style sheet for each page of one folder of ``components/``."""
    npm = require(shutil.which("npm"), "Node.js and npm")
    folder, source = CACHE / family, HERE / "components" / family
    with _step(folder, "install", [source / "package.json"]) as due:
        if due:
            shutil.copy(source / "package.json", folder)
            _run(
                npm, "install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", cwd=folder
            )
    pages = sorted([*source.glob("*.js"), *source.glob("*.jsx")])
    with _step(folder, "bundle", [source / "package.json", *pages]) as due:
        if due:
            copies = [shutil.copy(page, folder) for page in pages]
            options = ("--bundle", "--minify", "--jsx=automatic", "--outdir=public")
            _run(folder / "node_modules/.bin/esbuild", *options, *copies, cwd=folder)
    return folder / "public"
