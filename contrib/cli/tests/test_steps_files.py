import pytest

DEPLOY = """\
[vars]
version = "1"

[[steps]]
name = "upload"
copy = { from = "app-{{ version }}.txt", to = "{{ agent.name }}/{{ agent.labels.role }}/" }

[[steps]]
name = "health"
action = "exec"
params = { command = "cat $NAME/web/app-{{ version }}.txt; test {{ agent.name }} = web-1" }
retries = 1
retry_delay = "1ms"

[[on_failure]]
action = "exec"
params = { argv = ["echo", "undo {{ version }}"] }
"""


def test_a_deploy_ships_a_file_fills_in_names_and_is_shown_as_a_grid(fleet, cli, tmp_path):
    (tmp_path / "ops").mkdir()
    (tmp_path / "ops/deploy.toml").write_text(DEPLOY)
    (tmp_path / "ops/app-2 {{b}}; c.txt").write_text("shipped\n")
    run = ("jobs", "run", "ops/deploy.toml", "--on", "role=web", "--var", "version=2 {{b}}; c")
    stored = {path for path in (fleet.home).rglob("blobs/**/*") if path.is_file()}
    assert "exec (on_failure)" in cli(*run, "--dry-run").out
    assert not (fleet.root / "web-1").exists()
    assert {path for path in fleet.home.rglob("blobs/**/*") if path.is_file()} <= stored
    done = cli(*run, status=1)
    assert {path for path in fleet.home.rglob("blobs/**/*") if path.is_file()} - stored
    assert done.err.count("web-2: step 2 (health) failed 2 times; on_failure follows") == 1
    assert "web-2 | undo 2 {{b}}; c\n" in done.out
    assert "web-2: step 2 of 2, health: applied, exit code 1, at attempt 2; on_failure ran\n" in done.out

    job = done.out.split()[-1]
    shown = [" ".join(line.split()) for line in cli("jobs", "show", job).out.splitlines()]
    assert shown[3:6] == [
        "AGENT STATE upload health on_failure: exec WHY",
        "web-1 succeeded ok ok -",
        "web-2 failed ok exit 1 (try 2) ok step 2 (health) failed 2 times",
    ]
    assert shown[shown.index("web-2: applied, exit code 1") + 1] == "shipped"
    assert "web-1 |" not in cli("jobs", "retry", job, "--steps", run[2], *run[-2:], status=1).out


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("retries", "retrys", "unknown key 'steps.1.retrys'; did you mean 'retries'"),
        ("from =", "form =", "unknown key 'steps.0.copy.form'; did you mean 'from'"),
        ("[[on_failure]]", "[on_failure]", "on_failure: each step's heading takes two brackets"),
        ('"1"', "1.10", "vars.version: put it in quotes"),
        ('"1"', '"11"', "steps.0.copy.from: there is no ./app-11.txt; did you mean 'app-1.txt'"),
        ('"1"', '"/../x"', "steps.0.copy.from: {{ version }} would add a `..` step"),
        ('app-{{ version }}.txt",', 'app-{{ agent.name }}",', "steps.0.copy.from: it takes only [vars]"),
        ("labels.role", "labels.rol", "steps.0.copy.to: web-1 has no label 'rol'; did you mean 'role'"),
        ('"exec"', '"exce"', "steps.1.action: none of the agents has the action 'exce'; did you mean 'exec'"),
        ("argv", "args", "on_failure.0.params.args: exec has no such param; did you mean 'argv'"),
        ('["echo", "undo {{ version }}"]', '"undo"', "on_failure.0.params.argv: it should be a list"),
        ('["echo", "undo {{ version }}"]', "2027-01-02", "on_failure.0.params.argv: JSON has no such value"),
        (
            "undo {{ version",
            "undo {{ verison",
            "params.argv.1: unknown name 'verison'; did you mean 'version'",
        ),
        ('"echo",', '"sh", "-c",', "on_failure.0.params.argv: a value cannot be kept one word in the script"),
        (
            "{ argv",
            "{ env.PORT = 80, argv",
            "on_failure.0.params: exec: env.PORT: Input should be a valid string",
        ),
        ("{ argv", "{ command = 'a', argv", "on_failure.0.params: exec: "),
        ("retries = 1", "cwd = '.'", "steps.1: 'cwd' is a param, so write it as params.cwd"),
        ("[vars]", "batch = 2\n[vars]", "'batch' is given on the command line, as --batch"),
        ('"health"', '"upload"', "steps.1.name: an earlier step is named 'upload' too"),
        ("retries = 1", "retries = -1", "steps.1.retries: Input should be greater than or equal to 0"),
    ],
)
def test_a_mistake_is_refused_with_the_file_and_the_key(fleet, cli, tmp_path, right, wrong, words):
    (tmp_path / "app-1.txt").touch()
    (tmp_path / "deploy.toml").write_text(DEPLOY.replace(right, wrong))
    before = fleet.request("GET", "/v1/jobs")
    said = cli("jobs", "run", "deploy.toml", "--on", "role=web", status=2).err
    assert "deploy.toml: " in said and words in said
    assert len(fleet.request("GET", "/v1/jobs")["jobs"]) == len(before["jobs"])


def test_a_variable_must_be_the_files_own(fleet, cli, tmp_path):
    run = ("jobs", "run", "deploy.toml", "--on", "web-1")
    (tmp_path / "deploy.toml").write_text(DEPLOY)
    assert "did you mean 'version'" in cli(*run, "--var", "verison=2", status=2).err
    (tmp_path / "deploy.toml").write_text(DEPLOY.replace('"app-{{ version }}.txt"', '"./{{ version }}"'))
    assert "copy.from: {{ version }} is empty" in cli(*run, "--var", "version=", status=2).err
    (tmp_path / "deploy.toml").write_text(
        '[[steps]]\naction = "exec"\nparams.argv = ["echo", "{{.Id}} {{ v }}"]'
    )
    assert "has no [vars] table" in cli(*run, "--var", "v=2", status=2).err
    assert "web-1 | {{.Id}} {{ v }}\n" in cli(*run).out
