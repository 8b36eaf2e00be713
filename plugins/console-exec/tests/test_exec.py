"""Starting a program, and what comes back."""

import base64
import os
import shutil
import sys
from pathlib import Path

import pytest

from cheetah_core.protocol import MASK, mask_params
from cheetah_core.testing import check_actions, check_descriptors

MIB = 1024 * 1024


def streamed(result, stream):
    return b"".join(
        event["text"].encode() if "text" in event else base64.b64decode(event["base64"])
        for event in result.progress
        if event["stream"] == stream
    )


async def test_the_plugin_conforms(harness):
    await check_actions(harness)
    everything = {
        "argv": ["cat"],
        "cwd": ".",
        "env": {},
        "stdin": "a",
        "stdin_encoding": "utf-8",
        "timeout_ms": 9e3,
    }
    await check_descriptors(harness, [("exec", {"command": "true"}), ("exec", everything)])


async def test_a_shell_line_is_applied_whatever_its_exit_code(harness):
    line = "echo ' out ' | tr o O; echo ' err ' >&2; exit 3"
    result = await harness.run("exec", {"command": line})
    assert result.status == "applied"
    assert result.payload == {
        "command": line,
        "stdout": "Out",
        "stderr": "err",
        "stdout_bytes": 6,
        "stderr_bytes": 6,
        "exit_code": 3,
        "signal": None,
        "truncated": False,
        "lossy": False,
    }
    assert (streamed(result, "stdout"), streamed(result, "stderr")) == (b" Out \n", b" err \n")


async def test_argv_meets_no_shell(harness):
    result = await harness.run("exec", {"argv": ["printf", "%s|", "$HOME; *", "", "a b"]})
    assert result.payload["stdout"] == "$HOME; *||a b|"
    assert result.payload["command"] == "printf '%s|' '$HOME; *' '' 'a b'"


async def test_the_program_gets_its_own_name_and_any_variable(harness):
    params = {"argv": ["cat", "/proc/self/cmdline", "/proc/self/environ"], "env": {"odd.name": "1"}}
    words = (await harness.run("exec", params)).payload["stdout"].split("\0")
    assert (words[:3], "odd.name=1" in words) == (params["argv"], True)


async def test_it_runs_in_the_workdir_or_in_cwd(harness, tmp_path):
    (tmp_path / "sub").mkdir()
    for cwd, expected in ((None, tmp_path), ("sub", tmp_path / "sub"), ("/", "/")):
        assert (await harness.run("exec", {"command": "pwd", "cwd": cwd})).payload["stdout"] == str(expected)


@pytest.mark.parametrize(
    ("params", "code"),
    [
        ({}, "missing_param"),
        ({"command": ""}, "missing_param"),
        ({"command": 1}, "invalid_param"),
        ({"command": "a\0"}, "invalid_param"),
        ({"argv": []}, "invalid_param"),
        ({"command": "true", "argv": ["true"]}, "invalid_param"),
        ({"command": "true", "env": {"A=B": "c"}}, "invalid_param"),
        ({"command": "true", "stdin": "a!", "stdin_encoding": "base64"}, "invalid_param"),
        ({"command": "true", "stdin_encoding": "hex"}, "invalid_encoding"),
        *(({"command": "true", "timeout_ms": bad}, "invalid_timeout") for bad in (0, -1, "5", True, 10**400)),
    ],
)
async def test_bad_params_start_nothing(harness, params, code):
    result = await harness.run("exec", params)
    assert (result.code, result.started) == (code, False)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"argv": ["no-such-program"]}, "no-such-program: No such file"),
        ({"argv": ["./script"]}, "./script: No such file"),
        ({"argv": ["/"]}, "Permission denied"),
        ({"command": "true", "cwd": "nowhere"}, "nowhere: No such file"),
        ({"argv": ["true", "x" * 200_000]}, "131,071 bytes"),
    ],
)
async def test_a_program_that_cannot_start_is_an_exec_error(harness, tmp_path, params, cause):
    (tmp_path / "script").write_text("#!/no/such/interpreter")
    (tmp_path / "script").chmod(0o755)
    before = len(os.listdir("/proc/self/fd"))
    result = await harness.run("exec", params)
    assert result.code == "exec_error"
    assert cause in result.error.message
    assert len(os.listdir("/proc/self/fd")) == before


async def test_env_is_added_and_the_agents_secrets_are_not_inherited(open_agent, monkeypatch):
    monkeypatch.setenv("CHEETAH_TOKEN", "secret")
    monkeypatch.setenv("INHERITED", "yes")
    params = {"command": "echo $INHERITED $GIVEN ${CHEETAH_TOKEN-unset}", "env": {"GIVEN": "too"}}
    async with open_agent() as harness:
        assert (await harness.run("exec", params)).payload["stdout"] == "yes too unset"


async def test_env_and_stdin_are_masked(harness):
    params = {"command": "cat", "env": {"A": "b"}, "stdin": "c"}
    assert mask_params(params, harness.descriptors["exec"]) == {"command": "cat", "env": MASK, "stdin": MASK}


async def test_stdin_is_empty_unless_given(harness):
    payload = (await harness.run("exec", {"command": "cat"})).payload
    assert (payload["exit_code"], payload["stdout"]) == (0, "")


