"""The manual agrees with the code: its examples run, its links lead somewhere and its reference is current."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from support.deployment import CHEETAH, Deployment, environment

from cheetah_core import Refused
from cheetah_core.protocol import Capture, validate

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(sh|python) runnable\n(.*?)^```", re.MULTILINE | re.DOTALL)
EMBEDDED = next(block for block in BLOCK.findall(PAGES[0].read_text()) if block[0] == "sh")


@pytest.fixture(scope="module")
def fleet(shop, tmp_path_factory):
    """The agents that the manual speaks of. Their nginx and systemctl do nothing, and succeed."""
    with Deployment(tmp_path_factory.mktemp("fleet")) as deployment:
        (programs := deployment.folder / "bin").mkdir()
        for name in ("nginx", "systemctl"):
            (programs / name).symlink_to(shutil.which("true"))
        deployment.start_server()
        for name in ("web-1", "web-2"):
            policy = ("--allow", "exec", "--allow", "plugin:console-fs", "--root", ".")
            deployment.start_agent(
                name, *policy, labels={"role": "web"}, env={"PATH": f"{programs}:{os.environ['PATH']}"}
            )
        deployment.start_agent("shop", "--allow", "plugin:browser-control,capture", "--origin", shop)
        yield deployment


def run_block(language, text, shop, folder, **env):
    for name in ("docs", "plugins"):
        if not (folder / name).exists():
            (folder / name).symlink_to(ROOT / name)
    env = environment(
        folder / "home", PATH=f"{Path(CHEETAH).parent}:{os.environ['PATH']}", no_proxy="*", **env
    )
    program = ["bash", "-euo", "pipefail", "-c"] if language == "sh" else [sys.executable, "-c"]
    line = [*program, text.replace("http://127.0.0.1:8000", shop)]
    done = subprocess.run(line, cwd=folder, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"


def test_the_readmes_page_example_needs_no_server(shop, tmp_path):
    run_block(*EMBEDDED, shop, tmp_path)
    assert (tmp_path / "page.png").read_bytes().startswith(b"\x89PNG")
    product = {"name": "Trail kettle", "price": 24.5, "grams": 142, "in_stock": True}
    assert json.loads((tmp_path / "product.json").read_text()) == product


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.stem
)
def test_the_examples_run(page, fleet, shop, tmp_path):
    for block in (block for block in BLOCK.findall(page.read_text()) if block != EMBEDDED):
        run_block(*block, shop, tmp_path, CHEETAH_URL=fleet.login.url, CHEETAH_TOKEN=fleet.login.token)


def test_ci_runs_the_readmes_test_command():
    assert f"```sh\n{(ROOT / '.ci/run').read_text().splitlines()[-1]}\n```" in PAGES[0].read_text()


def test_every_link_leads_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
                ], (page, anchor)


def test_the_reference_and_the_sdks_types_are_what_the_code_generates(tmp_path):
    # In a process of its own, since click remembers how other tests called its commands.
    subprocess.run([sys.executable, ROOT / "tests/reference.py", tmp_path], check=True)
    fresh = {path.relative_to(tmp_path): path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert Path("contrib/sdk/src/cheetah_sdk/actions.py") in fresh and len(fresh) > 5
    assert [str(name) for name in fresh if (ROOT / name).read_text() != fresh[name]] == [], (
        "run `nox -s docs`"
    )


def test_every_field_of_every_message_is_explained():
    rows = re.findall(r"^\| `.*", (ROOT / "docs/reference/messages.md").read_text(), re.MULTILINE)
    assert len(rows) > 100
    assert [row for row in rows if row.endswith("|  |")] == []


def test_the_published_capture_vectors_hold_for_the_validator_and_the_schema():
    text = (ROOT / "docs/reference/capture-vectors.json").read_text()
    schema = jsonschema.Draft202012Validator(
        json.loads((ROOT / "docs/reference/capture.schema.json").read_text())
    )
    for vector in json.loads(
        text, object_hook=lambda value: "x" * value["$repeat"] if "$repeat" in value else value
    )["vectors"]:
        try:
            accepted = bool(validate(Capture, vector["capture"]))
        except Refused:
            accepted = False
        assert accepted == vector["valid"], vector["name"]
        assert vector.get("beyond_schema") or schema.is_valid(vector["capture"]) == vector["valid"], vector[
            "name"
        ]
