import base64
import json
import time

import pytest
import yaml

from crossboot.secrets import Redactor


@pytest.mark.parametrize(
    ("secret", "quoted"),
    [
        ("hunter2-MARKER\n", "hunter2-MARKER"),
        ("hunter2-MARKER", base64.b64encode(b"hunter2-MARKER").decode()),
        ('pä"ss MARKER', json.dumps('pä"ss MARKER', ensure_ascii=False)[1:-1]),
        ("two  \tspaces MARKER", "two spaces MARKER"),
        ("[default]\naws_secret_access_key = MARKER/1\n", "MARKER/1"),
        ('db:\n  password: "MARKER-2"\n', "MARKER-2"),
        ('{"private_key": "line\\nMARKER-3"}', "line\\nMARKER-3"),
    ],
)
def test_secret_is_redacted_in_every_encoding(secret, quoted):
    redactor = Redactor()
    redactor.register_secret(secret.encode())
    assert redactor.redact_text(f"refused {quoted} as invalid") == "refused *** as invalid"


KUBECONFIG = {
    "apiVersion": "v1",
    "kind": "Config",
    "preferences": {},
    "current-context": "kubernetes",
    "clusters": [{"name": "kubernetes", "cluster": {"server": "https://api.acme.example:6443"}}],
    "contexts": [{"name": "kubernetes", "context": {"cluster": "kubernetes", "user": "admin"}}],
    "users": [
        {"name": "admin", "user": {"token": "bearer", "client-key-data": "TUFSS0VSLTE="}},
        {
            "name": "oidc",
            "user": {
                "exec": {
                    "command": "kubectl",
                    "args": ["get-token", "--client-secret=swordfish", "--password", "sesame"],
                    "env": [
                        {"name": "AWS_PROFILE", "value": "default"},
                        {"name": "API_KEY", "value": "hunter"},
                    ],
                }
            },
        },
    ],
}
KUBECONFIG_SECRETS = ["bearer", "TUFSS0VSLTE=", "swordfish", "sesame", "hunter"]
KUBECONFIG_MESSAGE = (
    "kind: ProviderConfig in kubernetes.m.crossplane.io, users: admin, namespace default, "
    "https://api.acme.example:6443, kubectl get-token"
)
GOOGLE_KEY = {
    "type": "service_account",
    "project_id": "acme-prod",
    "private_key_id": "0a1b2c3d",
    "private_key": "-----BEGIN PRIVATE KEY-----\nTUFSS0VS\nLTI=\n-----END PRIVATE KEY-----\n",
    "client_email": "crossplane@acme-prod.iam.example",
    "token_uri": "https://oauth2.example/token",
}
STRUCTURED_SECRETS = {
    "yaml-kubeconfig": (yaml.dump(KUBECONFIG), KUBECONFIG_SECRETS, KUBECONFIG_MESSAGE),
    "json-kubeconfig": (json.dumps(KUBECONFIG, indent=2), KUBECONFIG_SECRETS, KUBECONFIG_MESSAGE),
    "embedded-kubeconfig": (
        json.dumps({"kubeconfig": yaml.dump(KUBECONFIG)}),
        KUBECONFIG_SECRETS,
        KUBECONFIG_MESSAGE,
    ),
    "json-key-file": (
        json.dumps(GOOGLE_KEY, indent=2),
        ["0a1b2c3d", GOOGLE_KEY["private_key"], "TUFSS0VS", "LTI="],
        "service_account crossplane@acme-prod.iam.example at https://oauth2.example/token",
    ),
    "ini": (
        "[default]\nregion = eu-west-1\noutput = json\naws_secret_access_key = MARKER/1\n",
        ["MARKER/1"],
        "[default] in eu-west-1 is not json",
    ),
    "yaml-values": (
        "image:\n  tag: v1.2.3\nenabled: true\nlogLevel: info\ndb:\n  password: postgres1\n",
        ["postgres1"],
        "image: v1.2.3, enabled: true, cluster info",
    ),
}


def redact_text(secret, text):
    redactor = Redactor()
    redactor.register_secret(secret.encode())
    return redactor.redact_text(text)


@pytest.mark.parametrize("name", STRUCTURED_SECRETS)
def test_structure_and_descriptive_fields_are_not_redacted(name):
    secret, _, message = STRUCTURED_SECRETS[name]
    assert redact_text(secret, message) == message


@pytest.mark.parametrize("name", STRUCTURED_SECRETS)
def test_structured_secret_and_its_credentials_are_redacted_in_every_encoding(name):
    secret, credentials, _ = STRUCTURED_SECRETS[name]
    for value in (secret, *credentials):
        encodings = [value, base64.b64encode(value.encode()).decode(), json.dumps(value)[1:-1]]
        assert [redact_text(secret, encoding) for encoding in encodings] == ["***"] * 3


@pytest.mark.parametrize(
    ("secret", "credential"),
    [
        ('{"unknownField": "swordfish"}', "swordfish"),
        ('{"pin": 123456}', "123456"),
        ("passwords:\n  server: swordfish\n", "swordfish"),
        ("username: admin\npassword: admin\n", "admin"),
        ("username: Xk3Jd9Qw7\n", "Xk3Jd9Qw7"),
        ("server: https://admin:swordfish@db.example\n", "swordfish"),
        ("server: https://db.example/?key=swordfish\n", "https://db.example/?key=swordfish"),
        ("kind: Config\n# previous: swordfish\n", "swordfish"),
        ("token: swordfish\ntoken: sesame\n", "swordfish"),
        ("password: sword #fish\n", "sword #fish"),
        ("password: 'it''s-secret'\n", "it's-secret"),
        ("password: 'it''s-secret'\n", "it''s-secret"),
        ("name: swordfish\n", "name: swordfish"),
        ("c3dvcmQ=\nZmlzaA==\n", "ZmlzaA=="),
        ("export TOKEN=sword: fish\n", "sword: fish"),
        ("token: [unclosed\nname: swordfish\n", "swordfish"),
        ("a: 1\n---\nb: {token: swordfish}\n", "swordfish"),
    ],
)
def test_value_is_redacted_unless_known_to_be_descriptive(secret, credential):
    assert redact_text(secret, f"rejected {credential} as invalid") == "rejected *** as invalid"


@pytest.mark.parametrize(
    "padding",
    [
        "\n".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(5)),
        "nested: '" + '{"a":' * 20_000 + "1" + "}" * 20_000 + "'",
    ],
    ids=["aliases", "nesting"],
)
def test_large_document_is_registered_quickly(padding):
    started_at = time.process_time()
    assert redact_text(f"token: swordfish\na0: &a0 [1, 2, 3]\n{padding}", "swordfish") == "***"
    assert time.process_time() - started_at < 2
