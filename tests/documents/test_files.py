"""JSON files, other tools' files, SOPS files and dangling links in an input directory."""

import json

import pytest

from tests.support.cli import run_crossboot, write_yaml_files
from tests.support.documents import build_config_map
from tests.support.rendering import RenderedGraph, build_manifest_yaml, build_stack_yaml

SOPS_METADATA = "sops:\n  mac: ENC[AES256_GCM,data:bWFj,type:str]\n  version: 3.9.4\n"


@pytest.fixture
def directory(tmp_path):
    return write_yaml_files(tmp_path, base=build_manifest_yaml("v1", "ConfigMap", "base"))


def render_path(path):
    return RenderedGraph(run_crossboot("render", path, "-o", "json"))


def get_errors(directory, name=""):
    result = run_crossboot("render", directory / name)
    assert (result.exit_code, result.stdout) == (2, ""), result
    return result.stderr.replace(f"{directory}/", "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_json_document_is_read_with_its_exact_text(directory, encoding, ensure_ascii):
    text = "\U0001f600 \\ud83d\\ude00 \x85 \u2028 \t"
    body = json.dumps(build_config_map("a", text=text), indent="\t", ensure_ascii=ensure_ascii)
    (directory / "a.json").write_text(body, encoding=encoding)

    assert render_path(directory)["ConfigMap/a"]["data"] == {"text": text}


def test_error_in_json_document_has_its_line(directory):
    (directory / "a.json").write_text(json.dumps(build_config_map("A_B"), indent=2))
    assert get_errors(directory).startswith("a.json:5: metadata.name: must be")


@pytest.mark.parametrize(
    "data",
    [
        b'{"name": "app"}',
        b'{"kind": "x"}',
        b"[1]",
        b"// comment\n{",
        b"\xff\x00",
        b"",
        b"[" * 99999,
    ],
    ids=lambda data: repr(data[:16]),
)
def test_other_json_file_is_ignored(directory, data):
    (directory / "other.json").write_bytes(data)
    assert set(render_path(directory).steps) == {"ConfigMap/base"}


@pytest.mark.parametrize("prefix", ["// Flags.\n", "/* Flags. */", "```json\n"])
def test_json_document_after_a_comment_is_rejected_instead_of_ignored(directory, prefix):
    (directory / "a.json").write_text(prefix + json.dumps(build_config_map("a")))
    assert get_errors(directory).startswith("a.json:1: not JSON: ")


def test_truncated_json_document_is_rejected(directory):
    (directory / "a.json").write_text(json.dumps(build_config_map("a"), indent=2)[:-2])
    assert get_errors(directory).startswith("a.json:10: not JSON: ")


@pytest.mark.parametrize(
    ("text", "description"),
    [
        (build_manifest_yaml("meta.pkg.crossplane.io/v1", "Configuration", "a"), "Crossplane"),
        (build_manifest_yaml("eksctl.io/v1alpha5", "ClusterConfig", "a"), "an eksctl"),
        ("{apiVersion: kind.x-k8s.io/v1alpha4, kind: Cluster}", "a kind configuration"),
        ("{apiVersion: v1, kind: Config, clusters: []}", "a kubeconfig"),
    ],
)
def test_tool_file_is_skipped_in_a_directory_and_rejected_as_an_argument(
    directory, text, description
):
    write_yaml_files(directory, tool=text)

    graph = render_path(directory)

    assert set(graph.steps) == {"ConfigMap/base"}
    assert f"Skipped {directory}/tool.yaml:1, which is {description}" in graph.notes
    assert run_crossboot("validate", directory).stderr == graph.notes
    assert get_errors(directory, "tool.yaml").startswith("tool.yaml:1: apiVersion: this is ")


@pytest.mark.parametrize(
    "text",
    [
        "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n",
        "apiVersion: ENC[a]\nkind: ENC[b]\nmetadata: ENC[c]\n",
    ],
)
def test_sops_document_is_rejected(directory, text):
    (error,) = get_errors(write_yaml_files(directory, a=text + SOPS_METADATA)).splitlines()
    assert error.startswith("a.yaml:4: sops: encrypted with SOPS") and "secret reference" in error


def test_sops_values_file_is_rejected(directory):
    chart = build_stack_yaml("ChartStack", "{chart: 'oci://r.example/c', valuesFiles: [v.yaml]}")
    write_yaml_files(directory, chart=chart, v=f"a: ENC[b]\n{SOPS_METADATA}")
    assert get_errors(directory).startswith("v.yaml:2: sops: encrypted with SOPS")


def test_sops_document_for_the_in_cluster_operator_is_accepted(directory):
    text = "apiVersion: isindir.github.com/v1alpha3\nkind: SopsSecret\nmetadata: {name: a}\n"
    write_yaml_files(directory, a=text + SOPS_METADATA)
    assert "SopsSecret.isindir.github.com/a" in render_path(directory)


@pytest.mark.parametrize("name", ["platform", "platform-1.2", "a.yaml", "a.json"])
@pytest.mark.parametrize("is_loop", [False, True])
def test_dangling_link_is_rejected(directory, name, is_loop):
    target = name if is_loop else "missing"
    (directory / name).symlink_to(target)
    assert get_errors(directory).startswith(f"{name}: a symbolic link to {target}, which does not")


def test_hidden_dangling_link_is_ignored(directory):
    (directory / ".#base.yaml").symlink_to("user@host.1234")
    assert set(render_path(directory).steps) == {"ConfigMap/base"}
