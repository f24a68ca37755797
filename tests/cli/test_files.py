"""The `init`, `validate`, `render` and `schema` commands."""

import shlex
import shutil

import pytest
from jsonschema import Draft202012Validator

from crossboot.yaml_reader import load_yaml_documents
from tests.support.cli import EXAMPLES_DIRECTORY, run_crossboot
from tests.support.rendering import (
    CLUSTER_OPTIONS,
    build_manifest_yaml,
    build_stack_yaml,
    write_input_file,
)

HUB_EXAMPLES = ("hub", "registration")
EXAMPLE_NAMES = sorted(path.name for path in EXAMPLES_DIRECTORY.iterdir() if path.is_dir())


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def schema_validator():
    output = run_crossboot("schema").json
    Draft202012Validator.check_schema(output)
    return Draft202012Validator(output)


@pytest.mark.parametrize("name", EXAMPLE_NAMES)
def test_example_validates_and_renders_identically_as_yaml_and_json(name):
    options = (
        *CLUSTER_OPTIONS,
        "--tag",
        "team=a",
        "--cluster",
        "hub" if name in HUB_EXAMPLES else "dev-1",
    )

    validation = run_crossboot("validate", EXAMPLES_DIRECTORY / name, "-o", "json")
    as_json = run_crossboot("render", EXAMPLES_DIRECTORY / name, *options, "-o", "json")
    as_yaml = run_crossboot("render", EXAMPLES_DIRECTORY / name, *options)

    assert validation.json == {"valid": True, "problems": [], "notes": []}
    assert as_json.steps and load_yaml_documents(as_yaml.stdout, "") == [as_json.json]


def test_rendered_yaml_quotes_ambiguous_strings(tmp_path):
    data = {"y": "n", "a": "1e3", "b": "0o7", "c": "089", "<<": "="}
    output = run_crossboot(
        "render", write_input_file(tmp_path, build_manifest_yaml("v1", "ConfigMap", "a", data=data))
    ).stdout
    assert load_yaml_documents(output, "")[0]["steps"][0]["spec"]["data"] == data


def test_mermaid_output_has_dependency_edges_and_escaped_labels(tmp_path):
    documents = (
        build_manifest_yaml("v1", "Namespace", "a"),
        build_manifest_yaml("rbac.authorization.k8s.io/v1", "Role", 'x"]', "a"),
    )
    assert run_crossboot(
        "render", write_input_file(tmp_path, *documents), "-o", "mermaid"
    ).stdout.splitlines() == [
        "flowchart LR",
        '  s0["Namespace/a"]',
        '  s1["Role.rbac.authorization.k8s.io/a/x#34;#93;"]',
        "  s0 --> s1",
    ]


def test_init_writes_a_fleet_that_validates_and_never_overwrites(tmp_path):
    directory = tmp_path / "new/fleet"

    assert sorted(run_crossboot("init", directory).stdout.split()) == sorted(
        map(str, read_files(directory))
    )
    assert run_crossboot("validate", directory, "-o", "json").json["valid"]

    (directory / "fleet.yaml").unlink()
    (directory / "base/console.yaml").write_text("mine")
    before = read_files(directory)
    second_run = run_crossboot("init", directory)
    assert second_run.exit_code == 2 and "console.yaml: exists" in second_run.stderr
    assert read_files(directory) == before


def test_init_rejects_output_directory_that_is_a_file(tmp_path):
    (tmp_path / "file").touch()
    result = run_crossboot("init", tmp_path / "file")
    assert result.exit_code == 2 and "cannot be written" in result.stderr


def test_schema_accepts_examples_and_unquoted_scalars(schema_validator, tmp_path):
    run_crossboot("init", tmp_path)
    paths = [*EXAMPLES_DIRECTORY.rglob("*.yaml"), *tmp_path.rglob("*.yaml")]
    texts = [
        text
        for path in paths
        if (text := path.read_text()).count("\nmetadata:") and "{{" not in text
    ]
    texts.append(
        build_stack_yaml("AWSProviderStack", "{providers: {iam: }, runtimeConfig: {cpu: 2}}")
    )

    documents = [document for text in texts for document in load_yaml_documents(text, "")]

    assert len(documents) > 40
    assert [
        error.message for document in documents for error in schema_validator.iter_errors(document)
    ] == []


@pytest.mark.parametrize(
    "text",
    [
        build_stack_yaml("AWSProviderStack", "aws: {regoin: eu-west-1}"),
        build_stack_yaml("ChartStack").replace("ChartStack", "ChartsStack"),
        build_stack_yaml("SecretStack", "data: {a: {vault: b}}"),
        build_stack_yaml("AzureProviderStack", "credentials: {source: Password}"),
        build_stack_yaml("Fleet", "regions: [eu-west-1]"),
        "metadata: {name: a}",
    ],
)
def test_schema_rejects_invalid_documents(schema_validator, text):
    assert not schema_validator.is_valid(load_yaml_documents(text, "")[0])


def test_help_examples_run_successfully(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLES_DIRECTORY / "kerberus", tmp_path, dirs_exist_ok=True)
    run_crossboot("init")
    for command in ("init", "validate", "render", "import", "schema"):
        example = run_crossboot(command, "--help").stdout.partition("Example:")[2]
        executable, *arguments = shlex.split(example.partition(">")[0])
        assert (executable, arguments[0]) == ("crossboot", command)
        result = run_crossboot(*arguments)
        assert result.exit_code == 0, result
