"""File discovery, and the merging of a profile's `stacks` entries."""

from crossboot.render.loader import load_sources
from tests.support.cli import run_crossboot, write_yaml_files
from tests.support.rendering import (
    CLUSTER_OPTIONS,
    RenderedGraph,
    build_manifest_yaml,
    build_stack_yaml,
)

FLEET_YAML = build_stack_yaml(
    "Fleet",
    """
    accounts: [111122223333]
    regions: [eu-west-1]
    profiles: [{name: all, match: {accounts: [111122223333]}, stacks: [base, over]}]
    """,
)


def render_paths(*paths):
    return RenderedGraph(run_crossboot("render", *paths, *CLUSTER_OPTIONS, "-o", "json"))


def test_only_document_files_are_read_and_duplicates_are_skipped(tmp_path):
    chart = build_stack_yaml("ChartStack", "{chart: ./chart, valuesFiles: [values.yaml]}")
    secret = build_stack_yaml("SecretStack", "{namespace: default, data: {key: {file: key.yaml}}}")
    write_yaml_files(
        tmp_path, a=chart, b=secret, values="a: b", key="a: b", empty="", comment_only="# Later."
    )
    write_yaml_files(tmp_path / "chart", Chart="name: chart")
    write_yaml_files(tmp_path / "chart/templates", a="{{ nonsense")
    write_yaml_files(tmp_path / ".github", workflow="on: push")
    write_yaml_files(tmp_path / "deep/er", c=build_manifest_yaml("v1", "ConfigMap", "a"))
    (tmp_path / "notes.md").write_text("Not YAML: [")
    (tmp_path / "deep/loop").symlink_to(tmp_path)

    graph = render_paths(tmp_path, tmp_path / "a.yaml")

    assert set(graph.steps) == {"Release/default/it", "Secret/it", "ConfigMap/a"}


def test_secret_file_path_is_relative_to_document_for_any_key_name(tmp_path):
    keys = ("data", "values", "tags", "file", "chart")
    entries = ", ".join(f"{key}: {{file: {key}.txt}}" for key in keys)

    (secret,) = load_sources(
        [write_yaml_files(tmp_path, a=build_stack_yaml("SecretStack", f"data: {{{entries}}}"))]
    ).documents

    paths = {key: reference.name for key, reference in secret.stack.spec.data.items()}
    assert paths == {key: str(tmp_path / f"{key}.txt") for key in keys}


def test_paths_without_usable_documents_are_rejected(tmp_path):
    cases = {
        tmp_path / "missing": "cannot be read",
        write_yaml_files(tmp_path / "empty", a="# Later."): "contains no documents",
        write_yaml_files(
            tmp_path / "kustomize", kustomization="resources: []"
        ): "Kustomize is not run",
        write_yaml_files(tmp_path / "fleet", fleet=FLEET_YAML): "stacks[0]: base does not exist",
    }
    for path, message in cases.items():
        result = run_crossboot("validate", path)
        assert result.exit_code == 2 and message in result.stderr, result


def test_missing_values_file_is_reported_with_its_index(tmp_path):
    chart = build_stack_yaml("ChartStack", "chart: oci://r.example/c\nvaluesFiles: [missing.yaml]")
    result = run_crossboot("validate", write_yaml_files(tmp_path, a=chart))
    assert result.exit_code == 2
    assert "a.yaml:6: spec.valuesFiles[0]: missing.yaml is not a file" in result.stderr


def test_overlay_merges_maps_and_replaces_lists_and_secret_references(tmp_path):
    base = "{chart: 'oci://r.example/c', password: {ssm: a, key: b}, values: {a: {b: 1}, l: [1]}}"
    write_yaml_files(tmp_path, fleet=FLEET_YAML)
    write_yaml_files(tmp_path / "base", a=build_stack_yaml("ChartStack", base))
    write_yaml_files(
        tmp_path / "over",
        a=build_stack_yaml("ChartStack", "{password: {env: P}, values: {a: {c: 2}, l: [2]}}"),
    )

    assert render_paths(tmp_path)["Release/default/it"]["values"] == {
        "a": {"b": 1, "c": 2},
        "l": [2],
    }
    (merged,) = load_sources([tmp_path]).profiles["all"]
    assert merged.serialize_body()["spec"]["password"] == {"env": "P"}


