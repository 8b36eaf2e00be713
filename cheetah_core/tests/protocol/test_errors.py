"""Several errors at once."""

import subprocess
import sys

import pytest
import trio

from cheetah_core import ActionError, OutcomeUnknown, Refused, Unreachable, action
from cheetah_core.protocol import ungrouped
from cheetah_core.testing import open_harness


def raised(*errors):
    with pytest.raises(BaseException) as caught, ungrouped():
        raise BaseExceptionGroup("", [errors[0], BaseExceptionGroup("", errors[1:] or errors)])
    return caught.value


def test_errors_that_one_handler_would_catch_come_out_as_the_most_final_with_the_rest_as_notes():
    error = raised(Unreachable("the link broke"), Refused("unauthorized", "revoked"))
    assert (error.code, error.__notes__) == ("unauthorized", ["also: the link broke"])
    assert not hasattr(raised(ValueError("same"), ValueError("same")), "__notes__")


def test_a_bug_is_not_hidden_behind_an_error_that_would_be_retried():
    group = raised(Unreachable("the link broke"), bug := KeyError("bug"))
    assert group.subgroup(lambda error: error is bug) and group.subgroup(Unreachable)


def test_ctrl_c_stays_an_interrupt_and_carries_the_error():
    interrupt = raised(error := Refused("broken", "it broke"), KeyboardInterrupt())
    assert (type(interrupt), interrupt.__cause__.exceptions) == (KeyboardInterrupt, (error,))


@pytest.mark.parametrize(
    "second", ["KeyboardInterrupt()", "OSError(28, 'disk is full')", "Unreachable('away')"]
)
def test_the_command_line_shows_them_all(second):
    program = f"""
from cheetah_core.cli import _plugins, main
from cheetah_core.protocol import Refused, Unreachable, ungrouped
def fail(**_):
    with ungrouped():
        raise BaseExceptionGroup("", [Refused("no", "it was refused"), {second}])
_plugins.plugins.callback = fail
main()
"""
    done = subprocess.run([sys.executable, "-c", program, "plugins"], capture_output=True, text=True)
    first, other = done.stderr.strip().replace("\n\n", "\n").splitlines()
    assert (done.returncode, first) == (1, "cheetah: it was refused")
    assert other in ("Aborted!", "cheetah: disk is full", "cheetah: also: away")


async def test_a_handlers_doubt_outranks_its_other_errors_and_all_are_logged(caplog):
    @action(summary="Fail thrice.", schema=False)
    async def fail(ctx, params):
        await trio.lowlevel.checkpoint()
        raise ExceptionGroup("", [ActionError("a", "no"), KeyError("a bug"), OutcomeUnknown("b", "perhaps")])

    async with open_harness(actions=[fail]) as harness:
        assert (await harness.run("fail")).status == "unknown"
    assert "a bug" in caplog.text
