"""The server's own certificate authority.

It has one key and two certificates. Tokens pin the first, which never changes. Browsers would trust that one
for every site, so they get a second, which is good for the server's names alone.
"""

import hashlib
import ipaddress
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from cheetah_core import Origin
from cheetah_core.support import write_private

from .._store import Connection, settings

_PEM = serialization.Encoding.PEM
_USAGES = (
    "digital_signature content_commitment key_encipherment data_encipherment key_agreement "
    "key_cert_sign crl_sign encipher_only decipher_only"
)
_FOR_SERVERS = (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)

_Key = ec.EllipticCurvePrivateKey
_Party = tuple[x509.Name, _Key]


def _new_party(name: str) -> _Party:
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    return subject, ec.generate_private_key(ec.SECP256R1())


def _days_from_now(*days: int) -> list[datetime]:
    now = datetime.now(UTC)
    return [now + timedelta(days=each) for each in days]


def _sign(
    holder: _Party,
    issuer: _Party,
    period: Iterable[datetime],
    *extensions: tuple[x509.ExtensionType, bool],
) -> bytes:
    """A certificate, as PEM. One that its own holder signs is an authority's."""
    is_ca, public, (start, end) = holder is issuer, holder[1].public_key(), period
    usage = {use: use == ("key_cert_sign" if is_ca else "digital_signature") for use in _USAGES.split()}
    builder = x509.CertificateBuilder(issuer[0], holder[0], public, x509.random_serial_number(), start, end)
    for extension, critical in (
        (x509.BasicConstraints(ca=is_ca, path_length=0 if is_ca else None), True),
        (x509.KeyUsage(**usage), True),
        (x509.SubjectKeyIdentifier.from_public_key(public), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer[1].public_key()), False),
        *extensions,
    ):
        builder = builder.add_extension(extension, critical)
    return builder.sign(issuer[1], hashes.SHA256()).public_bytes(_PEM)


def _private(party: _Party) -> bytes:
    return party[1].private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def new_authority() -> bytes:
    party = _new_party("Cheetah server CA")
    return _sign(party, party, _days_from_now(-365, 365 * 30)) + _private(party)


class Authority:
    def __init__(self, pem: bytes) -> None:
        self._pinned = pinned = x509.load_pem_x509_certificate(pem)
        key = serialization.load_pem_private_key(pem, None)
        assert isinstance(key, _Key)
        self._party = (pinned.subject, key)
        self.pem = pinned.public_bytes(_PEM).decode()
        self.fingerprint = hashlib.sha256(pinned.public_bytes(serialization.Encoding.DER)).hexdigest()

    @classmethod
    def load(cls, connection: Connection) -> Self:
        return cls(settings.get_or_create(connection, "ca", new_authority))

    def issue(self, hosts: Iterable[str]) -> bytes:
        """A server's certificate and key, as PEM. It is backdated, for clients whose clocks are behind."""
        party, names = _new_party("Cheetah server"), x509.SubjectAlternativeName(_names(hosts))
        certificate = _sign(party, self._party, _days_from_now(-30, 59), (names, False), _FOR_SERVERS)
        return certificate + _private(party)

    def write_for_browsers(self, path: Path, hosts: Collection[str]) -> None:
        """Keep the second certificate in a file. One that is already right stays as it is."""
        constraints, pinned = _constraints(hosts), self._pinned
        with suppress(OSError, ValueError, x509.ExtensionNotFound):
            stored = x509.load_pem_x509_certificate(path.read_bytes())
            found = stored.extensions.get_extension_for_class(x509.NameConstraints).value
            if (stored.public_key(), found) == (pinned.public_key(), constraints):
                return
        period = (pinned.not_valid_before_utc, pinned.not_valid_after_utc)
        write_private(path, _sign(self._party, self._party, period, (constraints, True), _FOR_SERVERS))


def _names(hosts: Iterable[str]) -> list[x509.GeneralName]:
    def name(host: str) -> x509.GeneralName:
        try:
            return x509.IPAddress(ipaddress.ip_address(host))
        except ValueError:
            return x509.DNSName(Origin.of(f"https://{host}").host)

    return [name(host) for host in sorted(hosts)]


def _constraints(hosts: Collection[str]) -> x509.NameConstraints:
    """``hosts`` must have a name and an address, since a kind that is not mentioned is not constrained."""
    names = _names(hosts)
    domains = [name.value for name in names if isinstance(name, x509.DNSName)]
    networks = [ipaddress.ip_network(name.value) for name in names if isinstance(name, x509.IPAddress)]
    # Permitting a name permits all below it, and a machine may well be called `dev` or `app`.
    below = [f".{name}" for name in domains if not any(other.endswith(f".{name}") for other in domains)]
    return x509.NameConstraints(
        [*map(x509.DNSName, domains), *map(x509.IPAddress, networks)], list(map(x509.DNSName, below))
    )
