"""A private certificate authority, and the server's certificate from it. All are PEM bytes."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from re import fullmatch
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from roadwatch.telemetry.errors import InputError

AUTHORITY_DAYS = 20 * 365  # replacing it means visiting every device
SERVER_DAYS = 820  # Apple's systems refuse a certificate that lasts over 825 days
_SLOW_CLOCKS = timedelta(days=1)


class Identity(NamedTuple):
    certificate: bytes
    key: bytes


def new_authority() -> Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name("roadwatch private CA")
    signs_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    draft = _draft(name, name, key, AUTHORITY_DAYS).add_extension(x509.BasicConstraints(True, 0), critical=True)
    return _identity(draft.add_extension(signs_only, critical=True).sign(key, hashes.SHA256()), key)


def new_server_identity(authority: Identity, hosts: Sequence[str]) -> Identity:
    signer, key = serialization.load_pem_private_key(authority.key, None), ec.generate_private_key(ec.SECP256R1())
    if not isinstance(signer, ec.EllipticCurvePrivateKey):
        raise InputError("the CA's key is not the one that `roadwatch init` made")
    issuer = x509.load_pem_x509_certificate(authority.certificate).subject
    draft = _draft(_name("roadwatch server"), issuer, key, SERVER_DAYS)
    for extension in (
        x509.SubjectAlternativeName(map(_general_name, dict.fromkeys(hosts))),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    ):
        draft = draft.add_extension(extension, critical=False)
    return _identity(draft.sign(signer, hashes.SHA256()), key)


def validity(certificate: bytes) -> tuple[datetime, datetime]:
    loaded = x509.load_pem_x509_certificate(certificate)
    return loaded.not_valid_before_utc, loaded.not_valid_after_utc


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        if not fullmatch(r"([A-Za-z0-9-]{1,63}\.){0,20}[A-Za-z0-9-]{1,63}", host):
            raise InputError(f"{host!r} is not a host name or an IP address: give it with no scheme or port") from None
        return x509.DNSName(host)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, days: int
) -> x509.CertificateBuilder:
    now, public = datetime.now(UTC), key.public_key()
    return x509.CertificateBuilder(
        issuer, subject, public, x509.random_serial_number(), now - _SLOW_CLOCKS, now + timedelta(days=days)
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)


def _identity(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> Identity:
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    return Identity(certificate.public_bytes(pem), key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
