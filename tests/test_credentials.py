import pytest

from crossboot.credentials import iter_inline_credentials, mask_inline_credentials


@pytest.mark.parametrize(
    "key",
    [
        "password",
        "adminPassword",
        "admin_password",
        "postgres-password",
        "PGPASSWORD",
        "token",
        "GITHUB_TOKEN",
        "apiKey",
        "APIKey",
        "apikey",
        "secretKey",
        "AWS_SECRET_ACCESS_KEY",
        "clientSecret",
        "oidc.clientSecret",
        "sshPrivateKey",
        "DB_PASS",
        "pass",
        "passwordHash",
        "erlangCookie",
    ],
)
@pytest.mark.parametrize("value", ["dummy-value", 123456])
def test_scalar_under_credential_key_is_found_and_masked(key, value):
    values = {"auth": {key: value, "user": "app"}}

    assert list(iter_inline_credentials(values)) == [(("auth", key), str(value))]
    assert mask_inline_credentials(values) == {"auth": {key: "***", "user": "app"}}
    assert values["auth"][key] == value


@pytest.mark.parametrize(
    "values",
    [
        {"existingSecret": "login", "existingSecretKey": "key", "existingPassword": "login"},
        {"tokenFile": "/run/token", "passwordKey": "password", "secretName": "login"},
        {"automountServiceAccountToken": "yes", "imagePullSecret": "registry"},
        {"password": "", "token": None, "apiKey": False, "clientSecret": {}},
        {"secretName": "login", "secretKey": "password"},
        {"secretKeys": {"password": "postgres-password"}},
        {"password": "{{ .Values.global.password }}", "token": "${TOKEN}"},
        {"env": [{"name": "DB_HOST", "value": "db"}, {"name": "TOKEN", "valueFrom": {"a": "b"}}]},
        {"url": "https://db.example:8443/a@b", "git": "ssh://git@git.example:22/a"},
        {"args": ["--token=$(TOKEN)", "--password-file=/run/a", "--token=/run/a", "--token=true"]},
        {"command": "TOKEN=$(cat /run/token)", "script": "import os\nlogin(a, password=value)"},
        {"dsn": "host=db password={{ .Values.password }}", "proxyPass": "backend"},
        {
            "extraObjects": [
                {"kind": "ConfigMap", "data": {"a": "b"}},
                {"kind": "Secret", "data": None},
            ]
        },
        {"url": "postgres://app:$(PASSWORD)@db.example/app"},
    ],
)
def test_reference_to_credential_is_not_masked(values):
    assert list(iter_inline_credentials(values)) == []
    assert mask_inline_credentials(values) == values


def test_environment_variable_is_classified_by_name():
    values = {"env": [{"name": "DB_PASSWORD", "value": "dummy-value"}]}

    assert list(iter_inline_credentials(values)) == [(("env", 0, "value"), "dummy-value")]
    assert mask_inline_credentials(values) == {"env": [{"name": "DB_PASSWORD", "value": "***"}]}


@pytest.mark.parametrize(
    "template",
    [
        "postgres://app:{}@db.example/app",
        "--cache=redis://:{}@cache.example:6379 --verbose",
        "https://api.example/a?token={}&b=c",
        "--client-secret={}",
        "--password={}",
        "DB_PASSWORD={}",
        "Server=db;User Id=app;Password={};Encrypt=true",
        "host=db password={} sslmode=require",
        "app:{}@tcp(db.example:3306)/app",
        "jdbc:postgresql://db.example/app?user=app&password={}&ssl=true",
    ],
)
def test_only_credential_in_longer_string_is_confidential(template):
    values = {"args": [template.format("dummy%21")]}

    assert [text for _, text in iter_inline_credentials(values)] == ["dummy%21", "dummy!"]
    assert mask_inline_credentials(values) == {"args": [template.format("***")]}


def test_private_key_is_masked_under_any_key():
    template = "-----BEGIN {0}-----\n{1}-----END {0}-----\n"
    certificate = template.format("CERTIFICATE", "ZHVtbXk=\n")
    values = {"crt": certificate, "key": template.format("EC PRIVATE KEY", "ZHVtbXk=\n")}

    assert [path for path, _ in iter_inline_credentials(values)] == [("key",)]
    assert mask_inline_credentials(values) == {
        "crt": certificate,
        "key": template.format("EC PRIVATE KEY", "***"),
    }


@pytest.mark.parametrize("field", ["data", "stringData"])
def test_data_of_embedded_secret_is_masked(field):
    values = {"extraObjects": [{"kind": "Secret", field: {"login": "dummy-value"}}]}

    assert mask_inline_credentials(values) == {
        "extraObjects": [{"kind": "Secret", field: {"login": "***"}}]
    }
