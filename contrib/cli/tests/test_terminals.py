"""``exec -t``, ``shell`` and ``attach``, on a real terminal."""

import os
import re
import select
import signal
import subprocess
import termios
from contextlib import ExitStack

import pytest
from support.deployment import CHEETAH, PATIENCE_S, environment

TERMINAL = ("exec", "-t", "--on", "web-1", "--shell", "--")


class Screen:
    def __init__(self, stack, home, arguments):
        self.master, self.slave = os.openpty()
        for descriptor in (self.master, self.slave):
            stack.callback(os.close, descriptor)
        termios.tcsetwinsize(self.master, (31, 97))
        self.modes, self.text = termios.tcgetattr(self.slave), ""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", CHEETAH, *arguments],
            env=environment(home, TERM="vt220"),
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
        )
        stack.enter_context(self.process)
        stack.callback(self.process.kill)

    def expect(self, pattern):
        while not (found := re.search(pattern, self.text)):
            assert select.select([self.master], [], [], PATIENCE_S)[0], f"no {pattern!r} in {self.text!r}"
            self.text += os.read(self.master, 65536).decode(errors="replace")
        self.text = self.text[found.end() :]
        return found

    def type(self, text):
        os.write(self.master, text.encode())

    def status(self):
        """Once it has ended, and left the terminal as it was."""
        status = self.process.wait(PATIENCE_S)
        assert termios.tcgetattr(self.slave) == self.modes
        return status


@pytest.fixture
def screen(home):
    with ExitStack() as stack:
        yield lambda *arguments, home=home: Screen(stack, home, arguments)


def test_size_term_resizes_and_ctrl_c_reach_the_program(fleet, screen):
    line = "trap 'stty size' WINCH; trap 'exit 7' INT; stty size; echo $TERM; while :; do sleep 0.05; done"
    terminal = screen(*TERMINAL, line)
    terminal.expect("31 97\r\nvt220\r\n")
    termios.tcsetwinsize(terminal.master, (40, 120))
    terminal.expect("40 120")
    terminal.type("\x03")
    assert terminal.status() == 7


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGQUIT])
def test_a_signal_cancels_and_restores_the_terminal(fleet, screen, number):
    terminal = screen(*TERMINAL, "echo up; sleep 300")
    terminal.expect("up")
    terminal.process.send_signal(number)
    terminal.expect("cancelled")
    assert terminal.status() == 255


def test_what_is_shown_is_recorded_and_what_is_only_typed_is_not(fleet, screen, cli):
    terminal = screen(
        *TERMINAL, "echo $CHEETAH_COMMAND_ID; read a; stty -echo; echo word?; read b; echo ${#b}"
    )
    command = terminal.expect("[0-9a-f]{24}")[0]
    terminal.type("shown\r")
    terminal.expect(r"word\?")
    terminal.type("hunter2\r")
    assert terminal.status() == 0
    assert cli("attach", command).out.split() == [command, "shown", "word?", "7"]


def test_a_shell_outlives_the_server_and_its_caller(deployment, screen):
    server = deployment.start_server()
    deployment.start_agent("a", "--allow", "exec", env={"HOME": str(deployment.root)})
    terminal = screen("shell", "a", home=deployment.home)
    terminal.type("kept=41; echo $CHEETAH_COMMAND_ID\r")
    command = terminal.expect("[0-9a-f]{24}")[0]
    server.kill()
    terminal.type("echo $((kept + 1))\r")
    server.start()
    terminal.expect(r"\b42\r")
    terminal.type("~.")
    terminal.expect(f"cheetah attach {command}")
    assert terminal.status() == 255
    terminal = screen("attach", command, home=deployment.home)
    terminal.expect(r"\b42\r")
    terminal.type("exit $kept\r")
    assert terminal.status() == 41


def test_lines_typed_at_a_program_without_a_terminal_reach_it(fleet, screen):
    terminal = screen("exec", "--on", "web-1", "--", "tr", "a-z", "A-Z")
    terminal.type("typed\r\x04")
    terminal.expect("TYPED")
    assert terminal.status() == 0


def test_piped_input_ends_on_a_terminal_too(fleet, cli):
    assert cli(*TERMINAL, "test -t 0 && wc -c", stdin=b"abc").out == "abc3\r\n"


def test_a_terminal_that_is_not_kept_can_be_taken_up_again(fleet, screen):
    first = screen("exec", "--no-keep", *TERMINAL[1:], 'echo up; read line; echo "got $line"; exit 4')
    first.expect("up")
    first.type("~.")
    second = screen("attach", first.expect(r"cheetah attach (\w+)`")[1])
    second.type("more\n")
    second.expect("got more")
    assert second.status() == 4
