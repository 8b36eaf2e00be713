import json
import os
import shutil
import signal
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.deployment import until

ON = ("--on", "web-1")


def test_text_is_converted_by_the_actions_schema(fleet, cli):
    created = cli("run", "create_flow", "name=3", "worker=True", *ON, "--json").json
    assert created["params"] == {"name": "3", "worker": True}
    flow = created["payload"]["id"]
    done = cli(
        "run", "exec", "argv=true", "timeout_ms=null", "--target", f"flow_id={flow}", *ON, "--json"
    ).json
    assert (done["params"], done["target"]) == ({"argv": ["true"], "timeout_ms": None}, {"flow_id": flow})
    assert json.loads(cli("run", "close_flow", f"flow_id={flow}", *ON).out) == {
        "flow_id": flow,
        "closed": True,
    }
    assert cli("run", "exec", 'argv:=["echo", "a=b"]', *ON, "--json").json["payload"]["stdout"] == "a=b"


def test_a_file_gives_text_exactly_and_other_types_however_it_was_saved(fleet, cli, tmp_path):
    (tmp_path / "text").write_bytes(text := "\ufeffé\r\n".encode())
    cli("run", "write_file", "path=\\@copy", "content=@text", *ON)
    assert (fleet.root / "@copy").read_bytes() == text
    (tmp_path / "argv").write_bytes('\ufeff["echo", "hi"]\r\n'.encode())
    for argument in ("argv=@argv", "argv:=@argv"):
        assert cli("run", "exec", argument, *ON, "--json").json["payload"]["stdout"] == "hi"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (("list_dir", "path"), 2, "is not key=text"),
        (("list_dir", "path=a", "path=b"), 2, "given twice"),
        (("list_dir", "path:={"), 2, "not valid JSON"),
        (("list_dir", f"path:={'[' * 5000}"), 2, "nested"),
        (("list_dir", "path=@absent"), 2, "absent: No such file"),
        (("list_dir", "path=@/dev/zero"), 2, "cheetah cp"),
        (("list_dir", "path=.", "limit=many"), 1, "limit"),
        (("list_dir", "pth=."), 1, "did you mean 'path'"),
        (("exec", "argv=[echo, hi]"), 2, "argv: not valid JSON"),
        (("lst_dir",), 1, "did you mean 'list_dir'"),
        (("ping", "--screenshot", "absent/page.png"), 2, "no folder absent"),
    ],
)
def test_a_mistake_is_named(fleet, cli, arguments, status, cause):
    assert cause in cli("run", *arguments, *ON, status=status).err


def test_a_further_effect_is_sent_with_the_command(fleet, cli):
    assert cli("run", "ping", "--also", "list_dir", *ON, "--json").json["also"] == ["list_dir"]


def test_a_detached_command_can_be_shown_and_cancelled(fleet, cli):
    command = cli("run", "ping", "--on", "web-3", "--queue", "1h", "--detach").out.strip()
    assert cli("history", command, "--json").json["status"] == "queued"
    assert cli("cancel", command).out == f"{command} is cancelled.\n"
    assert "cancelled" in cli("history", command).out
    assert cli("run", "ping", "--on", "web-3", "--detach", "--json", status=1).json["status"] == "expired"


