"""Conversion of Kerberus Terraform inputs by `crossboot import`."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crossboot.errors import InvalidInputError
from crossboot.yaml_reader import load_yaml_documents
from crossboot_cli.kerberus import import_module_inputs

SECRET = "made-up-key-0123"
PROVIDER = "apiVersion: pkg.crossplane.io/v1\nkind: Provider\nmetadata:\n  name: queues\n"
DEFAULTS = {
    "namespace": "crossplane-system",
    "repository": "https://charts.crossplane.io/stable",
    "chart": "crossplane",
    "version": "latest",
}


def build_module_block(*lines):
    """Return a Kerberus module block whose first argument is on line 3."""
    source = 'source = "projectkerberus/crossplane/kerberus"'
    return "\n".join(['module "control_plane" {', source, *lines, "}", ""])


def build_providers_argument(yaml, marker="<<"):
    """Return a `crossplane_providers` argument. As the first argument, its YAML is on line 4."""
    return f"crossplane_providers = {{ it = {marker}EOT\n{yaml}EOT\n}}"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_import(text, extra_files=None, name="main.tf"):
    for path, content in {name: text, **(extra_files or {})}.items():
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    output = import_module_inputs(Path(name))
    assert SECRET not in output
    return output


def import_documents(*args, **kwargs):
    return load_yaml_documents(run_import(*args, **kwargs), "output")


def import_install_spec(*args, **kwargs):
    return import_documents(*args, **kwargs)[0]["spec"]["install"]


def get_import_errors(*args, **kwargs):
    with pytest.raises(InvalidInputError) as raised:
        run_import(*args, **kwargs)
    assert SECRET not in str(raised.value)
    return [str(diagnostic) for diagnostic in raised.value.diagnostics]


def test_all_eight_inputs_are_imported():
    text = 'module "dns" {\n source = "./dns"\n zone = data.a.b\n}\n' + build_module_block(
        'version = "0.2.0"',
        "depends_on = [module.dns]",
        'path_kubeconfig = "./admin.conf"',
        "crossplane_namespace = var.namespace",
        'crossplane_repository = "https://charts.acme.example/mirror"',
        'crossplane_chart = "acme"',
        'crossplane_chart_version = "2.1.4"',
        'crossplane_values_path = "./tuning.yaml"',
        f'crossplane_secrets = {{ "cloud-login" : "{SECRET}" }}',
        build_providers_argument(PROVIDER),
    )
    extra_files = {
        "tuning.yaml": "replicas: 2",
        "v.tf": 'variable "namespace" { default = "control" }',
    }
    crossplane, secret, provider = import_documents(text, extra_files)
    assert (crossplane["apiVersion"], crossplane["kind"]) == (
        "aws.hops.ops.com.ai/v1alpha1",
        "CrossplaneStack",
    )
    assert crossplane["spec"]["install"] == {
        "namespace": "control",
        "repository": "https://charts.acme.example/mirror",
        "chart": "acme",
        "version": "2.1.4",
        "values": {"replicas": 2},
    }
    assert secret == {
        "apiVersion": "crossboot/v1alpha1",
        "kind": "SecretStack",
        "metadata": {"name": "cloud-login"},
        "spec": {
            "namespace": "control",
            "data": {"credentials": {"env": "CLOUD_LOGIN_CREDENTIALS"}},
        },
    }
    assert [provider] == load_yaml_documents(PROVIDER, "")
    assert "--kubeconfig admin.conf" in run_import(text)


def test_absent_and_null_inputs_use_module_defaults():
    text = build_module_block("crossplane_chart_version = null", 'crossplane_values_path = ""')
    assert import_install_spec(text) == DEFAULTS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tfvars", f'db_password = "{SECRET}"\nn = [1]\ncrossplane_namespace = "x"'),
        ("a.tfvars", '\ufeff# Saved on Windows\r\ncrossplane_namespace = "x"\r\n'),
        (
            "a.tfvars.json",
            "\ufeff" + json.dumps({"db_password": SECRET, "crossplane_namespace": "x"}),
        ),
    ],
)
def test_only_module_inputs_are_read_from_variables_file(name, text):
    assert import_install_spec(text, name=name) == DEFAULTS | {"namespace": "x"}
    assert "db_password" not in run_import(text, name=name)


def test_misspelled_input_in_variables_file_produces_warning():
    output = run_import('path_kubeconfig = "k"\ncrossplane_provider = "{}"', name="a.tfvars")
    assert "Ignored a.tfvars:2" in output
    assert '"crossplane_providers"' in output


def test_variables_follow_terraform_precedence():
    text = build_module_block("crossplane_namespace = var.ns")
    for name, content in [
        ("v.tf", 'variable "ns" { default = "NAME" }'),
        ("a_override.tf", 'variable "ns" { default = "NAME" }'),
        ("terraform.tfvars", 'ns = "NAME"'),
        ("terraform.tfvars.json", '{"ns": "NAME"}'),
        ("a.auto.tfvars.json", '{"ns": "NAME"}'),
        ("b.auto.tfvars", 'ns = "NAME"'),
    ]:
        ignored_files = {"prod.tfvars": 'ns = "prod"', "terraform.tfvars.bak": "{"}
        assert (
            import_install_spec(text, {name: content.replace("NAME", name)} | ignored_files)[
                "namespace"
            ]
            == name
        )
    assert import_install_spec('ns = "prod"', name="prod.tfvars")["namespace"] == "prod"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r'"a\"b\\n\u00e9\t"', 'a"b\\né\t'),
        ('"$${a} %%{b} $c 5%"', "${a} %{b} $c 5%"),
        ('"${local.stage}-${local.names.a}"', "prod-x"),
        ('local.names["b-c"]', "y"),
        ("local.names[local.stage]", "z"),
        ('("${ 1.20 }")', "1.2"),
        ("100", "100"),
        ("<<EOT\n  a\\n ${local.stage}\n  EOT", "  a\\n prod\n"),
        ("<<-EOT\n    a\n\n      $${b}\n  EOT", "a\n\n  ${b}\n"),
        ('file("${path.module}/name.txt")', "from a file"),
        ('"<${file(abspath("name.txt"))}>"', "<from a file>"),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_expressions_evaluate_as_in_terraform(source, expected, line_end):
    extra_files = {
        "root/name.txt": "from a file",
        "root/l.tf": 'locals {\n stage = "prod"\n unused = uuid()\n'
        ' names = { a = "x", "b-c" : "y", (local.stage) = "z" }\n}',
    }
    text = build_module_block(f"crossplane_namespace = {source}").replace("\n", line_end)
    assert import_install_spec(text, extra_files, "root/main.tf")["namespace"] == expected


def test_helm_values_preserve_scalar_types():
    values = """\ufeff
