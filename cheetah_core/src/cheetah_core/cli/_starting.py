"""How an agent was started, and whether starting it so again would work. An upgrade uses this, so it needs no trio."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

CHECK_LIMIT_S = 120
UNREACHED = "not reached: "


@dataclass(frozen=True)
class Launch:
    """What a service manager runs. Links in ``argv`` are as they were given, and may lead elsewhere by now."""

    argv: Sequence[str] = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    cwd: str


def why_not(status: int | None, output: bytes) -> str | None:
    """What a run with ``--check`` found wrong, if anything. A status of None means that it never ended."""
    text = output.decode(errors="replace")
    if status is None:
        return f"its check did not finish within {CHECK_LIMIT_S} s"
    if status == 0:
        if unreached := re.search(rf"^server +{UNREACHED}(.*)", text, re.MULTILINE):
            return f"it did not reach the server: {unreached[1]}"
        if re.search(r"^agent +\S+ at ", text, re.MULTILINE):
            return None
        return "it is not enrolled" if "not enrolled" in text else "its check ended with no report"
    said = re.findall(r"^cheetah: (.*)", text, re.MULTILINE) or text.strip().splitlines()[-1:]
    if status < 0:
        return "; ".join([f"its check died of signal {-status}", *said])
    return "; ".join(said) or f"its check exited with status {status}"
