"""Component libraries, judged by the state that each page reports to its server."""

from ..applications import UPLOADS, Components
from ..task import task


def page_task(path, goal, state):
    return task(Components, path, goal, lambda app, _: app.state == state)


@page_task("/react/select", "Choose Lisbon and Oslo as the cities.", ["Lisbon", "Oslo"])
def choose_several_by_typing(tab):
    for start, city in (("lis", "Lisbon"), ("os", "Oslo")):
        tab.type("label=Cities", text=start, keys=True)
        tab.click(f'role=option[name="{city}"]')


@page_task("/react/datepicker", "With the calendar, set the arrival to 14 July 2024.", "2024-07-14")
def pick_a_date_in_another_month(tab):
    tab.click("label=Arrival")
    tab.click("role=button[name=Next Month]")
    tab.click("role=gridcell[name=July 14th]")


@page_task("/react/sortable", "Drag Wash to where Fold is.", ["Dry", "Iron", "Fold", "Wash"])
def sort_by_pointer(tab):
    tab.drag("text=Wash", to="text=Fold")


@page_task("/react/virtual", "Open invoice 5000.", 5000)
def reach_a_row_of_a_virtual_list(tab):
    height = tab.get_element_info('role=listitem >> has-text="Invoice 1 Open"')["rect"]["height"]
    tab.scroll("role=list", y=height * 4999)
    tab.click("role=listitem >> has-text=Invoice 5000 >> role=button")


@page_task("/material/autocomplete", "Choose the film Casablanca.", "Casablanca")
def choose_from_late_suggestions(tab):
    tab.type("role=combobox[name=Film]", text="cas", keys=True)
    tab.click("role=option[name=Casablanca]")


@page_task("/material/slider", "Set the volume to 70.", 70)
def move_a_slider(tab):
    tab.drag("role=slider[name=Volume]", to='text="70"')
    assert tab.get_value("role=slider")["value"] == "70"


@page_task(
    "/material/dialog",
    "In the settings, choose the plan Team, turn the newsletter off, and apply.",
    {"plan": "Team", "newsletter": False},
)
def fill_in_a_dialog(tab):
    tab.click("role=button[name=Settings]")
    tab.click("role=dialog >> role=combobox[name=Plan]")
    tab.click('role=option[name="Team"]')
    tab.set_checked("label=Newsletter", checked=False)
    tab.click("role=button[name=Apply]")


@page_task("/vue/tree", "Tick Pears and all of Roots.", ["Pears", "Carrots", "Beets"])
def tick_in_a_tree(tab):
    tab.click("text=Fruit")
    tab.set_checked('role=treeitem[name="Pears"] >> role=checkbox', checked=True)
    tab.set_checked("role=treeitem[name=Roots] >> role=checkbox", checked=True)


@page_task("/vue/cascader", "Set the office to Porto, in Portugal.", ["Portugal", "Porto"])
def choose_in_a_cascade(tab):
    tab.click("placeholder=Office")
    tab.click("role=menuitem[name=Portugal]")
    tab.click("role=menuitem[name=Porto]")


@page_task("/vue/upload", "Attach cover.txt and minutes.txt.", UPLOADS)
def attach_through_a_button(tab):
    tab.upload_files("text=Attach", paths=list(UPLOADS))


@page_task(
    "/elements/form",
    "Under Order, send one for Grace, of size Large, gift-wrapped.",
    {"name": "Grace", "size": "large", "wrap": "on"},
)
def fill_in_web_components(tab):
    tab.click('role=tab[name="Order"]')
    tab.type("label=Name", text="Grace")
    tab.click("role=combobox[name=Size]")
    tab.click('role=option[name="Large"]')
    tab.set_checked("role=checkbox[name=Gift wrap]", checked=True)
    tab.click('role=button[name="Send"]')


@page_task(
    "/plain/editor",
    "Write 'Dear all', and on a second line 'Urgent' in bold.",
    [{"insert": "Dear all\n"}, {"insert": "Urgent", "attributes": {"bold": True}}, {"insert": "\n"}],
)
def write_rich_text(tab):
    tab.type("[contenteditable=true]", text="Dear all\nUrgent", keys=True)
    tab.press_key(key="Shift+Home")
    tab.click("role=button[name=bold]")


@page_task("/plain/board", "Drag the card Paint to Done.", {"To do": ["Sand", "Varnish"], "Done": ["Paint"]})
def drag_and_drop_a_card(tab):
    tab.drag("text=Paint", to="role=list[name=Done]")


@page_task("/plain/chart", "Click the bar for March, and name it 'Peak' when asked.", {"March": "Peak"})
def click_a_shape_that_only_listens(tab):
    (bar,) = [line for line in tab.get_snapshot()["snapshot"].splitlines() if "March" in line]
    tab.click(bar.split()[-1], dialog="accept", dialog_text="Peak")


@page_task("/plain/mask", "Enter the phone number 2025550143.", "(202) 555-0143")
def type_into_a_mask(tab):
    tab.type("label=Phone", text="2025550143", keys=True)
    assert tab.get_value("label=Phone")["value"] == "(202) 555-0143"


@page_task("/plain/code", "Replace the code with: total = 42", "total = 42")
def replace_code_in_an_editor(tab):
    tab.type("role=textbox", text="total = 42", clear=True)
