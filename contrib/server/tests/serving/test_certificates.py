"""The operator's certificate, and the server's own authority."""

import shutil
import signal
import socket
import ssl
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
import trio
import trustme
from cryptography import x509
from support.deployment import cheetah
from support.programs import require

from cheetah_core import Unreachable
from cheetah_sdk import Client
from cheetah_server._access.authority import Authority, new_authority
from cheetah_transport_websocket import cheetah_register_transports

# A server whose certificates are dated by a clock that is as many days ahead as a file says.
SHIFTED = """
import datetime, pathlib, sys, time, types
from cheetah_server._access import authority as _tls
from cheetah_server._serving import certificates as _certificates
days = pathlib.Path(sys.argv.pop(1))
def now(): return time.time() + 86400 * int(days.read_text())
_certificates.time = types.SimpleNamespace(time=now)
_tls.datetime = types.SimpleNamespace(now=lambda zone: datetime.datetime.fromtimestamp(now(), zone))
from cheetah_core.cli import main
main()
"""


def served(server, name=None):
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    with (
        socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as plain,
        unverified.wrap_socket(plain, server_hostname=name) as link,
    ):
        return x509.load_der_x509_certificate(link.getpeercert(True))


def test_a_renewed_pair_is_served_and_a_half_written_one_is_not(deployment, tmp_path):
    chain, key, authority = tmp_path / "chain.pem", tmp_path / "key.pem", trustme.CA()
    old, new = (authority.issue_cert("127.0.0.1") for _ in range(2))
    old_pem, new_pem = (pair.cert_chain_pems[0].bytes() for pair in (old, new))
    chain.write_bytes(old_pem)
    key.write_bytes(old.private_key_pem.bytes())
    server = deployment.start_server(config=f'certificate = "{chain}"\nkey = "{key}"')

    for halfway in (
        chain.unlink,
        lambda: chain.write_bytes(new_pem[:300]),
        lambda: chain.write_bytes(new_pem),
    ):
        halfway()
        assert served(server) == x509.load_pem_x509_certificate(old_pem)
    server.expect("still serving the one before")
    key.write_bytes(new.private_key_pem.bytes())
    assert served(server) == x509.load_pem_x509_certificate(new_pem)

    server.expect("loaded the certificate")
    since = len(server.log)
    server.process.send_signal(signal.SIGHUP)
    server.expect("loaded the certificate", since=since)
    assert server.stop() == 0


def test_sighup_does_not_end_a_server_without_tls(deployment):
    server = deployment.start_server()
    server.process.send_signal(signal.SIGHUP)
    assert deployment.request("GET", "/v1/whoami")["role"] == "admin"
    assert server.stop() == 0


def test_leaves_are_short_renew_unaided_and_a_wrong_clock_is_named(deployment, tmp_path):
    (days := tmp_path / "days").write_text("0")
    server = deployment.start_server("--tls", program=(sys.executable, "-c", SHIFTED, days))
    login, leaf = deployment.login, served(server)
    assert leaf.not_valid_after_utc - leaf.not_valid_before_utc < timedelta(days=90)
    assert leaf.not_valid_before_utc < datetime.now(UTC) - timedelta(days=7)
    days.write_text("20")
    assert served(server).not_valid_after_utc > leaf.not_valid_after_utc + timedelta(days=19)
    assert deployment.request("GET", "/v1/whoami")["role"] == "admin"

    async def as_agent(attempt):
        async with cheetah_register_transports()[0].open_endpoint(login) as endpoint:
            await attempt(endpoint)

    join = deployment.join_string()
    for shift, fault in (("40", "is not yet valid"), ("-70", "has expired")):
        days.write_text(shift)
        with Client(login.url, login.token) as client:
            for attempt in (
                client.agents,
                lambda: client.call("a", "ping"),
                lambda: trio.run(as_agent, lambda endpoint: endpoint.connect().__aenter__()),
                lambda: trio.run(as_agent, lambda endpoint: endpoint.download("0", "0", print)),
            ):
                with pytest.raises(Unreachable, match=f"{fault} by this machine's clock, which says 20"):
                    attempt()
    assert "check that clock" in cheetah(tmp_path / "agent", "enroll", input=join, status=None).stderr


def test_browsers_get_a_twin_of_the_pinned_certificate_that_outlives_a_new_name(deployment):
    curl = require(shutil.which("curl"), "curl")
    server = deployment.start_server("--tls", config='allowed_hosts = ["cheetah.test"]')
    file, port, token = (
        deployment.home / "server" / "ca.pem",
        urlsplit(server.url).port,
        deployment.login.token,
    )
    pem = deployment.request("GET", "/healthz")["ca"]
    pinned, twin = (x509.load_pem_x509_certificate(each) for each in (pem.encode(), file.read_bytes()))
    assert (twin.subject, twin.public_key()) == (pinned.subject, pinned.public_key())
    assert twin.extensions.get_extension_for_class(x509.NameConstraints).critical
    imported = shutil.copy(file, deployment.folder)

    def reaches(name, trusted):
        line = [curl, "-sf", "--noproxy", "*", "--cacert", trusted, "--connect-to", "::127.0.0.1:"]
        return subprocess.run([*line, f"https://{name}:{port}/healthz"], capture_output=True).returncode == 0

    assert all(reaches(name, imported) for name in ("cheetah.test", "localhost", "127.0.0.1"))
    server.stop()
    (deployment.home / "server.toml").write_text('allowed_hosts = ["cheetah.test", "new.test"]')
    server.start()
    assert [reaches(name, imported) for name in ("cheetah.test", "new.test")] == [True, False]
    assert reaches("new.test", file)
    assert (deployment.request("GET", "/healthz")["ca"], deployment.login.token) == (pem, token)


@pytest.mark.parametrize(
    ("name", "trusted"),
    [("dev", True), ("10.0.0.5", True), ("bank.example", False), ("bank.dev", False), ("10.0.0.6", False)],
)
def test_the_twin_vouches_for_no_other_site(tmp_path, name, trusted):
    authority, file = Authority(new_authority()), tmp_path / "ca.pem"
    authority.write_for_browsers(file, {"dev", "10.0.0.5"})
    first = file.read_bytes()
    authority.write_for_browsers(file, {"dev", "10.0.0.5"})
    assert file.read_bytes() == first
    line = [require(shutil.which("openssl"), "OpenSSL"), "verify", "-x509_strict", "-CAfile", file]
    verdict = subprocess.run(line, input=authority.issue([name]), capture_output=True)
    assert (verdict.returncode == 0, b"subtree violation" in verdict.stderr) == (trusted, not trusted)
