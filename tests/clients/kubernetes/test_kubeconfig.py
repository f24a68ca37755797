import base64
import json
import os
import sys
import tempfile

import pytest

from crossboot.clients.kubernetes.exec_credentials import ExecCredentialCache
from crossboot.clients.kubernetes.kubeconfig import load_untrusted_kubeconfig, load_user_kubeconfig
from crossboot.errors import CrossbootError, InvalidInputError, PermanentError
from crossboot_sandbox.cluster import certificates

SERVER = "https://127.0.0.1:1"
EXEC_API_VERSION = "client.authentication.k8s.io/v1"


def build_config(user, **cluster):
    return {
        "current-context": "one",
        "contexts": [
            {"name": "one", "context": {"cluster": "one", "user": "one"}},
            {"name": "two", "context": {"cluster": "two", "user": "two"}},
        ],
        "clusters": [
            {"name": "one", "cluster": {"server": SERVER, **cluster}},
            {"name": "two", "cluster": {"server": "https://127.0.0.1:2"}},
        ],
        "users": [{"name": "one", "user": user}, {"name": "two", "user": {"token": "second"}}],
    }


@pytest.fixture
def load_config(tmp_path):
    def load_config(content, context=None):
        path = tmp_path / "config"
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return load_user_kubeconfig(path, context)

    return load_config


def build_exec_user(code, **fields):
    entry = {"apiVersion": EXEC_API_VERSION, "command": sys.executable}
    return {"exec": entry | {"args": ["-c", f"import json, os, sys, uuid\n{code}"], **fields}}


def test_context_selects_server_and_user(load_config):
    current, named = (load_config(build_config({"token": "first"}), name) for name in (None, "two"))
    assert (current.server, current.get_token()) == (SERVER, "first")
    assert (named.server, named.get_token()) == ("https://127.0.0.1:2", "second")


def test_paths_are_relative_to_kubeconfig_and_token_file_is_reread(load_config, tmp_path):
    issued = certificates.issue_certificates(tmp_path)
    (tmp_path / "token").write_text("first\n")
    user = {"client-certificate": "admin.crt", "client-key": "server.key", "tokenFile": "token"}
    connection = load_config(build_config(user, **{"certificate-authority": "ca.crt"}))
    assert (connection.authority, connection.key) == (issued.ca.read_text(), issued.key.read_text())
    (tmp_path / "token").write_text("second\n")
    assert connection.get_token() == "second"


def test_embedded_key_is_in_no_file_or_repr(load_config, tmp_path, monkeypatch):
    issued = certificates.issue_certificates(tmp_path)
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    files = {"client-certificate-data": issued.admin_certificate, "client-key-data": issued.key}
    user = {name: base64.b64encode(file.read_bytes()).decode() for name, file in files.items()}
    assert "PRIVATE" not in repr(load_config(build_config(user)))
    assert not list(temporary.iterdir())


@pytest.mark.parametrize(
    ("expiry", "run_count"), [("2999-01-01T00:00:00Z", 1), ("2020-01-01T00:00:00Z", 2)]
)
def test_exec_token_is_cached_until_expiration(load_config, expiry, run_count):
    code = f"""
request = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
assert request["kind"] == "ExecCredential"
token = os.environ["PREFIX"] + uuid.uuid4().hex
print(json.dumps(request | {{"status": {{"token": token, "expirationTimestamp": "{expiry}"}}}}))"""
    connection = load_config(
        build_config(build_exec_user(code, env=[{"name": "PREFIX", "value": "mine-"}]))
    )
    tokens = {connection.get_token(), connection.get_token()}
    assert [token[:5] for token in tokens] == ["mine-"] * run_count


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        (build_exec_user("sys.exit(1)"), "failed"),
        (build_exec_user("print('MARKER')"), "printed no ExecCredential"),
        ({"exec": {"apiVersion": EXEC_API_VERSION, "command": "./absent"}}, "cannot be started"),
    ],
)
def test_exec_failure_names_plugin_without_quoting_stdout(load_config, user, cause):
    with pytest.raises(CrossbootError, match=f"the kubeconfig's exec plugin .* {cause}") as raised:
        load_config(build_config(user))
    assert "MARKER" not in str(raised.value)


