"""Handwritten YAML is parsed as kubectl parses it, or rejected with a specific error."""

import time

import pytest

from crossboot.documents.files import MAX_FILE_BYTES
from crossboot.yaml_reader import MAX_DEPTH
from tests.support.cli import run_crossboot
from tests.support.rendering import (
    CLUSTER_OPTIONS,
    RenderedGraph,
    build_manifest_yaml,
    build_provider_yaml,
    build_stack_yaml,
    get_render_errors,
    render_documents,
)

CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
WIDGET = "apiVersion: acme.example/v1\nkind: Widget\nmetadata: {name: a}\n"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        *[("on", True), ("No", False), ("y", True), ("'on'", "on"), ("oN", "oN")],
        *[("1.30", 1.3), ("1e3", 1000), ("0x1F", 31), ("0644", 420), ("1_000", 1000), ("-7", -7)],
        *[("=", "="), ("[=, '!=']", ["=", "!="]), ("22:30", "22:30"), ("1.2.3", "1.2.3")],
        *[("2026-11-03", "2026-11-03"), ("~", None), ("!!str 12", "12"), ("$HOME", "$HOME")],
        *[("{5432: db, a.b: c}", {"5432": "db", "a.b": "c"}), ("${USER}", "${USER}")],
        ("café ☕", "café ☕"),
    ],
)
def test_scalars_are_typed_as_in_kubectl_and_helm(tmp_path, source, expected):
    chart = build_stack_yaml("ChartStack", f"chart: oci://r.example/c\nvalues:\n  it: {source}")

    graph = render_documents(tmp_path, f"{WIDGET}it: {source}", chart)

    for rendered in (
        graph["Widget.acme.example/a"],
        graph[graph.list_step_ids("Release")[0]]["values"],
    ):
        assert (rendered["it"], type(rendered["it"])) == (expected, type(expected))


def test_string_field_preserves_source_text(tmp_path):
    graph = render_documents(
        tmp_path,
        build_stack_yaml(
            "ChartStack", "{chart: 'oci://r.example/c', version: 1.30, namespace: on}", "010"
        ),
        build_stack_yaml("AWSProviderStack", "aws: {accountId: 011122223333, region: eu-west-1}"),
        options=("--cluster", "dev-1"),
    )

    assert graph["Release/on/010"]["version"] == "1.30"
    assert "arn:aws:iam::011122223333:role/" in graph.stdout


