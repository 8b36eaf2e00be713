"""For plugins that run programs: start one in a clean state, and end all that it started."""

from ._child import Child, end_leftovers, kept_from_outliving, start
from ._ending import Mark
from ._environment import inherited_environment, log_withheld
from ._own import prepare_process

__all__ = [
    "Child",
    "Mark",
    "end_leftovers",
    "inherited_environment",
    "kept_from_outliving",
    "log_withheld",
    "prepare_process",
    "start",
]
