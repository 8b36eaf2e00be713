"""The ``cheetah`` script, the agent's subcommands, and what our other packages' subcommands share."""

from typing import TYPE_CHECKING

from .._lazy import lazy_names

if TYPE_CHECKING:
    from .._agent.enrolment import host_name as host_name
    from .._execution.runtime import open_parser_engines as open_parser_engines
    from ._agent import check_agent as check_agent
    from ._agent import load_config as load_config
    from ._agent import policy_options as policy_options
    from ._agent import run_until_signalled as run_until_signalled
    from ._main import main as main
    from ._script import echo_json as echo_json
else:
    __getattr__, __dir__, __all__ = lazy_names(
        __name__,
        {
            ".._agent.enrolment": ["host_name"],
            ".._execution.runtime": ["open_parser_engines"],
            "._agent": ["check_agent", "load_config", "policy_options", "run_until_signalled"],
            "._main": ["main"],
            "._script": ["echo_json"],
        },
    )
