"""The address, TLS settings and credentials of one Kubernetes API server."""

import base64
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field

from crossboot.clients.secret_file import create_secret_file
from crossboot.values import Json, omit_empty


@dataclass(frozen=True)
class Connection:
    server: str
    # PEM text.
    authority: str = ""
    certificate: str = ""
    key: str = field(default="", repr=False)
    # Called for every request, because tokens expire.
    get_token: Callable[[], str] = lambda: ""
    insecure: bool = False
    server_name: str | None = None
    proxy: str | None = None
    # The name and default namespace of the context, if a user's kubeconfig is the source.
    context_name: str | None = None
    namespace: str | None = None

    def create_ssl_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata=self.authority or None)
        # The CA certificates of older EKS clusters have no key identifiers.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self.insecure:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if self.certificate:
            with create_secret_file(f"{self.certificate}\n{self.key}") as file:
                context.load_cert_chain(file.path, password="")
        return context

    def to_kubeconfig(self) -> Json:
        """Return this connection as a kubeconfig without the token, which need not be in a file."""
        cluster = {
            "server": self.server,
            "certificate-authority-data": _encode_base64("" if self.insecure else self.authority),
            "insecure-skip-tls-verify": self.insecure,
            "tls-server-name": self.server_name,
            "proxy-url": self.proxy,
        }
        user = {
            "client-certificate-data": _encode_base64(self.certificate),
            "client-key-data": _encode_base64(self.key),
        }
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "default",
            "contexts": [{"name": "default", "context": {"cluster": "default", "user": "default"}}],
            "clusters": [{"name": "default", "cluster": omit_empty(**cluster)}],
            "users": [{"name": "default", "user": omit_empty(**user)}],
        }


def _encode_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
