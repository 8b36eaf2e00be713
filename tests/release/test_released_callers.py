"""The released SDK and command line, with a login that the release stored, under today's server."""

import json
import random
import textwrap

import pytest

from release.mixed import COUNT, COUNTED, RELEASED, RELEASED_PYTHON, TODAYS, Mixed, run

PROGRAM = """
import json
from cheetah_sdk import *

with Client() as client:
{}
print(json.dumps(answer))
"""


@pytest.fixture(scope="module")
def site(new_database, tmp_path_factory):
    with Mixed(tmp_path_factory.mktemp("site"), new_database()) as site:
        site.serve(RELEASED)
        run(RELEASED, site.folder / "ada", "login", site.url, input=site.token("ada"))
        site.serve(TODAYS)
        site.enrol(TODAYS, "web-1", labels={"role": "web"})
        yield site


@pytest.fixture
def sdk(site, tmp_path):
    """Runs lines that have a ``client``, and returns their ``answer``."""

    def sdk(lines):
        program = PROGRAM.format(textwrap.indent(textwrap.dedent(lines), "    "))
        return json.loads(run(RELEASED_PYTHON, site.folder / "ada", "-c", program, cwd=tmp_path).stdout)

    return sdk


@pytest.fixture
def cli(site, tmp_path):
    return lambda *arguments, **options: run(
        RELEASED, site.folder / "ada", *arguments, cwd=tmp_path, **options
    )


def test_the_sdk_calls_and_reads_history(sdk):
    answer = sdk(f"""
        record = client.call("web-1", "exec", {{"command": "{COUNT}; exit 3"}}, SendOptions(tags=["counted"]))
        answer = [
            [record.caller, record.status, record.exit_code],
            client.history.read_blob(record.id, record.payload["stdout_blob"]["sha256"]).decode(),
            [each["id"] for each in client.history.list(tag="counted")] == [record.id],
            client.history.get(record.id) == record,
        ]
    """)
    assert answer == [["ada", "applied", 3], COUNTED.decode(), True, True]


def test_the_sdk_sends_follows_and_cancels(site, sdk):
    answer = sdk(f"""
        command = client.send("web-1", "exec", {{"command": "echo begun; {site.gate("sent")}"}})
        first = output_bytes(next(command.progress())).decode()
        client.command(command.id).cancel()
        answer = [first, command.wait().status, command.result().payload["stdout"]]
    """)
    assert answer == ["begun\n", "cancelled", "begun"]


def test_the_sdk_runs_a_job(sdk):
    answer = sdk("""
        job = client.start_job("role=web", [Step("exec", {"command": f"echo {n}; exit {n}"}) for n in (0, 3, 0)])
        answer = [
            [[record.payload["stdout"], record.exit_code] for record in job.records()],
            [[agent["name"], agent["state"]] for agent in job.wait()["agents"]],
        ]
    """)
    assert answer == [[["0", 0], ["3", 3]], [["web-1", "failed"]]]


def test_the_sdk_uploads_and_downloads(site, sdk, tmp_path):
    (tmp_path / "sent").write_bytes(content := random.randbytes(3_000_000))
    sdk("""
        client.upload("web-1", "sent", "by-sdk/")
        client.download("web-1", "by-sdk", "back")
        answer = None
    """)
    assert (site.root / "by-sdk/sent").read_bytes() == (tmp_path / "back/sent").read_bytes() == content


def test_the_command_line_runs_a_program_and_finds_it_in_history(cli):
    line = f"{COUNT}; echo done >&2; exit 3"
    done = cli("exec", "--on", "web-1", "--tag", "by-cli", "--", "sh", "-c", line, status=3)
    assert (done.stdout, done.stderr) == (COUNTED.decode(), "done\n")
    [found] = json.loads(cli("history", "--tag", "by-cli", "--json").stdout)["commands"]
    assert (found["caller"], found["exit_code"], found["params"]["argv"]) == ("ada", 3, ["sh", "-c", line])


def test_the_command_line_detaches_from_a_job_and_attaches_again(cli, tmp_path):
    (tmp_path / "job.toml").write_text('[[steps]]\naction = "exec"\nparams = { command = "expr 600 + 54" }\n')
    job = cli("jobs", "run", "job.toml", "--on", "role=web", "--detach").stdout.strip()
    assert "654" in cli("jobs", "attach", job).stdout.split()


def test_the_command_line_copies_both_ways(site, cli, tmp_path):
    (tmp_path / "sent").write_bytes(content := random.randbytes(3_000_000))
    cli("cp", "sent", "web-1:by-cli/")
    cli("cp", "web-1:by-cli/sent", "back")
    assert (site.root / "by-cli/sent").read_bytes() == (tmp_path / "back").read_bytes() == content


def test_todays_command_line_takes_the_same_login(site):
    done = run(TODAYS, site.folder / "ada", "run", "ping", "--on", "web-1", "--json")
    assert json.loads(done.stdout)["caller"] == "ada"


STEPS = """\
[[steps]]
action = "write_file"
params = { path = "{{ page }}.txt", content = "{{ agent.name }} {{.Id}}" }

[[steps]]
action = "exec"
params = { command = "cat '{{ page }}.txt'; echo $A; exit 3", env = { A = "{{ a" } }
target = { flow_id = 1 }
timeout = "30s"

[[steps]]
action = "ping"
"""


def test_a_released_steps_file_means_the_same_to_todays_command_line(site, tmp_path):
    (tmp_path / "steps.toml").write_text(STEPS)
    line = ("jobs", "run", tmp_path / "steps.toml", "--on", "role=web", "--json")
    for program in (RELEASED, TODAYS):
        written, read = json.loads(run(program, site.folder / "ada", *line, status=1).stdout)["records"]
        assert written["payload"]["path"] == str(site.root / "{{ page }}.txt")
        assert (read["payload"]["stdout"], read["exit_code"]) == ("{{ agent.name }} {{.Id}}{{ a", 3)
        assert (read["target"], read["timeout_ms"]) == ({"flow_id": 1}, 30_000)
