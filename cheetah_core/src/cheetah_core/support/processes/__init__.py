"""For plugins that run programs: start one in a clean state, and end all that it started."""

from typing import TYPE_CHECKING

from ..._lazy import lazy_names

if TYPE_CHECKING:
    from ._child import Child as Child
    from ._child import end_leftovers as end_leftovers
    from ._child import kept_from_outliving as kept_from_outliving
    from ._child import start as start
    from ._ending import Mark as Mark
    from ._environment import inherited_environment as inherited_environment
    from ._environment import log_withheld as log_withheld
    from ._environment import original_environment as original_environment
    from ._environment import take_variable as take_variable
    from ._own import prepare_process as prepare_process

__getattr__, __dir__, __all__ = lazy_names(
    __name__,
    {
        "._child": ["Child", "end_leftovers", "kept_from_outliving", "start"],
        "._ending": ["Mark"],
        "._environment": ["inherited_environment", "log_withheld", "original_environment", "take_variable"],
        "._own": ["prepare_process"],
    },
)
