"""Input rules at `publish`, and revisions that were stored before those rules existed."""

import re

from hypothesis import given
from hypothesis import strategies as st

from crossboot.cluster import ClusterInfo
from crossboot.documents.variables import escape_literal_text, substitute_variables
from crossboot.fleet.admin.draft import build_draft
from crossboot.fleet.admin.publish_checks import validate_for_publishing
from crossboot.fleet.store.revision_renderer import RevisionRenderer
from crossboot.fleet.store.revisions import Revision
from crossboot.render.loader import load_sources
from crossboot.values import compute_digest
from tests.support.cli import write_yaml_files
from tests.support.documents import build_config_map, build_document
from tests.support.fleet import build_stack_document
from tests.support.rendering import build_manifest_yaml, build_stack_yaml

FLEET_SPEC = {
    "accounts": ["111122223333"],
    "regions": ["eu-west-1"],
    "profiles": [{"name": "all", "stacks": ["a.yaml"]}],
}
FLEET_BODY = build_stack_document("Fleet", "it", **FLEET_SPEC)
TEXT_FRAGMENTS = ["$", "{", "}", "${cluster.", "${vars.", "${roles.", "name", "tags.", "x", " "]


def build_revision_without_escapes(*bodies):
    documents = [{"format": 1, "body": body, "file": "a.yaml", "line": 1} for body in bodies]
    return Revision.model_validate(
        {"format": 1, "fleet_body": FLEET_BODY, "profiles": {"all": documents}, "charts": {}}
    )


def build_current_revision(directory, document, namespace=None):
    """Return the revision that `publish` builds for `document`, as it is read back."""
    write_yaml_files(directory, fleet=build_stack_yaml("Fleet", str(FLEET_SPEC)), a=document)
    sources = load_sources([directory], namespace)
    revision = build_draft(sources, validate_for_publishing(sources), None, None).revision
    return Revision.model_validate_json(revision.model_dump_json())


def render_specs(revision):
    graph = RevisionRenderer(revision).render_profile("all", ClusterInfo("dev-1"))
    return {step.id: step.to_spec() for step in graph.steps}


def test_revision_with_input_that_is_now_rejected_renders_unchanged():
    data = {"typo": "${cluster.typo} ${vars.a} $${roles.a}", "doubled": "$${cluster.name}"}
    annotations = {"eks.amazonaws.com/role-arn": "arn:aws:iam::${account_id}:role/a"}
    service_account = build_document(
        "v1", "ServiceAccount", "My_${vars.a}", metadata={"annotations": annotations}
    )
    chart = build_stack_document("ChartStack", "web", chart="oci://r.example/c", values=data)

    specs = render_specs(
        build_revision_without_escapes(build_config_map("a", **data), service_account, chart)
    )

    expected = data | {"doubled": "$dev-1"}
    assert specs["ConfigMap/a"]["data"] == specs["Release/default/web"]["values"] == expected
    assert specs["ServiceAccount/My_${vars.a}"] == service_account


@given(st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=12).map("".join))
def test_any_text_stored_without_escapes_keeps_its_meaning(text):
    original_pattern = r"\$\{cluster\.(name|account|region|arn|tags\.[^}]+)\}"
    expected = re.sub(original_pattern, r"<\1>", text)
    assert substitute_variables(escape_literal_text(text), lambda name, _: f"<{name}>") == expected


def test_new_revision_keeps_its_escapes(tmp_path):
    data = {"a": "$${cluster.name} $${vars.a} $$${cluster.name}"}
    revision = build_current_revision(
        tmp_path, build_manifest_yaml("v1", "ConfigMap", "a", data=data)
    )
    assert render_specs(revision)["ConfigMap/a"]["data"] == {
        "a": "${cluster.name} ${vars.a} $dev-1"
    }


def test_revision_id_changes_only_if_an_escape_changes_the_meaning(tmp_path):
    for text, is_same_meaning in (("${cluster.name}", True), ("$${cluster.name}", False)):
        document = build_manifest_yaml("v1", "ConfigMap", "a", data={"a": text})
        current = build_current_revision(tmp_path, document)
        earlier = current.model_dump()
        del earlier["profiles"]["all"][0]["supports_escapes"]
        body_digest = compute_digest(earlier["profiles"]["all"][0]["body"])

        assert current.profiles["all"][0].supports_escapes
        assert Revision.model_validate(earlier).profiles["all"][0].compute_digest({}) == body_digest
        assert (Revision.model_validate(earlier).id == current.id) is is_same_meaning


def test_namespace_option_is_stored_in_the_revision(tmp_path):
    revision = build_current_revision(
        tmp_path, build_manifest_yaml("v1", "ConfigMap", "a"), "tools"
    )
    assert set(render_specs(revision)) == {"ConfigMap/tools/a"}


def test_publish_rejects_namespace_option_for_a_kind_of_unknown_scope(simulated_fleet):
    directory = simulated_fleet.write_documents(build_document("acme.example/v1", "Widget", "a"))
    result = simulated_fleet.run_command("publish", directory, "--namespace", "tools", "--yes")
    assert result.exit_code == 2 and "the scope of Widget is unknown" in result.stderr


def test_publish_rejects_zero_byte_file_only_if_a_step_would_be_deleted(simulated_fleet):
    directory = write_yaml_files(
        simulated_fleet.directory, empty="", note=build_manifest_yaml("v1", "ConfigMap", "note")
    )
    profile = {"name": "all", "stacks": ["."]}
    simulated_fleet.enroll_clusters("a1", profiles=[profile])
    (directory / "app.yaml").write_text("")

    result = simulated_fleet.run_and_wait("publish", directory, "--yes")

    assert result.exit_code == 2, result
    assert "app.yaml: has zero bytes, and App.simulation.example/web would be" in result.stderr
    assert simulated_fleet.get_app_versions() == {"a1": 1}