async def test_stdin_larger_than_a_pipe_arrives_whole_or_may_go_unread(harness):
    data = bytes(range(256)) * 2000
    given = {"stdin": base64.b64encode(data).decode(), "stdin_encoding": "base64"}
    assert streamed(await harness.run("exec", {"argv": ["cat"], **given}), "stdout") == data
    assert (await harness.run("exec", {"argv": ["true"], **given})).payload["exit_code"] == 0


async def test_output_streams_while_the_program_runs(harness, tmp_path):
    os.mkfifo(tmp_path / "gate")
    gate = os.open(tmp_path / "gate", os.O_RDWR)
    command = harness.send("exec", {"command": r"printf 'caf\303'; read x < gate; printf '\251'"})
    assert await command.until_progress() == [{"stream": "stdout", "text": "caf"}]
    os.write(gate, b"\n")
    result = await command.wait()
    os.close(gate)
    assert result.progress[1:] == [{"stream": "stdout", "text": "é"}]
    assert (result.payload["stdout"], result.payload["lossy"]) == ("café", False)


@pytest.mark.parametrize(("text", "exact"), [(r"a\377b", b"a\xffb"), (r"a\303", b"a\xc3")])
async def test_output_that_is_not_text_is_flagged_and_kept_exactly(harness, text, exact):
    result = await harness.run("exec", {"command": f"printf '{text}'"})
    assert (result.status, result.payload["lossy"]) == ("applied", True)
    assert result.payload["stdout"] == exact.decode(errors="replace")
    assert harness.blobs[result.payload["stdout_blob"]["sha256"]] == streamed(result, "stdout") == exact


@pytest.mark.parametrize(
    ("out", "err", "kept"),
    [
        (MIB, 0, (MIB, 0)),
        (MIB + 1, 0, (MIB, 0)),
        (5, 2 * MIB, (5, MIB - 5)),
        (MIB, MIB, (MIB // 2, MIB // 2)),
    ],
)
async def test_the_streams_share_one_mebibyte_and_the_rest_is_a_blob(harness, out, err, kept):
    program = f"import sys; sys.stdout.write('o' * {out}); sys.stderr.write('e' * {err})"
    payload = (await harness.run("exec", {"argv": [sys.executable, "-Sc", program]})).payload
    assert payload["truncated"] == (kept != (out, err))
    for name, whole, size in (("stdout", b"o" * out, kept[0]), ("stderr", b"e" * err, kept[1])):
        assert (payload[name].encode(), payload[f"{name}_bytes"]) == (whole[:size], len(whole))
        if size < len(whole):
            assert harness.blobs[payload[f"{name}_blob"]["sha256"]] == whole


async def test_death_by_signal_is_reported(harness):
    result = await harness.run("exec", {"command": "kill -9 $$"})
    assert (result.status, result.payload["signal"], result.payload["exit_code"]) == (
        "applied",
        "SIGKILL",
        137,
    )


async def test_a_program_that_prints_without_end_is_stopped(open_agent):
    async with open_agent(max_output_bytes=100_000) as harness:
        result = await harness.run("exec", {"argv": ["yes"]})
    assert (result.code, result.payload["signal"]) == ("output_too_large", "SIGTERM")
    assert "max_output_bytes" in result.error.message


async def test_output_that_follows_the_exit_is_kept(harness):
    payload = (
        await harness.run("exec", {"argv": ["bash", "-c", "exec > >(sleep 0.3; cat); echo one"]})
    ).payload
    assert (payload["stdout"], "output_open" in payload) == ("one", False)


@pytest.mark.parametrize("size", [144_000, 800_000])
async def test_a_line_longer_than_one_argument_runs_as_a_short_one_does(harness, size):
    text = "é$'\"" * (size // 5)
    line = f"echo $# $0; cat; wc -c <<'END'\n{text}\nEND\nexit 3"
    payload = (await harness.run("exec", {"command": line, "stdin": "in\n"})).payload
    assert (payload["stdout"], payload["exit_code"]) == (f"0 /bin/sh\nin\n{size + 1}", 3)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda elf: elf[:4] + b"\nexit 0\n", "Exec format error"),
        (lambda elf: elf[:18] + b"\x16\0" + elf[20:], "Exec format error"),
        (lambda elf: elf[:16] + b"\1\0" + elf[18:], "Exec format error"),
        (lambda elf: elf[:200], "Exec format error"),
        (lambda elf: elf[:5000], "cut short"),
        (lambda elf: elf.replace(b"/ld-", b"/no-", 1), "No such file"),
    ],
    ids=["garbage", "architecture", "object file", "half a header", "truncated", "loader"],
)
async def test_a_binary_that_cannot_be_loaded_is_an_exec_error(harness, tmp_path, spoil, cause):
    program = tmp_path / "program"
    program.write_bytes(spoil(Path("/bin/true").read_bytes()))
    program.chmod(0o755)
    os.utime(program, (0, 0))
    result = await harness.run("exec", {"argv": ["./program"]})
    assert (result.status, result.code) == ("failed", "exec_error")
    assert cause in result.error.message


async def test_a_binary_that_is_still_being_written_is_an_exec_error(harness, tmp_path):
    with open(shutil.copy("/bin/true", tmp_path), "ab"):
        assert "busy" in (await harness.run("exec", {"argv": ["./true"]})).error.message


async def test_exec_declares_that_its_exit_code_is_part_of_the_outcome(harness):
    assert harness.descriptors["exec"]["traits"]["exit_code"] == "exit_code"
