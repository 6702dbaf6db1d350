"""The box's own certificate, for a site that has none to give it."""

from contextlib import suppress
from datetime import datetime, timezone
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from fracas.files import write_atomically

# Fixed dates, since the box's clock may be wrong when it is made and nobody will renew it.
# Apple limits to 825 days only those that start after July 2019.
_VALID = datetime(2019, 1, 1, tzinfo=timezone.utc), datetime(2075, 1, 1, tzinfo=timezone.utc)


def own_certificate(data: Path, hosts: list[str]) -> tuple[Path, Path]:
    """The certificate and its key. They are made again only if a host is not yet named."""
    certificate, key = data / "certificate.pem", data / "certificate-key.pem"
    names = [_name(host) for host in dict.fromkeys(hosts)]
    with suppress(OSError, ValueError):
        known = x509.load_pem_x509_certificate(certificate.read_bytes())
        private = serialization.load_pem_private_key(key.read_bytes(), None)
        named = known.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if set(names) <= set(named) and private.public_key() == known.public_key():
            return certificate, key
    private = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"Fracas {hosts[0]}"[:64])])
    made = (
        x509.CertificateBuilder(
            subject, subject, private.public_key(), x509.random_serial_number(), *_VALID
        )
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(private, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = private.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_atomically(key, secret, 0o600)
    write_atomically(certificate, made.public_bytes(pem))
    return certificate, key


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