bare: [on, y, 010, 0o10, 1e3, 1.30, 1_000, ~, 2024-01-01, 1:30, =, .inf]
quoted: ["on", "y", "010", "0o10", "1e3", "1.30", "~", "", "-.5", "_1"]
base: &base {a: 1, "<<": 2, on: 3, "n": 4}
copy: {<<: *base, a: null}
text: "two\\n  lines \\n"
""".replace("\n", "\r\n")
    install_spec = import_install_spec(
        build_module_block('crossplane_values_path = "v.yaml"'), {"v.yaml": values}
    )
    assert json.dumps([install_spec["values"]]) == json.dumps(load_yaml_documents(values, ""))


def test_arbitrary_strings_round_trip(working_directory):
    @settings(max_examples=60, derandomize=True, deadline=None, database=None)
    @given(st.text(" \n\t#:-+._'\"0179eoxyn~é\x85\u2028", max_size=5))
    def check_round_trip(text):
        values = {"v.yaml": json.dumps({"k": text})}
        assert import_install_spec(build_module_block('crossplane_values_path = "v.yaml"'), values)[
            "values"
        ] == {"k": text}

    check_round_trip()


def test_custom_resource_limits_override_all_stack_values():
    values = {"v.yaml": "resourcesCrossplane: {limits: {memory: 512Mi}}"}
    assert import_install_spec(
        build_module_block('crossplane_values_path = "v.yaml"'), values
    ) == DEFAULTS | {"overrideAllValues": {"resourcesCrossplane": {"limits": {"memory": "512Mi"}}}}


def test_local_chart_path_is_absolute(working_directory):
    install_spec = import_install_spec(
        build_module_block('crossplane_chart = "./charts/x"'), name="root/main.tf"
    )
    assert (install_spec["chart"], install_spec.get("repository")) == (
        str(working_directory / "root/charts/x"),
        None,
    )


def test_every_secret_becomes_distinct_reference(working_directory):
    text = build_module_block(
        "crossplane_secrets = {",
        '  near = file("${path.module}/../key.json")',
        '  home = file(pathexpand("~/.aws/credentials"))',
        "  a-b = data.vault_generic_secret.x.data_json",
        '  "a.b" = var.unset',
        f'  "1st" = <<EOT\n{SECRET}\nEOT',
        "}",
    )
    _, *secrets = import_documents(text, {"key.json": SECRET}, "root/main.tf")
    assert [secret["spec"]["data"]["credentials"] for secret in secrets] == [
        {"file": str(working_directory / "key.json")},
        {"file": "~/.aws/credentials"},
        {"env": "A_B_CREDENTIALS"},
        {"env": "A_B_CREDENTIALS_2"},
        {"env": "SECRET_1ST_CREDENTIALS"},
    ]


def test_sensitive_variable_preserves_secret_names():
    variable_files = {"v.tf": 'variable "crossplane_secrets" { sensitive = true }'}
    _, secret = import_documents(
        f'crossplane_secrets = {{ a = "{SECRET}" }}', variable_files, "a.tfvars"
    )
    assert secret["metadata"] == {"name": "a"}


def test_secret_manifest_in_providers_becomes_reference():
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "pull", "namespace": "ci", "annotations": {"last-applied": SECRET}},
        "type": "kubernetes.io/basic-auth",
        "data": {"username": SECRET},
        "stringData": {"password": SECRET},
    }
    secret_list = json.dumps({"apiVersion": "v1", "kind": "List", "items": [secret]})
    _, provider, stack = import_documents(
        build_module_block(build_providers_argument(f"{PROVIDER}---\n---\n{secret_list}\n"))
    )
    assert provider["kind"] == "Provider"
    assert stack["spec"] == {
        "namespace": "ci",
        "type": "kubernetes.io/basic-auth",
        "data": {"username": {"env": "PULL_USERNAME"}, "password": {"env": "PULL_PASSWORD"}},
    }


def test_provider_label_cannot_escape_yaml_comment():
    text = json.dumps({"crossplane_providers": {"a\nkind: Evil\n\x1b[2J": PROVIDER}})
    assert import_documents(text, name="a.tfvars.json")[1:] == load_yaml_documents(PROVIDER, "")


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("crossplane_chart = var.unset", "3: crossplane_chart: var.unset has no default"),
        ("crossplane_chart = local.unset", "3: crossplane_chart: local.unset is in no .tf file"),
        ("crossplane_chart = local.loop", "local.loop refers to itself"),
        ('crossplane_chart = a ? "b" : "c"', "3: crossplane_chart: only Terraform can compute"),
        ('crossplane_chart = "%{ if a }b%{ endif }"', "3: crossplane_chart: only Terraform"),
        ('crossplane_chart = ["a"]', "3: crossplane_chart: cannot be a list"),
        ("crossplane_chart = {}", "3: crossplane_chart: must be text"),
        ('crossplane_chart_version = "~> 1.2"', "3: crossplane_chart_version: must be a version"),
        (f'crossplane_repository = "https://me:{SECRET}@a.example"', "contains credentials"),
        ('crossplane_values_path = "gone.yaml"', "3: crossplane_values_path: gone.yaml: cannot be"),
        ('crossplane_values_path = file("extra.yaml")', "not its content"),
        (
            'crossplane_values_path = "extra.yaml"',
            "extra.yaml:1: crossplane_values_path: contains a",
        ),
        (f'crossplane_secrets = "{SECRET}"', "3: crossplane_secrets: must be a map"),
        (f"crossplane_secrets = {SECRET}", "3: crossplane_secrets: only Terraform"),
        (f'crossplane_secrets = merge({{ a = "{SECRET}" }})', "can compute merge()"),
        (f'crossplane_secrets = {{ a = "{SECRET}" ! }}', "3: cannot be parsed"),
        ("crossplane_providers = { a = data.http.x.body }", "providers.a: only Terraform can"),
        ('crossplane_providers = { a = templatefile("a", {}) }', "can compute templatefile()"),
        (
            build_providers_argument(PROVIDER + "x: ${module.a.b}\n"),
            "8: crossplane_providers.it: only Terraform",
        ),
        (build_providers_argument(PROVIDER + "x: ${var.hidden}\n"), "var.hidden is sensitive"),
        (
            build_providers_argument(PROVIDER + f"x: {SECRET}: [\n"),
            "8: crossplane_providers.it: not YAML",
        ),
        (
            build_providers_argument("kind: Provider\n"),
            "4: crossplane_providers.it: needs apiVersion",
        ),
        (
            build_providers_argument(PROVIDER + f"x: {{kind: Secret, data: {SECRET}}}\n"),
            "contains a Secret",
        ),
        (
            build_providers_argument(PROVIDER + f"x: {SECRET}\n")
            + f'\ncrossplane_secrets = {{ a = "{SECRET}" }}',
            "contains a value of crossplane_secrets",
        ),
        ('crossplane_provider = "{}"', 'no such input. Did you mean "crossplane_providers"?'),
        ("count = 0", "3: count: the documents describe one cluster"),
        ('crossplane_chart = "a"\ncrossplane_chart = "b"', "4: set twice, first on line 3"),
    ],
)
def test_unsupported_input_error_names_the_input(argument, expected):
    extra_files = {
        "l.tf": 'locals { loop = "a${local.loop}" }\n'
        f'variable "hidden" {{\n sensitive = true\n default = "{SECRET}"\n}}',
        "extra.yaml": f"extraObjects: [{{kind: Secret, stringData: {{a: {SECRET}}}}}]",
    }
    [diagnostic] = get_import_errors(build_module_block(argument), extra_files)
    assert expected in diagnostic


def test_all_errors_are_reported_together():
    errors = get_import_errors(
        build_module_block("zone = 1", "crossplane_chart = a.b", "crossplane_providers = f()")
    )
    assert [error.split(": ")[:2] for error in errors] == [
        ["main.tf:3", "zone"],
        ["main.tf:4", "crossplane_chart"],
        ["main.tf:5", "crossplane_providers"],
    ]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("main.tf", "", "no module block here uses Kerberus"),
        (
            "main.tf",
            build_module_block() + build_module_block().replace("control", "other"),
            "main.tf:4: a second Kerberus",
        ),
        ("main.tf", build_module_block() * 2, "main.tf:4: module.control_plane: declared twice"),
        ("main.tf", build_module_block().encode("utf-16"), "not UTF-8 text"),
        ("main.tf", build_module_block()[:-2], "cannot be parsed"),
        (
            "main.tf",
            build_module_block(f"crossplane_chart = {'(' * 2000}1{')' * 2000}"),
            "nested too deeply",
        ),
        ("main.yaml", "", "must be a .tf, .tfvars or .tfvars.json file"),
        ("a.tfvars", f'password = "{SECRET}"', "sets none of the Kerberus module's inputs"),
        ("a.tfvars.json", f'{{\n"a": {SECRET}}}', "a.tfvars.json:2: not JSON"),
        ("a.tfvars.json", "[]", "must contain a JSON object"),
        ("a.tfvars.json", '{\n"crossplane_chart": []}', "a.tfvars.json:2: crossplane_chart"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_invalid_file_is_rejected(name, text, expected):
    [diagnostic] = get_import_errors(text, name=name)
    assert expected in diagnostic


def test_missing_file_is_rejected():
    with pytest.raises(InvalidInputError, match=r"gone\.tf: cannot be read: No such file"):
        import_module_inputs(Path("gone.tf"))


def test_vendored_module_is_detected_by_its_inputs():
    text = 'module "a" {\n source = "./vendored"\n crossplane_chart = "x"\n}'
    assert import_install_spec(text)["chart"] == "x"


def test_exponentially_growing_locals_are_rejected():
    lines = [f'l{n + 1} = "${{local.l{n}}}${{local.l{n}}}"' for n in range(40)]
    extra_files = {"l.tf": "\n".join(["locals {", 'l0 = "ab"', *lines, "}"])}
    [diagnostic] = get_import_errors(
        build_module_block("crossplane_chart = local.l40"), extra_files
    )
    assert "larger than the limit" in diagnostic


def build_local_module_block(name, source):
    return f'module "{name}" {{\n source = "{source}"\n path_kubeconfig = "config"\n}}\n'


def test_local_module_with_only_the_required_input_is_imported():
    assert import_install_spec(build_local_module_block("a", "./missing")) == DEFAULTS


def test_local_module_is_identified_by_its_variables():
    extra_files = {
        "argo/variables.tf": 'variable "argocd_namespace" {}',
        "copy/variables.tf": 'variable "crossplane_namespace" {}',
    }
    other_module = build_local_module_block("a", "./argo")

    text = other_module + build_local_module_block("b", "./copy")
    assert import_install_spec(text, extra_files) == DEFAULTS
    with pytest.raises(InvalidInputError, match="no module block here uses Kerberus"):
        run_import(other_module, extra_files)
