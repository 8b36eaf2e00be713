"""A TypeScript client, generated from a running server's OpenAPI."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.programs import require


@pytest.mark.timeout(300)
def test_it_compiles_strictly_with_no_any_and_runs_a_command(deployment, start, tmp_path):
    npm, node = (require(shutil.which(name), "Node.js and npm") for name in ("npm", "node"))
    project = shutil.copytree(Path(__file__).parent, tmp_path / "client")

    def run(*line):
        done = subprocess.run(line, cwd=project, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(
        npm, "install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline"
    )
    api = start()
    deployment.start_agent("web-1", "--allow", "exec")
    for name, path in (("server", "/openapi.json"), ("agent", "/v1/agents/web-1/openapi.json")):
        (project / f"{name}.json").write_text(json.dumps(api("GET", path)))
        run("node_modules/.bin/openapi-typescript", f"{name}.json", "--output", f"{name}.ts")
        code = re.sub(
            r'/\*.*?\*/|"(?:[^"\\]|\\.)*"', "", (project / f"{name}.ts").read_text(), flags=re.DOTALL
        )
        assert not re.findall(r".*\bany\b(?!\??:).*", code)
    run("node_modules/.bin/tsc")
    assert json.loads(run(node, "caller.js", api.url, api.token)) == {
        "stdout": "typed",
        "events": ["command.ended"],
        "code": "agent_not_found",
    }
