"""Origins, redirects, secrets, TLS and proxies."""

import base64
import logging
import socket

import pytest
import trustme

from cheetah_core.protocol import mask_params

SECRET = "s3cr3t-value"


def answering(*answers):
    """A resolver that gives each list of addresses in turn, then repeats the last."""
    remaining = list(answers)

    async def resolve(host, port):
        return remaining.pop(0) if len(remaining) > 1 else remaining[0]

    return resolve


@pytest.fixture
def loopback_is_public(monkeypatch):
    """Lets a wildcard cover 127.0.0.1, and no other loopback address."""
    monkeypatch.setattr("cheetah_core._policy.origins.is_public", lambda address: address == "127.0.0.1")


async def test_a_folder_outside_the_roots_is_denied_before_the_start(site, download, tmp_path):
    result = await download(url=site.add("/a"), suggested_dir="../out")
    assert (result.status, result.started, result.error.details["rule"]) == ("denied", False, "policy.roots")
    assert not site.requests and not (tmp_path / "out").exists()


@pytest.mark.parametrize("origins", [[], ["*"], ["http://*.test:*"]])
async def test_a_batch_with_no_allowed_origin_is_denied_before_the_start(site, download, folder, origins):
    result = await download({"origins": origins}, urls=[site.add("/a"), f"http://a.test:{site.port}/a"])
    assert (result.status, result.started) == ("denied", False)
    assert site.origin in result.error.message
    assert not site.requests and not folder.exists()


async def test_redirects_are_judged_followed_and_counted(site, serve, download, saved):
    other = await serve()
    site.add("/dir/final.txt", b"x")
    urls = [
        site.redirect("/away", other.add("/a")),
        site.redirect("/dir/sub/relative", "../final.txt"),
        site.redirect("/loop", "/loop"),
        site.redirect("/local", "file:///etc/hostname"),
    ]
    result = await download({"origins": [site.origin]}, urls=urls)
    codes = [item.get("error_code") for item in result.payload["items"]]
    assert codes == ["policy_denied", None, "too_many_redirects", "invalid_url"]
    assert not other.requests
    assert saved() == {"final.txt": b"x"}
    assert [request.target for request in site.requests].count("/loop") == 11


async def test_ten_hops_of_every_kind_are_followed(site, download, saved):
    for hop, status in enumerate([301, 302, 303, 307, 308] * 2):
        site.redirect(f"/{hop}", f"/{hop + 1}", status)
    site.add("/10", b"x")
    await download(url=f"{site.origin}/0")
    assert saved() == {"10": b"x"}


async def test_a_wildcard_never_follows_a_redirect_to_a_private_address(site, serve, download):
    inner = await serve("inner.test")
    result = await download({"origins": [site.origin, "*"]}, url=site.redirect("/a", inner.add("/a")))
    assert "private address 127.0.0.1" in result.error.message
    assert not inner.requests


async def test_a_name_that_turns_private_after_the_guard_is_refused(serve, download, loopback_is_public):
    site = await serve("a.test")
    policy = {"origins": ["*"], "resolver": answering(["127.0.0.1"], ["127.0.0.2"])}
    result = await download(policy, url=site.add("/a"))
    assert result.payload["items"][0]["error_code"] == "policy_denied"


async def test_tls_goes_to_the_resolved_address_under_the_urls_name(serve, download, saved):
    site, names = await serve("a.test", certificate="a.test"), []
    site.tls.sni_callback = lambda _socket, name, _context: names.append(name)
    await download({"origins": [site.origin]}, url=site.add("/a", b"x"))
    assert saved() == {"a": b"x"}
    assert (names, site.requests[0].headers["host"]) == (["a.test"], f"a.test:{site.port}")


async def test_the_next_address_is_tried(serve, download, saved):
    site = await serve("a.test")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.2", site.port))
        policy = {"origins": [site.origin], "resolver": answering(["127.0.0.2", "127.0.0.1"])}
        await download(policy, url=site.add("/a", b"x"))
    assert saved() == {"a": b"x"}


