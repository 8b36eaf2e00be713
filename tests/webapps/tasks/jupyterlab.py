"""JupyterLab, judged by its files."""

import json

from ..applications import UPLOADS, JupyterLab
from ..task import task

START_MS = 60_000  # It loads megabytes of script, and a kernel is a process to start.
NOTES = "role=listitem[name=notes.txt]"


def lab_task(goal, is_done):
    return task(JupyterLab, f"/lab?token={JupyterLab.TOKEN}", goal, is_done)


def wait_until_loaded(tab):
    tab.hover(NOTES, timeout_ms=START_MS)


def has_result(app, _):
    cells = json.loads(app.read("Untitled.ipynb") or "{}").get("cells", [])
    return [output["data"]["text/plain"] for cell in cells for output in cell["outputs"]] == [["5535"]]


@lab_task("Make a notebook, work out 123 * 45 in it, and save it.", has_result)
def run_a_notebook_cell(tab):
    wait_until_loaded(tab)
    tab.click("role=button[name=Python 3] >> nth=0")
    tab.wait_for_element("text=| Idle", timeout_ms=START_MS)
    tab.type("role=main >> role=textbox", text="123 * 45")
    tab.press_key(key="Shift+Enter")
    tab.wait_for_element('text="5535"', timeout_ms=START_MS)
    tab.press_key(key="Control+s")
    tab.click("role=button[name=Rename and Save]")


@lab_task(
    "Rename notes.txt to shopping.txt.",
    lambda app, _: (app.read("notes.txt"), app.read("shopping.txt")) == (None, "Buy milk."),
)
def rename_from_the_context_menu(tab):
    wait_until_loaded(tab)
    tab.click(NOTES, button="right")
    tab.click("role=menuitem[name=Rename]")
    tab.type(":focus", text="shopping.txt", clear=True)
    tab.press_key(key="Enter")


@lab_task(
    "Add ' And bread.' to notes.txt, and save it.",
    lambda app, _: app.read("notes.txt") == "Buy milk. And bread.",
)
def edit_a_file(tab):
    wait_until_loaded(tab)
    tab.click(NOTES, count=2)
    tab.type("role=textbox >> has-text=Buy milk", text=" And bread.", timeout_ms=START_MS)
    tab.click('role=menuitem[name="File"]')
    tab.click('role=menuitem >> text="Save Text"')


@lab_task("Upload minutes.txt.", lambda app, _: app.read("minutes.txt") == UPLOADS["minutes.txt"])
def upload_through_the_file_chooser(tab):
    wait_until_loaded(tab)
    tab.upload_files("role=button[name=Upload Files]", paths=["minutes.txt"])


@lab_task("Drag notes.txt into the folder archive.", lambda app, _: app.read("archive/notes.txt"))
def drag_a_file_into_a_folder(tab):
    wait_until_loaded(tab)
    tab.drag(f'{NOTES} >> text="notes.txt"', to="role=listitem[name=archive]")
