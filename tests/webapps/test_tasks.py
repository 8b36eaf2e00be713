import pytest

from .conftest import AGENT
from .tab import open_tab
from .tasks import TASKS

# These need only what installs in a few seconds. `nox -s webapps` runs the rest.
QUICK = {"choose_an_author_by_autocomplete", "two_users_at_once", "write_rich_text", "drag_and_drop_a_card"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.webapps) for name in TASKS]
)
def test_the_application_shows_that_the_task_was_done(name, applications, client):
    task = TASKS[name]
    application = applications.prepare(task)
    assert not task.is_done(application, None)
    with open_tab(client, AGENT, application.url + task.path) as tab:
        try:
            task.judge(application, task.steps(tab))
        except AssertionError:
            print(tab.get_snapshot()["snapshot"])
            raise