def test_cp_goes_both_ways_and_carries_on_past_a_missing_source(fleet, cli, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index").write_text("hi")
    (tmp_path / "a:b").write_text("colon")
    done = cli("cp", "absent", "site", "./a:b", "web-1:copied", status=1)
    assert "absent: No such file" in done.err
    assert f"web-1:{fleet.root}/copied/site: 2 bytes" in done.out
    assert len(cli("cp", "-r", "web-1:copied", "back", "--json").json["transfers"][0]["files"]) == 2
    assert [(tmp_path / "back" / name).read_text() for name in ("site/index", "a:b")] == ["hi", "colon"]
    for arguments in (("site", "back"), ("web-1:a", "web-2:b"), ("", "web-1:"), ("site", "web-1:~/site")):
        cli("cp", *arguments, status=2)
    assert "offline" in cli("cp", "site", "web-3:", status=1).err
    assert "more than one source is named 'log'" in cli("cp", "web-1:x/log", "web-2:y/log", ".", status=2).err


@pytest.fixture
def site(tmp_path):
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install Chromium")
    (tmp_path / "index.html").write_text("<meta charset=utf-8><h1>Kettle</h1><p class=price>44,90 €</p>")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_page_is_captured_parsed_backtested_and_exported(fleet, cli, site, tmp_path):
    def define(version, price):
        fields = f"fields:\n  name: {{css: h1}}\n  price: {{css: {price}}}\n"
        (tmp_path / "item.yaml").write_text(f'imprint: 1\nid: shop.item\nversion: "{version}"\n{fields}')

    define(1, ".price")
    saving = ("--screenshot", "page.png", "--dom", "page.html", "--parsed", "item.json")
    done = cli("run", "navigate", f"url={site}", *saving, "--parser", "item.yaml", "--tag", "shop", *ON)
    assert "Kettle" in done.out
    assert len(done.out) < 2000
    assert (tmp_path / "page.png").read_bytes()[:4] == b"\x89PNG"
    assert "44,90 €" in (tmp_path / "page.html").read_text()
    assert json.loads((tmp_path / "item.json").read_text()) == {"name": "Kettle", "price": "44,90 €"}

    heights = []
    for framing in (["--element", "text=Kettle"], ["--full-page"]):
        cli("run", "capture", "--screenshot", "page.png", *framing, *ON)
        heights.append(int.from_bytes((tmp_path / "page.png").read_bytes()[20:24]))
    assert heights[0] < 100 < heights[1]
    assert "needs --screenshot" in cli("run", "capture", "--full-page", *ON, status=2).err

    assert cli("parsers", "add", "item.yaml").out == "Added shop.item@1.\n"
    assert "shop.item" in cli("parsers", "list").out
    record = cli("run", "capture", "--parser", "shop.item@1", *ON, "--json").json
    assert record["payload"]["_capture"]["parsers"]["shop.item"]["data"]["name"] == "Kettle"
    assert "No field would change" in cli("parsers", "backtest", "item.yaml").out
    define(1, ".cost")
    assert "a new version" in cli("parsers", "add", "item.yaml", status=1).err
    (page,) = cli("parsers", "backtest", "item.yaml", "--json", status=1).json["pages"]
    assert page["changes"] == [{"path": "/price", "kind": "missing", "old": "44,90 €", "new": None}]

    cli("history", "export", "evidence", "--tag", "shop")
    files = json.loads((tmp_path / "evidence/history.jsonl").read_text())["files"]
    assert (tmp_path / "evidence" / files["screenshot"]).read_bytes() == (tmp_path / "page.png").read_bytes()


def test_drift_names_the_first_page_on_which_a_field_got_worse(fleet, cli, site, tmp_path):
    (tmp_path / "item.yaml").write_text(
        'imprint: 1\nid: shop.drift\nversion: "1"\nfields:\n  name: {first_of: [h1, h2]}\n  note: aside\n'
        "  sizes: {css: li, type: integer, many: true}\n  price: {css: div >>> b, type: price, required: true}\n"
    )
    shadow = "<div id=d></div><script>d.attachShadow({mode: 'open'}).innerHTML = '<b>$24<sup>95</sup></b>'</script>"

    def visit(name, html, status=0):
        (tmp_path / name).write_text(html)
        run = ("run", "navigate", f"url={site}{name}", "--parser", "item.yaml", *ON, "--json")
        return cli(*run, status=status).json["payload"]["_capture"]["parsers"]["shop.drift"]["data"]

    assert visit("1.html", f"<h1>Kettle</h1><li>1<li>2</li>{shadow}")["price"] == 24.95
    assert "has 1 result" in cli("parsers", "drift", "shop.drift", status=2).err
    visit("2.html", f"<h1>Pot</h1><li>1<li>2</li>{shadow}")
    assert "/note" in cli("parsers", "drift", "shop.drift").out
    visit("3.html", f"<h2>Pan</h2><li>1<li>large</li>{shadow}")
    visit("4.html", "<h2>Lid</h2><li>1", status=1)

    fields = cli("parsers", "drift", "shop.drift", "--json", status=1).json["fields"]
    assert [
        (f["path"], f["kind"], f["before"], f["lately"], f["first"] and f["first"]["url"]) for f in fields
    ] == [
        ("", "failed", 0, 0.5, f"{site}4.html"),
        ("/name", "fallback", 0, 1, f"{site}3.html"),
        ("/note", "missing", 1, 1, None),
        ("/price", "missing", 0, 0.5, f"{site}4.html"),
        ("/sizes/*", "invalid", 0, 0.5, f"{site}3.html"),
    ]
    shown = cli("parsers", "drift", "shop.drift", "--recent", "1", "--tolerance", "50", status=1).out
    assert f"{site}3.html" in next(line for line in shown.splitlines() if line.startswith("/name"))
    cli("parsers", "drift", "shop.drift", "--tolerance", "100")


def test_ctrl_c_cancels_a_copy(fleet, cli, start):
    def sent():
        return cli("history", "--tag", "copy", "--json").json["commands"]

    with start("cp", __file__, "web-3:", "--queue", "1h", "--tag", "copy") as process:
        until(sent)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 1
        assert b"cancelled" in process.stderr.read()
    assert [command["status"] for command in sent()] == ["cancelled"]


def test_the_registry_says_which_engine_a_parser_is_for(cli, fleet):
    client, run = fleet.client(), ("run", "list_flows", "--on", "web-1", "--json", "--parser")
    client.add_parser("xpath", "other.item", "1", {})
    assert cli(*run, "other.item@1", status=1).json["capture"]["parsers"][0]["engine"] == "xpath"
    assert "registry has no parser" in cli(*run, "other.item@2", status=1).err
    client.add_parser("css", "other.item", "1", {})
    assert "css/other.item@1" in cli(*run, "other.item@1", status=2).err
    assert cli(*run, "css/other.item@1", status=1).json["capture"]["parsers"][0]["engine"] == "css"


def test_an_action_is_shown_with_its_result_or_as_python(cli, fleet):
    assert "stdout_bytes" in cli("actions", "exec").out.partition("RESULT")[2]
    assert "def disk_usage(" in cli("actions", "--on", "web-1", "--python").out
    assert "nothing to type" in cli("actions", "--on", "web-3", "--python", status=2).err