async def test_a_certificate_is_checked_for_each_name_at_one_address(serve, download):
    site = await serve("a.test", certificate="a.test")
    urls = [site.add("/a"), f"https://b.test:{site.port}/a"]
    result = await download({"origins": ["https://a.test:*", "https://b.test:*"], "parallel": 1}, urls=urls)
    assert "not valid for 'b.test'" in result.payload["items"][1]["error"]
    assert len(site.requests) == 1


async def test_an_untrusted_certificate_is_refused(serve, download):
    site = await serve("a.test", certificate="a.test", issuer=trustme.CA())
    result = await download({"origins": [site.origin]}, url=site.add("/a"))
    assert "certificate verify failed" in result.error.message
    assert not site.requests


async def test_secrets_stay_with_their_origin(site, serve, agent, caplog):
    caplog.set_level(logging.DEBUG)
    other = await serve()
    site.add("/start", status=302, location=f"{site.origin}/same", set_cookie="session=1")
    site.redirect("/same", other.redirect("/b", site.add("/back", b"x")))
    params = {"url": f"http://me:{SECRET}@127.0.0.1:{site.port}/start", "headers": {"X-Key": f"{SECRET}\n"}}
    async with agent() as harness:
        result = await harness.run("download_files", params)
    basic = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    seen = [
        [request.headers.get(name) for name in ("x-key", "authorization", "cookie")]
        for request in site.requests + other.requests
    ]
    assert seen == [[SECRET, basic, None]] * 2 + [[None] * 3] * 2
    assert result.payload["items"][0]["url"] == f"{site.origin}/start"
    assert f"{site.origin}/start" in caplog.text
    assert SECRET not in result.model_dump_json() + caplog.text
    assert SECRET not in str(mask_params(params, harness.descriptors["download_files"])["headers"])


@pytest.mark.parametrize(
    "url",
    [
        "http://me:{secret}@127.0.0.1:{port}/gone",
        "http://{secret}@127.0.0.1:{port}/echo",
        "http://me:a@{secret}@denied.test/",
        "http://me:{secret}/x@127.0.0.1:{port}/",
        "me:{secret}@127.0.0.1:{port}/",
    ],
)
async def test_no_failure_quotes_a_password(site, download, caplog, url):
    caplog.set_level(logging.INFO)
    site.then_close("/echo", f"{SECRET}\r\n\r\n".encode())
    result = await download(url=url.format(secret=SECRET, port=site.port))
    assert result.error and SECRET not in result.model_dump_json() + caplog.text


@pytest.mark.parametrize("rest", ["?token={}", "#access_token={}", ";sig={}"])
@pytest.mark.parametrize("status", [200, 403])
async def test_the_log_holds_no_token(site, download, caplog, rest, status):
    caplog.set_level(logging.INFO)
    site.add("/a", status=status)
    await download(url=site.add("/a" + rest.format(SECRET), status=status))
    assert f"{site.origin}/a" in caplog.text and SECRET not in caplog.text


@pytest.mark.parametrize(
    ("host", "ascii_host"),
    [
        ("straße.test", "xn--strae-oqa.test"),
        ("\uff21\u3002test", "a.test"),
        ("a.\u039f\u03a3", "a.xn--0xai"),
        ("a_b.\u2603.test", "a_b.xn--n3h.test"),
    ],
)
async def test_policy_and_connection_read_a_name_as_browsers_do(site, serve, download, host, ascii_host):
    named, asked = await serve(host), []

    async def resolver(host, port):
        asked.append(host)
        return ["127.0.0.1"]

    urls = [named.add("/a"), site.redirect("/b", named.add("/b"))]
    for allowed in (host, ascii_host):
        result = await download(
            {"origins": [site.origin, f"http://{allowed}:*"], "resolver": resolver}, urls=urls
        )
        assert result.payload["succeeded"] == 2
    assert set(asked) == {ascii_host, "127.0.0.1"}
    assert {request.headers["host"] for request in named.requests} == {f"{ascii_host}:{named.port}"}


