"""The server's own certificate authority, and the certificate that each start issues under it."""

import hashlib
import ipaddress
import ssl
import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from cheetah_core import ConfigError

_PEM = serialization.Encoding.PEM
_USAGES = (
    "digital_signature content_commitment key_encipherment data_encipherment key_agreement "
    "key_cert_sign crl_sign encipher_only decipher_only"
)


def _issue(
    name: str,
    extensions: Iterable[tuple[x509.ExtensionType, bool]],
    issuer: tuple[x509.Certificate, ec.EllipticCurvePrivateKey] | None = None,
) -> bytes:
    """A new certificate and its key, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer_name, signer = (issuer[0].subject, issuer[1]) if issuer else (subject, key)
    usage = {use: use == ("digital_signature" if issuer else "key_cert_sign") for use in _USAGES.split()}
    # Trust rests on the pinned fingerprint. Dates would only make it rest on agents' clocks as well.
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(days=365),
        now + timedelta(days=365 * 30),
    )
    for extension, critical in (
        (x509.BasicConstraints(ca=not issuer, path_length=None if issuer else 0), True),
        (x509.KeyUsage(**usage), True),
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False),
        *extensions,
    ):
        builder = builder.add_extension(extension, critical)
    private = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(signer, hashes.SHA256()).public_bytes(_PEM) + private


def new_authority() -> bytes:
    return _issue("Cheetah server CA", ())


class Authority:
    def __init__(self, pem: bytes) -> None:
        self._certificate = x509.load_pem_x509_certificate(pem)
        key = serialization.load_pem_private_key(pem, None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self._key = key
        self.pem = self._certificate.public_bytes(_PEM).decode()
        self.fingerprint = hashlib.sha256(
            self._certificate.public_bytes(serialization.Encoding.DER)
        ).hexdigest()

    def server_context(self, hosts: Iterable[str], scratch: Path) -> ssl.SSLContext:
        extensions = [
            (x509.SubjectAlternativeName([_name(host) for host in sorted(hosts)]), False),
            (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False),
        ]
        with tempfile.NamedTemporaryFile(dir=scratch) as file:  # The ssl module reads keys from files only.
            file.write(_issue("Cheetah server", extensions, (self._certificate, self._key)))
            file.flush()
            return given_context(Path(file.name), Path(file.name))


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def given_context(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise ConfigError(f"cannot use the certificate {certificate} with the key {key}: {error}") from None
    return context