@pytest.mark.parametrize(
    ("content", "context", "cause"),
    [
        ("token: MARKER: [", None, "not a kubeconfig"),
        ("", None, "not a kubeconfig"),
        ("- MARKER", None, "not a kubeconfig"),
        (build_config({"token": "MARKER\nHeader: x"}), None, "not a kubeconfig"),
        (build_config({"token": "MARKER"}), "three", "no context three"),
        (build_config({"exec": {"command": "MARKER"}}), None, "exec.apiVersion is required"),
        (build_config({}) | {"current-context": ""}, None, "no context"),
        (build_config({"client-key": "absent.key"}), None, "absent.key: No such file"),
        (build_config({}, **{"certificate-authority-data": "TUFSS0VS"}), None, "not valid PEM"),
        (build_config({"token": "MARKER", "as": "viewer"}), None, "as is not supported"),
    ],
)
def test_invalid_kubeconfig_raises_without_quoting_content(load_config, content, context, cause):
    with pytest.raises(InvalidInputError, match=cause) as raised:
        load_config(content, context)
    assert "MARKER" not in str(raised.value)


@pytest.mark.parametrize(
    "content",
    [
        build_config(build_exec_user("")),
        build_config({"tokenFile": "token"}),
        build_config({"token": "a"}, **{"insecure-skip-tls-verify": True}),
        build_config({"token": "a"}, **{"proxy-url": "http://127.0.0.1:1"}),
        build_config({"token": "a"}, server="http://127.0.0.1:1"),
        [],
    ],
)
def test_untrusted_kubeconfig_accepts_only_embedded_credentials(content):
    with pytest.raises(PermanentError) as raised:
        load_untrusted_kubeconfig(lambda: json.dumps(content).encode())
    assert raised.value.reason == "UnsafeKubeconfig"


def test_exec_stderr_is_forwarded_but_not_in_error(load_config, capsys):
    with pytest.raises(CrossbootError, match="exit code 1") as raised:
        load_config(build_config(build_exec_user("sys.exit('MARKER')")))
    assert "MARKER" not in str(raised.value)
    assert "MARKER" in capsys.readouterr().err


def test_kubeconfig_list_is_merged_with_first_file_winning(tmp_path, monkeypatch):
    context = {"cluster": "one", "user": "local", "namespace": "team"}
    contents = {
        "empty": "",
        "unset": json.dumps({"current-context": ""}),
        "first": json.dumps(
            {"current-context": "two", "contexts": [{"name": "two", "context": context}]}
        ),
        "second": json.dumps(build_config({})),
        "nested/third": json.dumps({"users": [{"name": "local", "user": {"tokenFile": "token"}}]}),
    }
    (tmp_path / "nested").mkdir()
    (tmp_path / "nested/token").write_text("nested-token")
    for name, content in contents.items():
        (tmp_path / name).write_text(content)
    paths = [str(tmp_path / name) for name in ("absent", *contents)]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["", *paths]))
    connection = load_user_kubeconfig(None)
    assert (connection.context_name, connection.namespace) == ("two", "team")
    assert (connection.server, connection.get_token()) == (SERVER, "nested-token")
    assert {name: (tmp_path / name).read_text() for name in contents} == contents


def test_home_kubeconfig_is_used_only_if_variable_is_empty(tmp_path, monkeypatch):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text(json.dumps(build_config({})))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", "")
    assert load_user_kubeconfig(None).server == SERVER
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    with pytest.raises(InvalidInputError, match="no kubeconfig exists"):
        load_user_kubeconfig(None)


@pytest.mark.parametrize(
    "contexts",
    [
        [],
        [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        [{"name": "only", "context": {"cluster": "only"}}],
    ],
)
def test_only_cluster_is_used_without_current_context(load_config, contexts):
    config = {
        "clusters": [{"name": "only", "cluster": {"server": SERVER}}],
        "users": [{"name": "only", "user": {"token": "first"}}],
        "contexts": contexts,
    }
    connection = load_config(config)
    assert (connection.server, connection.get_token()) == (SERVER, "first")
    with pytest.raises(InvalidInputError, match="no context misspelled"):
        load_config(config, "misspelled")


def test_several_clusters_without_contexts_are_rejected(load_config):
    with pytest.raises(InvalidInputError, match="no context is current"):
        load_config({"clusters": build_config({})["clusters"]})


def test_exec_plugin_times_out(tmp_path):
    exec_config = build_exec_user("import time; time.sleep(2)")["exec"]
    cache = ExecCredentialCache(exec_config, None, tmp_path, timeout_seconds=0.2)
    with pytest.raises(CrossbootError, match=r"exec plugin .* did not finish within 0\.2 s"):
        cache.get_credentials()