def test_merge_keys_are_expanded_and_explicit_key_takes_precedence(tmp_path):
    text = f"{WIDGET}a: &a {{x: 1, z: 1}}\nb: &b {{z: 2, w: 2}}\nc: {{x: 3, <<: [*a, *b]}}"
    assert render_documents(tmp_path, text)["Widget.acme.example/a"]["c"] == {
        "x": 3,
        "z": 1,
        "w": 2,
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_crlf_and_byte_order_marks_are_accepted(tmp_path, encoding):
    text = f"---\n# Nothing.\n---\n{CONFIG_MAP}data:\n  motd: |\n    één\n    two\n---\n...\n"
    (tmp_path / "A.YML").write_bytes(text.replace("\n", "\r\n").encode(encoding))

    graph = RenderedGraph(run_crossboot("render", tmp_path, "-o", "json"))

    assert graph["ConfigMap/a"]["data"] == {"motd": "één\ntwo\n"}


def test_server_managed_fields_are_removed_from_kubectl_output(tmp_path):
    text = """
        apiVersion: v1
        kind: List
        metadata: {resourceVersion: ""}
        items:
          - apiVersion: v1
            kind: Secret
            metadata:
              name: a
              uid: 1-2
              resourceVersion: "7"
              annotations: {kubectl.kubernetes.io/last-applied-configuration: made-up-word}
            data: {word: bWFkZS11cA==}
            status: {}
    """
    assert render_documents(tmp_path, text)["Secret/a"] == {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "a"},
        "data": {"word": "***"},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{WIDGET}a: 1\na: 2", "in.yaml:5: a: written twice, first on line 4"),
        (f"{WIDGET}a:\n\tb: 1", "in.yaml:5: not YAML: a line is indented with a tab"),
        (f"{WIDGET}a:\xa01\nb: 2", "a no-break space"),
        (f"{WIDGET}a:\n\xa0\xa0b: 2", "in.yaml:5: a no-break space"),
        (f"```yaml\n{WIDGET}```", "in.yaml:1: not YAML: a Markdown fence"),
        (f"{WIDGET}a: *.example", "in.yaml:4: not YAML"),
        (f"{WIDGET}a: *b", "in.yaml:4: a: an alias with no anchor"),
        (f"{WIDGET}a: &a [*a]", "an alias with no anchor"),
        (f"{WIDGET}a: !Ref b", "in.yaml:4: a: an unknown YAML tag"),
        (f"{WIDGET}a: !!python/name:len ''", "in.yaml:4: a: an unknown YAML tag"),
        (f"{WIDGET}a: {{{{ .Values.b }}}}", "Fill in or quote a {{ template }}"),
        (f"{WIDGET}a: {{<<: text}}", "<< takes a map"),
        (f"{WIDGET}a: {{on: 1, yes: 2}}", "in.yaml:4: a.yes: reads as the key true"),
        (f"{CONFIG_MAP}data: {{port: 80}}", "in.yaml:4: data.port: must be text"),
        (CONFIG_MAP.replace("ConfigMap", "Secret") + "data: {a: b c}", "data.a: is not base64"),
        ("kind: ConfigMap", "in.yaml:1: apiVersion: is required"),
        ("- a\n- b", "in.yaml:1: kind: is required"),
        ("apiVersion: v1\nkind: Pod", "in.yaml:1: metadata.name: is required"),
        (build_stack_yaml("ChartStack").replace("ChartS", "ChartsS"), 'Did you mean "ChartStack"?'),
        (
            build_stack_yaml("ClusterClaim").replace("Claim", "Claims"),
            'Did you mean "ClusterClaim"?',
        ),
        (build_stack_yaml("ChartStack").replace("v1alpha1", "v1"), "must be crossboot/v1alpha1"),
        (
            build_stack_yaml("SecretStack", "data: {a: {secretManager: b}}"),
            'Did you mean "secretsManager"?',
        ),
        (
            build_stack_yaml("AWSProviderStack", "clusterName: 'a:b'"),
            "spec.clusterName: must be at most 100",
        ),
        (
            build_stack_yaml("CrossplaneStack", "nodePool: {requirements: [{values: 4}]}"),
            "values: must be a list",
        ),
        (build_provider_yaml("a", 1), "spec.package: is required, as text"),
        (build_manifest_yaml("v1", True, "a"), "in.yaml:1: kind: is required"),
        (
            build_stack_yaml("HelmProviderStack", "enabled: perhaps"),
            "spec.enabled: must be true or false",
        ),
    ],
)
def test_invalid_input_is_rejected_with_specific_error(tmp_path, text, message):
    assert message in get_render_errors(tmp_path, text)


def test_syntax_error_does_not_quote_source_line(tmp_path):
    assert "made-up" not in get_render_errors(tmp_path, f'{WIDGET}password: "made-up-word')


def test_unsupported_encoding_error_recommends_utf8(tmp_path):
    (tmp_path / "a.yaml").write_bytes(f"{WIDGET}a: café au lait".encode("cp1252"))
    result = run_crossboot("validate", tmp_path)
    assert result.exit_code == 2 and "Save it as UTF-8" in result.stderr


def test_unknown_kind_in_upstream_group_is_treated_as_manifest(tmp_path):
    text = "{apiVersion: devopstoolkitseries.com/v1alpha1, kind: SQLClaim, metadata: {name: a}}"
    assert "SQLClaim.devopstoolkitseries.com/a" in render_documents(tmp_path, text)


def build_alias_bomb(seed):
    levels = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(30))
    return "\n".join([f"a0: &a0 {seed}", *levels])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda: "a: " + "x" * MAX_FILE_BYTES, "larger than the limit of 8 MB"),
        (lambda: "a: " + "[" * 500, f"nested more than {MAX_DEPTH} levels"),
        (
            lambda: "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(999)),
            "nested",
        ),
        (lambda: build_alias_bomb("x"), "more than 1,000,000 values"),
        (lambda: build_alias_bomb("x" * 1_000_000), "or 64 MB"),
    ],
)
def test_file_exceeding_limit_is_rejected_quickly(tmp_path, body, message):
    start_time = time.process_time()
    assert message in get_render_errors(tmp_path, WIDGET + body())
    assert time.process_time() - start_time < 3


def test_file_at_depth_limit_renders_in_every_format(tmp_path):
    nested_list = "[" * (MAX_DEPTH - 1) + "x" + "]" * (MAX_DEPTH - 1)
    (tmp_path / "a.yaml").write_text(f"{WIDGET}a: {nested_list}\nb: ${{cluster.name}}")
    for output_format in ("yaml", "json", "mermaid"):
        assert (
            run_crossboot("render", tmp_path, *CLUSTER_OPTIONS, "-o", output_format).exit_code == 0
        )
