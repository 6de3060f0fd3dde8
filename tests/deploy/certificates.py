"""A certificate authority for one test run."""

import trustme
from cryptography.hazmat.primitives import serialization


class Certificates:
    def __init__(self, folder):
        self._folder = folder
        self._authority = trustme.CA()
        self.ca_file = folder / "ca.pem"
        self._authority.cert_pem.write_to_path(self.ca_file)

    def server(self, path):
        """Write the key and certificate of 127.0.0.1, which does not cover `localhost`."""
        issued = self._authority.issue_cert("127.0.0.1")
        path.write_bytes(_key(issued, None) + issued.cert_chain_pems[0].bytes())
        return path

    def client(self, name, *, key_password=None):
        """The paths of a certificate and of its key."""
        issued = self._authority.issue_cert(f"{name}.example", common_name=name)
        certificate, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        issued.cert_chain_pems[0].write_to_path(certificate)
        key.write_bytes(_key(issued, key_password))
        return certificate, key


def _key(issued, password):
    """In PKCS #8, the one form that Kafka reads."""
    return serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(password.encode())
        if password
        else serialization.NoEncryption(),
    )
