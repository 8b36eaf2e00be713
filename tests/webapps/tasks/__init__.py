"""The tasks, by name. None sleeps, and none has CSS that a person could not have guessed."""

from ..task import Task
from . import components, datasette, django, jupyterlab

TASKS = {
    name: value
    for module in (django, datasette, jupyterlab, components)
    for name, value in vars(module).items()
    if isinstance(value, Task)
}
