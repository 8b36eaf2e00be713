"""Datasette, judged by its database."""

import csv
import json
import re

from ..applications import Datasette
from ..task import task

TREES = "/live/trees"


def answers(query):
    return lambda app, answer: [answer] == app.values(query)


def count_shown(tab):
    return int(re.search(r"(\d+) rows", tab.get_text("role=heading[name=rows]")["text"])[1])


@task(
    Datasette,
    TREES,
    "By the facets, how many oaks stand in Riverside?",
    answers("select count(*) from trees where species = 'Oak' and park = 'Riverside'"),
)
def narrow_by_facets(tab):
    for column, value in (("species", "Oak"), ("park", "Riverside")):
        tab.click(f'text=Suggested facets >> role=link[name="{column}"]')
        tab.click(f'role=link[name="{value}"]')
    return count_shown(tab)


@task(
    Datasette,
    TREES,
    "With the filter, how many trees are higher than 250? Then go back to the whole table.",
    answers("select count(*) from trees where height > 250"),
)
def filter_and_go_back(tab):
    tab.select_option("role=combobox >> nth=0", label="height")
    tab.select_option("role=combobox >> nth=1", label=">")
    tab.type("role=textbox", text="250")
    tab.click('role=button[name="Apply"]')
    count = count_shown(tab)
    tab.go_back()
    assert count_shown(tab) == 300
    tab.go_forward()
    assert count_shown(tab) == count
    return count


@task(
    Datasette,
    TREES,
    "Sort by height from the column's cog menu. What is the id of the highest tree?",
    answers("select id from trees order by height desc limit 1"),
)
def sort_from_a_cog_menu(tab):
    tab.click("role=columnheader[name=height] >> svg")
    tab.click("text=Sort descending")
    return int(tab.get_text("role=row >> nth=1 >> role=link")["text"])


@task(
    Datasette,
    "/live?sql=select+1",
    "In the SQL editor, find the sum of all heights.",
    answers("select sum(height) from trees"),
)
def run_sql_in_the_editor(tab):
    tab.click("text=select >> nth=-1")
    tab.press_key(key="Control+a")
    tab.type(":focus", text="select sum(height) as total from trees", keys=True)
    tab.click('role=button[name="Run SQL"]')
    return int(tab.get_text("role=cell")["text"])


@task(
    Datasette,
    "/live",
    "With the query 'plant', plant a Rowan in Northgate.",
    lambda app, _: app.values("select park from trees where species = 'Rowan'") == ["Northgate"],
)
def write_through_a_form(tab):
    tab.click('role=link[name="plant"]')
    tab.type("label=species", text="Rowan")
    tab.type("label=park", text="Northgate")
    tab.click('role=button[name="Run SQL"]')


def has_export(app, _):
    files = list(app.workdir.glob("downloads/*.csv"))
    rows = [list(map(str, row)) for row in app.rows("select * from trees")]
    return files and list(csv.reader(files[0].read_text().splitlines()))[1:] == rows


@task(Datasette, TREES, "Download all the rows as a CSV file.", has_export)
def export_every_row(tab):
    tab.set_checked("label=download file", checked=True)
    tab.set_checked("label=stream all rows", checked=True)
    tab.click('role=button[name="Export CSV"]', download=True)


@task(
    Datasette,
    TREES + "/7",
    "From the JSON that the page of tree 7 links to, what is its height?",
    answers("select height from trees where id = 7"),
)
def read_json_from_the_network(tab):
    tab.click('role=link[name="json"]')
    (request,) = tab.get_requests(url=".json")["requests"]
    table = json.loads(tab.get_requests(body_of=request["id"])["body"])
    return table["rows"][0][table["columns"].index("height")]
