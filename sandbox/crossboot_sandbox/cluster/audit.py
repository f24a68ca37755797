"""Read write requests from the API server's audit log."""

import json
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

INTERNAL_USERS = ("sandbox", "system:kube-controller-manager", "system:kube-scheduler")

AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": [*INTERNAL_USERS, "system:apiserver"]},
        # Token and access reviews use the create verb, but persist nothing.
        {
            "level": "None",
            "resources": [{"group": "authentication.k8s.io"}, {"group": "authorization.k8s.io"}],
        },
        {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ],
}


@dataclass(frozen=True)
class AuditedWrite:
    verb: str
    resource: str
    namespace: str | None
    name: str | None
    user: str
    user_agent: str
    status: int


def read_writes(log_path: Path) -> list[AuditedWrite]:
    """Return the write requests recorded in `log_path`, excluding dry runs."""
    # The text after the last newline is an incomplete event.
    events = map(json.loads, log_path.read_text().split("\n")[:-1])
    return [
        AuditedWrite(
            verb=event["verb"],
            resource=event["objectRef"]["resource"],
            namespace=event["objectRef"].get("namespace"),
            name=event["objectRef"].get("name"),
            user=event["user"].get("username", ""),
            user_agent=event.get("userAgent", ""),
            status=event["responseStatus"]["code"],
        )
        for event in events
        if "dryRun" not in parse_qs(urlsplit(event["requestURI"]).query)
    ]
