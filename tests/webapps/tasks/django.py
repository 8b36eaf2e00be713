"""Django's admin, judged by its database and its media folder."""

import hashlib
import re

from ..applications import UPLOADS, Django
from ..task import task

BOOKS = "/admin/library/book/"
SAVE = 'role=button[name="Save"]'


def admin_task(path, goal, is_done):
    return task(Django, path, f"Sign in as ada, with the password ada-opens-sesame. {goal}", is_done)


def holds(query, *rows):
    return lambda app, _: app.rows(query) == list(rows)


def sign_in(tab, user="ada"):
    tab.type("label=Username", text=user)
    tab.type("label=Password", text=f"{user}-opens-sesame")
    tab.click('role=button[name="Log in"]')


def open_book(tab, title):
    sign_in(tab)
    tab.click(f'role=link[name="{title}"]')


def author_of(title):
    return (
        f"select a.name from library_book join library_author a on a.id = author_id where title = '{title}'"
    )


@admin_task(
    "/admin/",
    "Add the author Ursula Le Guin.",
    holds("select count(*) from library_author where name = 'Ursula Le Guin'", (1,)),
)
def add_an_author(tab):
    sign_in(tab)
    tab.click('role=link[name="Authors"]')
    tab.click("role=link[name=Add author]")
    tab.type("label=Name", text="Ursula Le Guin")
    tab.click(SAVE)


@admin_task(
    BOOKS + "add/", "Add the book Omoo, by Herman Melville.", holds(author_of("Omoo"), ("Herman Melville",))
)
def choose_an_author_by_autocomplete(tab):
    sign_in(tab)
    tab.type("label=Title", text="Omoo")
    tab.click("role=combobox[expanded=false] >> nth=0")
    tab.type("role=searchbox >> nth=-1", text="melv", keys=True)
    tab.click('role=option[name="Herman Melville"]')
    tab.click(SAVE)


@admin_task(
    BOOKS,
    "With the calendar, move the date of Emma to the 17th of the next month.",
    holds("select published from library_book where title = 'Emma'", ("2001-04-17",)),
)
def pick_a_date_from_the_calendar(tab):
    open_book(tab, "Emma")
    tab.click("role=link[name=Choose a Date]")
    tab.click('role=link[name=">"]')
    tab.click('role=link[name="17"]')
    tab.click(SAVE)


@admin_task(
    BOOKS,
    "Tag Frankenstein as Classic and Gothic.",
    holds(
        "select title, name from library_book_tags join library_book b on b.id = book_id "
        "join library_tag t on t.id = tag_id order by name",
        ("Frankenstein", "Classic"),
        ("Frankenstein", "Gothic"),
    ),
)
def move_tags_between_lists(tab):
    open_book(tab, "Frankenstein")
    tab.click('role=option[name="Gothic"]', count=2)
    tab.click('role=option[name="Classic"]', count=2)
    tab.click(SAVE)


@admin_task(
    BOOKS,
    "Delete Typee and Typhoon in one go.",
    holds("select count(*), sum(title like 'Typ%') from library_book", (8, 0)),
)
def delete_several_rows(tab):
    sign_in(tab)
    for title in ("Typee", "Typhoon"):
        tab.set_checked(f"role=row >> has-text={title} >> role=checkbox[name=Select]", checked=True)
    tab.select_option("label=Action:", label="Delete selected books")
    tab.click('role=button[name="Go"]')
    tab.click("role=button[name=Yes]")


@admin_task(
    BOOKS,
    "Search for Moby-Dick, and add '; or, The Whale' to its title.",
    holds("select title from library_book where title like 'Moby%'", ("Moby-Dick; or, The Whale",)),
)
def search_and_edit(tab):
    sign_in(tab)
    tab.type("role=textbox[name=Search]", text="moby")
    tab.press_key(key="Enter")
    tab.click("role=link[name=Moby]")
    assert tab.get_value("label=Title")["value"] == "Moby-Dick"
    tab.type("label=Title", text="; or, The Whale")
    tab.click(SAVE)


@admin_task(
    BOOKS,
    "How many books are hardbacks?",
    lambda app, answer: [answer] == app.values("select count(*) from library_book where binding = 'hard'"),
)
def filter_and_count(tab):
    sign_in(tab)
    tab.click('role=link[name="Hardback"]')
    return int(re.search(r"(\d+) results", tab.get_text("text=results")["text"])[1])


@admin_task(
    BOOKS,
    "Give Lord Jim the chapters Patna and Patusan.",
    holds(
        "select title, name from library_chapter join library_book b on b.id = book_id order by name",
        ("Lord Jim", "Patna"),
        ("Lord Jim", "Patusan"),
    ),
)
def add_inline_rows(tab):
    open_book(tab, "Lord Jim")
    for name in ("Patna", "Patusan"):
        tab.click("text=Add another Chapter")
        tab.type("role=group[name=Chapters] >> role=textbox >> nth=-1", text=name)
    tab.click(SAVE)


def has_cover(app, _):
    (name,) = app.values("select cover from library_book where title = 'Moby-Dick'")
    return name and (app.folder / "media" / name).read_text() == UPLOADS["cover.txt"]


@admin_task(BOOKS, "Upload cover.txt as the cover of Moby-Dick.", has_cover)
def upload_a_cover(tab):
    open_book(tab, "Moby-Dick")
    tab.upload_files("label=Cover", paths=["cover.txt"])
    tab.click(SAVE)


@admin_task(
    BOOKS + "add/",
    "Add the book Dracula, and from its form its author, Bram Stoker.",
    holds(author_of("Dracula"), ("Bram Stoker",)),
)
def add_an_author_in_a_popup(tab):
    sign_in(tab)
    tab.type("label=Title", text="Dracula")
    (opened,) = tab.click("role=link[name=Add another author]")["opened_tab_ids"]
    popup = tab.other(opened)
    popup.type("label=Name", text="Bram Stoker")
    popup.click(SAVE)
    tab.wait_for_element("role=combobox >> has-text=Bram Stoker")
    tab.click(SAVE)


@admin_task(
    "/admin/library/tag/add/",
    "While she stays signed in, sign in as bob too (bob-opens-sesame). bob adds the tag Essay, and then ada Poetry.",
    holds(
        "select username, object_repr from django_admin_log l join auth_user u on u.id = user_id order by l.id",
        ("bob", "Essay"),
        ("ada", "Poetry"),
    ),
)
def two_users_at_once(tab):
    url = tab.get_page_info()["url"]
    sign_in(tab)
    with tab.stranger(url) as bobs:
        sign_in(bobs, "bob")
        for each, name in ((bobs, "Essay"), (tab, "Poetry")):
            each.type("label=Name", text=name)
            each.click(SAVE)


def has_new_password(app, _):
    (stored,) = app.values("select password from auth_user where username = 'ada'")
    _, salt, digest = stored.split("$")
    return hashlib.md5(f"{salt}correct horse".encode()).hexdigest() == digest


@admin_task("/admin/", "Change her password to 'correct horse'.", has_new_password)
def change_a_password(tab):
    sign_in(tab)
    tab.click("role=link[name=Change password]")
    tab.type("label=Old password", text="ada-opens-sesame")
    tab.type('label="New password:"', text="correct horse")
    tab.type("label=confirmation", text="correct horse", keys=True)
    assert "horse" not in str([tab.get_snapshot(), tab.get_value("label=confirmation")])
    tab.click("role=button[name=Change my password]")
    assert "horse" not in str(tab.get_requests())
