"""What a task is."""

from collections.abc import Callable
from dataclasses import dataclass

from support.deployment import until

_VERDICT_S = 10


@dataclass(frozen=True)
class Task:
    """``goal`` is all that a person is told, at ``path``. ``steps(tab)`` does it, and returns any answer."""

    name: str
    application: type
    path: str
    goal: str
    is_done: Callable  # Of the application and the answer.
    steps: Callable

    def judge(self, application, answer=None):
        """Fail unless the application's state says that it was done. A page may still be sending that."""
        until(lambda: self.is_done(application, answer), f"the application to show: {self.goal}", _VERDICT_S)


def task(application, path, goal, is_done):
    return lambda steps: Task(steps.__name__, application, path, goal, is_done, steps)