def test_error_in_merged_document_is_located_in_overlay_file(tmp_path):
    write_yaml_files(tmp_path, fleet=FLEET_YAML)
    write_yaml_files(
        tmp_path / "base", a=build_stack_yaml("CrossplaneStack", "install: {namespace: xp}")
    )
    write_yaml_files(
        tmp_path / "over", b=build_stack_yaml("CrossplaneStack", "install:\n  verison: 2.2.0")
    )

    errors = run_crossboot("validate", tmp_path).stderr

    assert errors.startswith(f"{tmp_path}/over/b.yaml:6: spec.install.verison: unknown field.")


def test_all_errors_are_reported_with_file_line_and_field(tmp_path):
    write_yaml_files(
        tmp_path,
        a=build_stack_yaml("AWSProviderStack", "aws:\n  regoin: eu-west-1\n  accountId: 12"),
        b=build_stack_yaml("HelmProviderStack").replace("HelmProvider", "HelmProviders"),
        c=build_stack_yaml("KubernetesProviderStack", "enabled: true\nenabled: false"),
        d=build_stack_yaml("FunctionsStack", "functions:\n  kcl: {version: v1}"),
    )

    result = run_crossboot("validate", tmp_path, "-o", "json")

    assert result.exit_code == 2
    assert result.stderr.replace(f"{tmp_path}/", "").splitlines() == [
        'a.yaml:6: spec.aws.regoin: unknown field. Did you mean "region"?',
        "a.yaml:7: spec.aws.accountId: must be an account id of 12 digits",
        'b.yaml:2: kind: HelmProvidersStack is unknown. Did you mean "HelmProviderStack"?',
        "c.yaml:6: spec.enabled: written twice, first on line 5. Keep one",
        "d.yaml:6: spec.functions.kcl.package: is required",
    ]
    assert [diagnostic["line"] for diagnostic in result.json["problems"]] == [6, 7, 2, 6, 6]


def test_stack_in_the_first_hops_api_group_is_converted_before_merging(tmp_path):
    base = build_stack_yaml("AWSProviderStack", "providers: {sqs: {}}")
    overlay = build_stack_yaml("AWSProviderStack", "providers: {s3: {}}")
    write_yaml_files(tmp_path, fleet=FLEET_YAML)
    write_yaml_files(tmp_path / "base", a=base)
    write_yaml_files(tmp_path / "over", a=overlay)
    expected_steps = render_paths(tmp_path).steps

    write_yaml_files(tmp_path / "base", a=base.replace("crossplane.hops.ops", "crossplane.ops"))

    assert render_paths(tmp_path).steps == expected_steps


def test_profile_option_selects_a_profile_that_needs_organizational_units(tmp_path):
    profiles = "[{name: prod, match: {organizationalUnits: [ou-ab12-prod1234]}, stacks: [a.yaml]}]"
    fleet = f"{{accounts: [111122223333], regions: [eu-west-1], profiles: {profiles}}}"
    write_yaml_files(
        tmp_path,
        fleet=build_stack_yaml("Fleet", fleet),
        a=build_manifest_yaml("v1", "ConfigMap", "a"),
    )

    without_option = run_crossboot("render", tmp_path, *CLUSTER_OPTIONS)
    without_fleet = run_crossboot("render", tmp_path / "a.yaml", "--profile", "prod")

    assert without_option.exit_code == 2 and "--profile NAME" in without_option.stderr
    assert without_fleet.exit_code == 2 and "contain no Fleet" in without_fleet.stderr
    assert set(render_paths(tmp_path, "--profile", "prod").steps) == {"ConfigMap/a"}
