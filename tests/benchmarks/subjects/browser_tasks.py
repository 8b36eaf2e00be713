"""Whole tasks of `tests/webapps`, through a server and an agent, and through a local Playwright.

Each begins in a blank tab with no cookies and an empty cache. The clock runs from the request for its first page to
the end of its last step, and the application's own state is checked afterwards.
"""

from functools import partial

from webapps.applications import Applications
from webapps.tasks import TASKS

from ..peers.playwright import clocked, open_sides
from ..report import Goal, Row

# Those whose selectors mean the same to Playwright.
NAMES = (
    *("add_an_author", "delete_several_rows", "filter_and_count", "write_through_a_form"),
    *("choose_several_by_typing", "pick_a_date_in_another_month", "fill_in_a_dialog", "write_rich_text"),
)


def _trial(applications, task, open_tab):
    application = applications.prepare(task)

    def perform(tab):
        tab.navigate(url=application.url + task.path)
        return task.steps(tab)

    with open_tab() as tab:
        seconds, answer = clocked(perform, tab)
        task.judge(application, answer)
    return seconds


async def run(options, folder):
    with Applications(folder / "applications", folder) as applications:
        async with open_sides(options, folder, applications.origins) as sides:
            for name in NAMES:
                trial = partial(_trial, applications, TASKS[name])
                ours, theirs = await sides.compare(trial, sides.openers, rounds=1 if options.quick else 5)
                work = f"Task: {name.replace('_', ' ')}"
                yield Row(work, "ms", ours, "Playwright", theirs, Goal("at most", 0.7), sides.note)