async def test_a_name_with_a_sharp_s_is_not_its_double_s_twin(download):
    result = await download({"origins": ["http://strasse.test"]}, url="http://straße.test/")
    assert (result.status, result.started) == ("denied", False)


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("certificate", ["127.0.0.1", "other.test"])
async def test_a_proxys_password_goes_only_over_verified_tls(
    serve, download, monkeypatch, scheme, certificate
):
    proxy, site = await serve(certificate=certificate), await serve("a.test", certificate="a.test")
    monkeypatch.setenv(f"{scheme.upper()}_PROXY", proxy.origin.replace("//", "//me:pw@"))
    proxy.tunnel("a.test:443", site)
    proxy.add("http://a.test/a")
    site.add("/a")
    result = await download({"origins": [f"{scheme}://a.test"]}, url=f"{scheme}://a.test/a")
    logins = [request.headers["proxy-authorization"] for request in proxy.requests]
    assert (result.status, logins) == (
        ("applied", ["Basic bWU6cHc="]) if certificate == "127.0.0.1" else ("failed", [])
    )


async def no_dns(host, port):
    raise OSError("no DNS here")


@pytest.mark.parametrize(
    "policy", [{"origins": ["http://a.test"]}, {"origins": ["*"], "proxy_resolves": True}]
)
async def test_a_proxy_is_given_the_name_if_policy_allows(site, download, saved, monkeypatch, policy):
    monkeypatch.setenv("http_proxy", f"http://me:pw@127.0.0.1:{site.port}")
    site.add("http://a.test/a", b"x")
    await download({**policy, "resolver": no_dns}, url="http://a.test/a")
    assert saved() == {"a": b"x"}
    assert site.requests[0].headers["proxy-authorization"] == "Basic bWU6cHc="


@pytest.mark.parametrize("proxy_certificate", [None, "127.0.0.1"])
@pytest.mark.parametrize(("origin", "dialled"), [("*", "127.0.0.1"), ("https://a.test:*", "a.test")])
async def test_a_tunnel_leads_to_the_checked_address(
    serve, download, saved, monkeypatch, loopback_is_public, origin, dialled, proxy_certificate
):
    proxy, site = await serve(certificate=proxy_certificate), await serve("a.test", certificate="a.test")
    monkeypatch.setenv("HTTPS_PROXY", proxy.origin)
    proxy.tunnel(f"{dialled}:{site.port}", site)
    await download({"origins": [origin]}, url=site.add("/a", b"x"), headers={"X-Key": SECRET})
    assert saved() == {"a": b"x"}
    assert [(request.method, "x-key" in request.headers) for request in proxy.requests] == [
        ("CONNECT", False)
    ]


async def test_a_proxy_does_not_widen_a_wildcard(site, download, monkeypatch):
    monkeypatch.setenv("all_proxy", site.origin)
    result = await download({"origins": ["*"]}, urls=["http://a.test/", "https://a.test/"])
    assert result.status == "denied" and "proxy_resolves" in result.error.message
    assert not site.requests


async def test_no_proxy_and_loopback_go_direct(site, serve, download, monkeypatch):
    proxy, named = await serve(), await serve("a.test")
    monkeypatch.setenv("http_proxy", proxy.origin)
    monkeypatch.setenv("no_proxy", "other.example, .test")
    result = await download({"origins": [site.origin, named.origin]}, urls=[site.add("/a"), named.add("/b")])
    assert (result.payload["succeeded"], proxy.requests) == (2, [])


@pytest.mark.parametrize(
    ("scheme", "words"), [("http", "proxy: it answered HTTP 404"), ("socks5", "not an http")]
)
async def test_a_useless_proxy_is_named(site, download, monkeypatch, scheme, words):
    monkeypatch.setenv("https_proxy", f"{scheme}://me:{SECRET}@127.0.0.1:{site.port}")
    result = await download({"origins": ["https://a.test"]}, url="https://a.test/a")
    assert words in result.error.message and SECRET not in result.model_dump_json()
