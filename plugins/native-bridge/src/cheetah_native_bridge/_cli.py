"""``cheetah bridge``."""

import logging
import sys
from dataclasses import asdict

import click
import trio

from cheetah_core.cli import echo_json
from cheetah_core.support import check_settings, printable

from ._conformance import Finding, check_bridge
from ._settings import BridgeSettings


@click.group()
def bridge() -> None:
    """Work with programs that serve actions to an agent."""


@bridge.command(context_settings={"allow_interspersed_args": False})
@click.option("--timeout", default=10.0, show_default=True, help="Seconds to start, or to answer.")
@click.option("--grace", default=3.0, show_default=True, help="Seconds to answer a cancel, or to exit.")
@click.option("--prefix", default="", help="The prefix that the agent will give the bridge.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@click.argument("command", nargs=-1, required=True, metavar="-- PROGRAM [ARGS]...")
def check(command: tuple[str, ...], timeout: float, grace: float, prefix: str, as_json: bool) -> None:
    """Test a program against the bridge protocol. Exits with 1 if a check fails.

    It starts and kills the program several times, and really runs the examples in its description.

    \b
    Example:
      cheetah bridge check -- node logs.js /var/log
    """
    table = {"command": command, "startup_timeout_s": timeout, "grace_s": grace, "prefix": prefix}
    findings: list[Finding] = []
    logging.getLogger("cheetah.bridge").addHandler(logging.NullHandler())  # The checks cause restarts.

    def report(finding: Finding) -> None:
        findings.append(finding)
        if not as_json:
            detail = f": {printable(finding.detail)}" if finding.detail else ""
            click.echo(f"{finding.outcome}  {finding.check}{detail}")

    trio.run(check_bridge, check_settings(BridgeSettings, table, "bridge check"), report)
    passed = all(finding.outcome != "fail" for finding in findings)
    if as_json:
        echo_json({"passed": passed, "checks": [asdict(finding) for finding in findings]})
    sys.exit(0 if passed else 1)
