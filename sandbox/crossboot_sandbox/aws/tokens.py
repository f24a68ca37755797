"""Verifies an EKS bearer token as a cluster's authenticator and STS do together."""

import base64
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from crossboot_sandbox.aws.identities import Identity, IdentityStore

_TOKEN_PATTERN = re.compile(r"k8s-aws-v1\.([A-Za-z0-9_-]+)")
_TOKEN_LIFETIME = timedelta(minutes=15)
_ALLOWED_QUERY_KEYS = {"Action", "Version"} | {
    f"X-Amz-{name}"
    for name in (
        "Algorithm",
        "Credential",
        "Date",
        "Expires",
        "Security-Token",
        "Signature",
        "SignedHeaders",
    )
}


def verify_token(
    token: str, cluster_name: str, origins: set[str], identities: IdentityStore
) -> Identity | None:
    """Return the identity that signed `token`, or None if the token is invalid.

    The token must be signed for `cluster_name`, and its STS URL must have one of `origins`.
    """
    token_match = _TOKEN_PATTERN.fullmatch(token)
    if not token_match or len(token) > 4096:
        return None
    try:
        url = urlsplit(base64.urlsafe_b64decode(token_match[1] + "==").decode())
        query_pairs = parse_qsl(url.query, keep_blank_values=True)
        query = dict(query_pairs)
        access_key_id, _, region, _, _ = query["X-Amz-Credential"].split("/")
        identity = identities[access_key_id]
        signed_at = datetime.strptime(query["X-Amz-Date"], "%Y%m%dT%H%M%S%z")
        origin = f"{url.scheme}://{url.netloc}"
        is_valid = (
            origin in origins
            and url.path == "/"
            and len(query_pairs) == len(query)
            and query.keys() <= _ALLOWED_QUERY_KEYS
            and query["Action"] == "GetCallerIdentity"
            and "x-k8s-aws-id" in query["X-Amz-SignedHeaders"].split(";")
            and 0 <= int(query["X-Amz-Expires"]) <= _TOKEN_LIFETIME.total_seconds()
            and abs(datetime.now(UTC) - signed_at) < _TOKEN_LIFETIME
            and query.get("X-Amz-Security-Token") == identity.session_token
            and not identity.is_expired
            and query.pop("X-Amz-Signature")
            == _compute_signature(identity, origin, query, cluster_name, region)
        )
    except ValueError, KeyError:
        return None
    return identity if is_valid else None


def _compute_signature(
    identity: Identity, origin: str, query: dict[str, str], cluster_name: str, region: str
) -> str:
    request = AWSRequest("GET", f"{origin}/", {"x-k8s-aws-id": cluster_name}, params=query)
    request.context["timestamp"] = query["X-Amz-Date"]
    auth = SigV4Auth(Credentials(identity.access_key_id, identity.secret_access_key), "sts", region)
    return str(
        auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
    )
