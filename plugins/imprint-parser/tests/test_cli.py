import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

DEFINITION = """\
imprint: 1
id: shop.item
version: "1"
fields:
  name: {css: h1, required: true}
  price: {css: b, type: price}
  link: {css: a, attr: href, type: url}
"""
PAGE = "<h1>Café\n“Süd” €</h1><b>1,250</b><a href=/menu>Menu</a>"


@pytest.fixture
def cheetah_parse(tmp_path):
    def cheetah_parse(*options, definition=DEFINITION, page=PAGE):
        (tmp_path / "item.yaml").write_text(definition)
        (tmp_path / "page.html").write_bytes(page if isinstance(page, bytes) else page.encode())
        command = [Path(sys.executable).with_name("cheetah"), "parse", "item.yaml", "page.html", *options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        return done.returncode, done.stdout, done.stderr

    return cheetah_parse


def test_json_prints_the_result_object_alone(cheetah_parse):
    status, out, err = cheetah_parse("--json", "--url", "https://cafe.test/x", "--locale", "de-DE")
    assert (status, err) == (0, "")
    result = json.loads(out)
    assert result["data"] == {"name": "Café “Süd” €", "price": 1.25, "link": "https://cafe.test/menu"}
    assert list(result["details"]) == ["timing_ms", "output_size_bytes", "warnings"]


def test_data_goes_to_stdout_with_controls_escaped_and_warnings_to_stderr(cheetah_parse):
    name = "é\x1b[2J\x9b\x7f\u202e"
    status, out, err = cheetah_parse(page=f"<h1>{name}</h1><b>3</b>")
    assert (status, err) == (0, "warning: missing at /link\n")
    assert r'"é\u001b[2J\u009b\u007f\u202e"' in out
    assert json.loads(out)["name"] == name


@pytest.mark.parametrize(
    "page",
    [
        PAGE.encode("utf-8-sig"),
        PAGE.replace("\n", "\r\n").encode("utf-16"),
        f"<meta charset=iso-8859-1>{PAGE}".encode("cp1252"),  # Browsers read the one as the other.
    ],
    ids=["bom", "utf-16", "declared"],
)
def test_a_page_reads_the_same_however_it_was_saved(cheetah_parse, page):
    assert json.loads(cheetah_parse(page=page)[1])["name"] == "Café “Süd” €"


@pytest.mark.parametrize(
    ("options", "files", "status", "code", "said"),
    [
        ([], {"page": "<b>3</b>"}, 1, "required_missing", "/name is required"),
        (["--timeout-ms", "50"], {"page": "<div>" * 400_000}, 1, "timeout", "over 50 ms"),
        (
            [],
            {"definition": DEFINITION + "  x: {cs: b}"},
            2,
            "invalid_definition",
            "item.yaml: line 8: /fields/x/cs",
        ),
        (["--locale", "xx"], {}, 2, "invalid_options", "unknown locale 'xx'"),
    ],
)
def test_a_failure_is_one_line_or_a_result_object(cheetah_parse, options, files, status, code, said):
    plain_status, out, err = cheetah_parse(*options, **files)
    assert (plain_status, out, err.count("\n")) == (status, "", 1)
    assert said in err
    json_status, out, err = cheetah_parse("--json", *options, **files)
    assert (json_status, json.loads(out)["error"]["code"], err) == (status, code, "")


def test_a_file_far_too_large_is_refused(cheetah_parse):
    status, _, err = cheetah_parse(page=b" " * 40_000_000)
    assert status == 1
    assert "input_too_large" in err


def test_a_relative_url_is_bad_usage(cheetah_parse):
    status, out, err = cheetah_parse("--url", "cafe.test/x")
    assert (status, out) == (2, "")
    assert "not an absolute URL" in err


def test_the_manuals_first_example_prints_what_it_shows(cheetah_parse):
    manual = (Path(__file__).parents[3] / "docs" / "imprint.md").read_text()
    definition, page, command, output = re.findall(r"```\w+\n(.*?)```", manual, re.S)[:4]
    status, out, _ = cheetah_parse(*command.split()[4:], definition=definition, page=page)
    assert (status, json.loads(out)) == (0, json.loads(output))


MHTML = """\
From: <Saved by Blink>
Snapshot-Content-Location: https://cafe.test/x
MIME-Version: 1.0
Content-Type: multipart/related;
\ttype="text/html";
\tboundary="--B"

----B
Content-Type: text/html
Content-Transfer-Encoding: quoted-printable
Content-Location: https://cafe.test/x

<meta http-equiv=3D"Content-Type" content=3D"text/html; charset=3DUTF-8"><h1>Caf=C3=
=A9</h1><p><template shadowmode=3D"open"><b>$3</b></template></p><a href=3D"/menu">Menu</a>
----B
Content-Type: text/html

<h1>A frame</h1>
----B--
""".replace("\n", "\r\n")


def test_mhtml_gives_its_page_and_address_unless_it_is_cut_short(cheetah_parse):
    data = json.loads(cheetah_parse(page=MHTML)[1])
    assert data == {"name": "Café", "price": 3, "link": "https://cafe.test/menu"}
    status, _, err = cheetah_parse(page=MHTML[:400])
    assert status == 1
    assert "cut short" in err


def test_a_json_file_is_not_decoded_by_the_html_inside_it(cheetah_parse):
    definition = '{imprint: 1, id: a, version: "1", input: json, fields: {name: {path: name}}}'
    page = '{"html": "<meta charset=koi8-r>", "name": "Café"}'
    assert json.loads(cheetah_parse(definition=definition, page=page)[1]) == {"name": "Café"}
