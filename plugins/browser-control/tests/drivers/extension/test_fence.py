"""What a page in the person's browser can reach by ways that the debugger does not pause."""

import pytest

PROBES = """
    const ways = (host) => [
      fetch(`http://${host}/fetch`, {mode: "no-cors"}),
      new Promise((done) => new WebSocket(`ws://${host}/socket`).onerror = done),
    ];
    const probe = (hosts) => Promise.allSettled(hosts.flatMap(ways));
"""


def script(site, source):
    return site.serve(
        lambda request: request.reply((PROBES + source).encode(), Content_Type="text/javascript")
    )


@pytest.fixture
def private_hosts(inner_site):
    return [f"{host}:{inner_site.server_port}" for host in ("127.0.0.1", "b.wild.test")]


@pytest.mark.parametrize("shared", [False, True])
def test_sockets_and_workers_reach_their_own_site_and_no_private_address(
    chrome, share, site, inner_site, private_hosts, shared
):
    hosts = [*private_hosts, site.origin.removeprefix("http://")]
    dedicated = script(site, f"probe({hosts}).then(() => postMessage(0))")
    common = script(site, f"onconnect = ({{ports}}) => probe({hosts}).then(() => ports[0].postMessage(0))")
    service = script(site, f"onmessage = ({{source}}) => probe({hosts}).then(() => source.postMessage(0))")
    html = f"""<button onclick=go()>go</button><script>{PROBES}
        const heard = (port) => new Promise((done) => port.onmessage = done);
        async function go() {{
          const local = URL.createObjectURL(new Blob([`new WebSocket("ws://{hosts[0]}/blob")`]));
          try {{ new SharedWorker(local) }} catch {{}}
          const service = await navigator.serviceWorker.register("{service}", {{scope: "{service}"}});
          (service.installing ?? service.active).postMessage(0);
          const ports = [new Worker("{dedicated}"), new SharedWorker("{common}").port, navigator.serviceWorker];
          await Promise.all([probe({hosts}), ...ports.map(heard)]);
          await service.unregister();
          document.body.id = "done";
        }}</script>"""
    share(html) if shared else chrome.do("navigate", url=site.serve(html))
    chrome.do("click", selector="button", wait_for={"selector": "#done", "timeout_ms": 15_000})
    assert inner_site.requests == []
    assert [site.requests.count(("GET", path)) for path in ("/fetch", "/socket")] == [4, 4]


@pytest.mark.parametrize("allowed", ["http://live.test:{port}", "http://live.test:*", "any"])
def test_the_first_socket_to_an_allowed_origin_gets_through(own_desk, site, inner_site, allowed):
    port = inner_site.server_port
    dial = "const dial = (url) => new Promise((done) => new WebSocket(url).onerror = done);"
    worker = script(site, f"{dial} dial('ws://live.test:{port}/worker').then(() => postMessage(0))")
    lookalikes = [f"ws://live.test:{port}@127.0.0.1:{port}/", f"ws://a.live.test:{port}/"]
    urls = [f"ws://live.test:{port}/page", *(lookalikes if allowed != "any" else ())]
    page = f"""<body><script>{dial} Promise.all({urls}.map(dial)).then(
        () => new Worker("{worker}").onmessage = () => document.body.id = "done")</script>"""
    with own_desk.open_agent(more_origins=[allowed.format(port=port)]) as agent, own_desk.open_person():
        agent.do("navigate", url=site.serve(page))
        agent.do("wait_for_element", selector="#done", timeout_ms=15_000)
    assert inner_site.requests == [("GET", "/page"), ("GET", "/worker")]


def test_a_popup_sends_nothing_to_a_private_address(
    chrome, person, site, inner_site, private_hosts, eventually
):
    urls = [f"http://{host}/popup" for host in private_hosts]
    links = [f"<a href={url} target=_blank rel=noreferrer>x</a>" for url in (*urls, site.redirect(urls[0]))]
    links.append(f"<a onclick=\"open().location = '{urls[0]}'\">x</a>")
    chrome.do("navigate", url=site.serve("".join(links)))
    for number in range(1, len(links) + 1):
        chrome.do("click", selector=f"a:nth-child({number})")
    eventually(lambda: not set(urls) & set(person.targets().values()))
    assert inner_site.requests == []


def test_a_popup_to_another_allowed_origin_posts_once(chrome, site):
    url = site.serve(lambda request: request.reply(b"<p>" + request.body), "/posted")
    form = f"<form method=post target=_blank action={url.replace('127.0.0.1', 'named.test')}>"
    chrome.do("navigate", url=site.serve(f"{form}<button name=a value=b>go</button>"))
    (opened,) = chrome.do("click", selector="button")["opened_tab_ids"]
    assert chrome.text("p", target={"tab_id": opened}, timeout_ms=5000) == "a=b"
    assert [request for request in site.requests if "posted" in request[1]] == [("POST", "/posted")]


def test_the_persons_own_tabs_are_not_fenced(chrome, person, site, inner_site, private_hosts, eventually):
    chrome.do("navigate", url=site.serve("the agent is on the same site"))
    tab = person.open(site.serve(f"<script>{PROBES}</script>"))
    person.run(tab, f"probe({private_hosts[:1]}).then(() => void open('{inner_site.origin}/popup'))")
    wanted = {("GET", path) for path in ("/fetch", "/socket", "/popup")}
    eventually(lambda: wanted <= set(inner_site.requests))


@pytest.mark.parametrize("how", ["document", "fetch"])
def test_an_answer_from_a_private_address_ends_the_sharing(chrome, site, inner_site, how):
    url = inner_site.serve(lambda request: request.reply(b"<title>inside", Access_Control_Allow_Origin="*"))
    url = url.replace("127.0.0.1", "rebinds.wild.test")
    copy = f"<p onclick=\"fetch('{url}').then((r) => r.text()).then((t) => id = innerText = t.slice(7))\">x"
    chrome.target = {"tab_id": chrome.do("create_tab", url=site.serve(copy))["tab_id"]}
    capture = {"dom_content": True, "on_failure": True}
    if how == "document":
        result = chrome.run("navigate", url=url, capture=capture)
    else:
        result = chrome.run("click", selector="p", wait_for={"selector": "#inside"}, capture=capture)
    assert (result.code, "inside" in str([result.payload, chrome.tabs()])) == ("private_address", False)
    assert chrome.run("get_text").code == "target_not_found"
