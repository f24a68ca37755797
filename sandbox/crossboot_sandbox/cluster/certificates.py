"""Generate a cluster's certificate authority and keys."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


@dataclass(frozen=True)
class Certificates:
    ca: Path
    certificate: Path
    key: Path
    admin_certificate: Path


def issue_certificates(directory: Path) -> Certificates:
    """Write a new CA, a server certificate and an admin certificate to `directory`.

    The server certificate is valid for 127.0.0.1, and shares its private key with the admin
    certificate.
    """
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    ca = (
        _create_certificate_builder("CN=kubernetes", ca_key, ca_key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(
            x509.KeyUsage(True, False, False, False, False, True, False, False, False),
            critical=True,
        )
    )
    server = _create_certificate_builder("CN=kube-apiserver", key, ca_key).add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False
    )
    admin = _create_certificate_builder("CN=masterclient,O=system:masters", key, ca_key)
    file_names = ("ca.crt", "server.crt", "server.key", "admin.crt")
    certificates = Certificates(*(directory / file_name for file_name in file_names))
    pem = serialization.Encoding.PEM
    certificates.ca.write_bytes(ca.sign(ca_key, hashes.SHA256()).public_bytes(pem))
    certificates.certificate.write_bytes(server.sign(ca_key, hashes.SHA256()).public_bytes(pem))
    certificates.admin_certificate.write_bytes(
        admin.sign(ca_key, hashes.SHA256()).public_bytes(pem)
    )
    certificates.key.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return certificates


def _create_certificate_builder(
    subject: str, key: ec.EllipticCurvePrivateKey, ca_key: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(subject))
        .issuer_name(x509.Name.from_rfc4514_string("CN=kubernetes"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False
        )
    )
