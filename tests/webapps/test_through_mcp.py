"""Tasks done through ``cheetah mcp`` from snapshots alone: every selector is a reference read from one."""

import os
import shutil

import pytest
from support.deployment import CHEETAH
from support.programs import require

from .assistant import open_assistant
from .tasks import TASKS

pytestmark = pytest.mark.webapps

SAVE = 'button "Save"'


def sign_in(me):
    me.do(
        me.type('textbox "Username', "ada"),
        me.type('textbox "Password', "ada-opens-sesame"),
        me.click('button "Log in"'),
    )


def add_an_author(me):
    sign_in(me)
    me.skip_to('link "Authors"')
    me.do(me.click('link "Add"'))
    me.finish(me.type('textbox "Name', "Ursula Le Guin"), me.click(SAVE))


def delete_several_rows(me):
    sign_in(me)
    me.do(
        me.click('checkbox "Select.*Typee"'),
        me.click('checkbox "Select.*Typhoon"'),
        me.step("select_option", 'combobox "Action', label="Delete selected books"),
        me.click('button "Go"'),
    )
    me.finish(me.click('button "Yes'))


def change_a_password(me):
    sign_in(me)
    me.do(me.click('(?i:link "Change password)'))
    me.finish(
        me.type('textbox "Old password', "ada-opens-sesame"),
        me.type('textbox "New password:', "correct horse"),
        me.type('textbox "New password confirmation', "correct horse"),
        me.click('(?i:button "Change my password)'),
    )


def write_through_a_form(me):
    me.do(me.click('link "plant"'))
    me.finish(
        me.type('textbox "species"', "Rowan"),
        me.type('textbox "park"', "Northgate"),
        me.click('button "Run SQL"'),
    )


def fill_in_a_dialog(me):
    me.do(me.click('(?i:button "Settings")'))
    apply = me.click('(?i:button "Apply")')
    me.do(me.click(r'\w+ "Newsletter"'), me.click('combobox "Plan'))
    me.finish(me.click('option "Team"'), apply)


def choose_an_author_by_autocomplete(me):
    sign_in(me)
    me.do(me.type('textbox "Title', "Omoo"), me.click("combobox (?!.*options=).*collapsed"))
    me.do(me.type("searchbox", "melv", keys=True))
    me.do(me.step("hover", "searchbox"), {"wait_settled": {"quiet_ms": 500}})  # It asks after a pause.
    me.finish(me.click('option "Herman Melville"'), me.click(SAVE))


def narrow_by_facets(me):
    for name in ("species", "Oak", "park", "Riverside"):
        me.do(me.click(f'link "{name}"'))
    return int(me.read(r'heading "(\d+) rows'))


def pick_a_date_in_another_month(me):
    me.do(me.click('textbox "Arrival"'))
    me.do(me.click('button "Next Month"'))
    me.finish(me.click('gridcell ".*July 14th'))


def sort_by_pointer(me):
    me.finish(me.step("drag", r'\w+ "Wash"', to=me.reference(r'\w+ "Fold"')))


def choose_in_a_cascade(me):
    me.do(me.click('textbox "Office"'))
    me.do(me.click('menuitem "Portugal"'))
    me.finish(me.click('menuitem "Porto"'))


def write_rich_text(me):
    me.finish(
        me.type("textbox", "Dear all\nUrgent", keys=True),
        {"press_key": {"key": "Shift+Home"}},
        me.click('button "bold"'),
    )


def click_a_shape_that_only_listens(me):
    me.finish(me.click(".*March", dialog_text="Peak"))


# The first release can do these too.
EVERYDAY = [add_an_author, delete_several_rows, change_a_password, write_through_a_form, fill_in_a_dialog]
OTHERS = [
    choose_an_author_by_autocomplete,
    narrow_by_facets,
    pick_a_date_in_another_month,
    sort_by_pointer,
    choose_in_a_cascade,
    write_rich_text,
    click_a_shape_that_only_listens,
]


@pytest.fixture(scope="module")
def assistant(applications, tmp_path_factory):
    require(shutil.which("chromium"), "Chromium (Debian: apt install chromium)")
    with open_assistant(CHEETAH, tmp_path_factory.mktemp("assistant"), applications.origins) as begin:
        yield begin


def carry_out(plan, me, applications):
    task = TASKS[plan.__name__]
    application = applications.prepare(task)
    assert not task.is_done(application, None)
    me.do({"navigate": {"url": application.url + task.path}})
    task.judge(application, plan(me))
    return me.calls, me.characters


@pytest.mark.parametrize("plan", EVERYDAY + OTHERS)
def test_the_application_shows_that_an_assistant_did_the_task(plan, assistant, applications):
    carry_out(plan, assistant(), applications)


@pytest.mark.skipif("RELEASED_CHEETAH" not in os.environ, reason="RELEASED_CHEETAH names no 0.1.0 program")
def test_everyday_tasks_cost_half_of_what_they_did(applications, tmp_path_factory):
    totals = []
    for program in (os.environ["RELEASED_CHEETAH"], CHEETAH):
        with open_assistant(program, tmp_path_factory.mktemp("costs"), applications.origins) as begin:
            costs = {plan.__name__: carry_out(plan, begin(), applications) for plan in EVERYDAY}
        print(program, costs)
        totals.append([*map(sum, zip(*costs.values(), strict=True))])
    for before, now in zip(*totals, strict=True):
        assert now <= before / 2
