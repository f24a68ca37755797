"""A revision renders the same steps under any release, and its id is the same in any checkout."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from crossboot.clients.helm.repositories import ChartRepositories
from crossboot.clients.secret_reader import SecretReader
from crossboot.cluster import ClusterInfo
from crossboot.defaults.current import CURRENT_DEFAULTS
from crossboot.defaults.initial import INITIAL_DEFAULTS
from crossboot.defaults.table import Defaults
from crossboot.documents.field_defaults import list_field_defaults
from crossboot.documents.fleet import Fleet
from crossboot.fleet.admin.draft import build_draft
from crossboot.fleet.admin.fleet_client import FleetClient
from crossboot.fleet.admin.publish import prepare_publication
from crossboot.fleet.store.revision_renderer import RevisionRenderer
from crossboot.fleet.store.revisions import Revision
from crossboot.render.loader import load_sources
from crossboot.render.validation import validate_sources
from crossboot.stacks.registry import STACK_KINDS, load_stack_class
from tests.support.cli import write_yaml_files
from tests.support.documents import HOPS_API_VERSION, build_document, create_local_chart_stack
from tests.support.fleet import build_note_config_map, build_stack_document

# The first release wrote both files: a revision, and the steps that it rendered. Never edit them.
DATA_DIRECTORY = Path(__file__).parent / "store" / "data"
FIRST_RELEASE_REVISION = (DATA_DIRECTORY / "revision_without_defaults.json").read_text()
FIRST_RELEASE_STEPS = (DATA_DIRECTORY / "revision_without_defaults.steps.json").read_text()

CLUSTER_INFO = ClusterInfo("dev-1", "111122223333", "eu-west-1")
CROSSPLANE = build_stack_document("CrossplaneStack", "crossplane")
FUNCTIONS = build_document(HOPS_API_VERSION, "FunctionsStack", "functions")
HELM_PROVIDER = build_document(HOPS_API_VERSION, "HelmProviderStack", "helm")
FUNCTION_STEP_ID = "Function.pkg.crossplane.io/crossplane-contrib-function-auto-ready"
PROVIDER_STEP_ID = "Provider.pkg.crossplane.io/crossplane-contrib-provider-helm"
LATER_VERSIONS = {"crossplane": "2.3.5", "function-auto-ready": "v9.0.0", "provider-helm": "v9.0.0"}
LATER_DEFAULTS = Defaults(
    versions=LATER_VERSIONS,
    settings={"crossplane.values": {"replicas": 2}},
    fields={
        "FunctionsStack.spec.functions.*.skipDependencyResolution": False,
        "CrossplaneStack.spec.install.name": "control-plane",
        "Fleet.spec.rollout.concurrency": 25,
    },
)


def write_fleet(directory, *documents):
    profile = {"name": "all", "match": {"accounts": ["111122223333"]}, "stacks": ["stacks.yaml"]}
    fleet = build_stack_document(
        "Fleet", "acme", accounts=["111122223333"], regions=["eu-west-1"], profiles=[profile]
    )
    stacks = "\n---\n".join(map(json.dumps, documents))
    return write_yaml_files(directory, fleet=json.dumps(fleet), stacks=stacks)


def create_draft(directory, overrides=None, previous=None):
    """Return the draft that a release builds whose defaults differ from these by `overrides`."""
    sources = load_sources([directory])
    defaults = CURRENT_DEFAULTS.merge_overrides(overrides or Defaults())
    repositories = ChartRepositories(None, SecretReader(None, local=True))
    draft = build_draft(
        sources, validate_sources(sources, defaults=defaults), repositories, previous
    )
    return replace(draft, revision=Revision.model_validate_json(draft.revision.model_dump_json()))


def render_specs(revision, profile_name="all"):
    graph = RevisionRenderer(revision).render_profile(profile_name, CLUSTER_INFO)
    return json.loads(json.dumps({step.id: step.to_spec() for step in graph.steps}))


def get_package_version(specs, step_id):
    return specs[step_id]["spec"]["package"].rpartition(":")[2]


def test_every_default_has_an_initial_value():
    fields = list_field_defaults(Fleet, "Fleet")
    for kind in STACK_KINDS:
        fields |= list_field_defaults(load_stack_class(kind), kind)

    assert {key for key, value in fields.items() if value} <= INITIAL_DEFAULTS.fields.keys()
    assert INITIAL_DEFAULTS.fields.keys() <= fields.keys()
    assert INITIAL_DEFAULTS.versions.keys() == CURRENT_DEFAULTS.versions.keys()
    assert INITIAL_DEFAULTS.settings.keys() == CURRENT_DEFAULTS.settings.keys()


@pytest.mark.parametrize("profile_name", ["all", "hub"])
def test_revision_of_first_release_renders_the_steps_of_that_release(profile_name):
    revision = Revision.model_validate_json(FIRST_RELEASE_REVISION)
    assert render_specs(revision, profile_name) == json.loads(FIRST_RELEASE_STEPS)[profile_name]


def test_revision_renders_with_its_stored_defaults(sandbox, tmp_path):
    revision = create_draft(write_fleet(tmp_path, CROSSPLANE, FUNCTIONS), LATER_DEFAULTS).revision

    specs = render_specs(revision)

    release = specs["Release/crossplane-system/control-plane"]
    assert (release["version"], release["values"]["replicas"]) == ("2.3.5", 2)
    assert "metrics" not in release["values"]
    assert get_package_version(specs, FUNCTION_STEP_ID) == "v9.0.0"
    assert specs[FUNCTION_STEP_ID]["spec"]["skipDependencyResolution"] is False
    assert revision.fleet.spec.rollout.concurrency == 25


def test_field_in_document_overrides_stored_default(sandbox, tmp_path):
    functions = FUNCTIONS | {
        "spec": {"functions": {"autoReady": {"skipDependencyResolution": True}}}
    }
    revision = create_draft(write_fleet(tmp_path, functions), LATER_DEFAULTS).revision
    assert render_specs(revision)[FUNCTION_STEP_ID]["spec"]["skipDependencyResolution"] is True


def test_publish_keeps_versions_in_use_and_gives_new_stack_the_new_default(sandbox, tmp_path):
    first = create_draft(write_fleet(tmp_path, CROSSPLANE, FUNCTIONS)).revision
    later_defaults = Defaults(LATER_VERSIONS)
    assert create_draft(tmp_path, later_defaults, first).revision.id == first.id

    write_fleet(tmp_path, CROSSPLANE, FUNCTIONS, HELM_PROVIDER)
    draft = create_draft(tmp_path, later_defaults, first)

    specs, first_specs = render_specs(draft.revision), render_specs(first)
    assert {step_id: specs[step_id] for step_id in first_specs} == first_specs
    assert draft.revision.charts == first.charts
    assert get_package_version(specs, PROVIDER_STEP_ID) == "v9.0.0"
    assert [note.split()[0] for note in draft.notes] == ["crossplane", "function-auto-ready"]


def test_publish_keeps_only_used_versions_of_revision_without_defaults(sandbox, tmp_path):
    first = create_draft(write_fleet(tmp_path, FUNCTIONS)).revision
    first = Revision.model_validate(first.model_dump(exclude={"defaults"}))
    write_fleet(tmp_path, FUNCTIONS, HELM_PROVIDER)

    specs = render_specs(create_draft(tmp_path, Defaults(LATER_VERSIONS), first).revision)

    assert get_package_version(specs, FUNCTION_STEP_ID) == "v0.7.3"
    assert get_package_version(specs, PROVIDER_STEP_ID) == "v9.0.0"


def test_version_in_document_replaces_recorded_version(sandbox, tmp_path):
    first = create_draft(write_fleet(tmp_path, HELM_PROVIDER)).revision
    write_fleet(tmp_path, HELM_PROVIDER | {"spec": {"package": {"version": "v1.6.0"}}})
    specs = render_specs(create_draft(tmp_path, previous=first).revision)
    assert get_package_version(specs, PROVIDER_STEP_ID) == "v1.6.0"


def test_revision_id_is_unchanged_by_storing_the_initial_defaults(sandbox, tmp_path):
    revision = create_draft(write_fleet(tmp_path, FUNCTIONS), INITIAL_DEFAULTS).revision
    assert Revision.model_validate(revision.model_dump(exclude={"defaults"})).id == revision.id


def test_other_new_default_creates_a_revision_and_appears_in_the_diff(simulated_fleet):
    simulated_fleet.simulation.create_cluster("a1")
    directory = simulated_fleet.write_documents(FUNCTIONS)
    simulated_fleet.publish_directory(directory)
    sources = load_sources([directory])
    overrides = Defaults(LATER_VERSIONS, {"function.requests": {"cpu": "1", "memory": "1Gi"}})
    samples = validate_sources(sources, defaults=CURRENT_DEFAULTS.merge_overrides(overrides))

    with simulated_fleet.use_operator_credentials():
        publication = prepare_publication(FleetClient("crossboot", None), sources, samples, [])

    assert publication.is_new_revision
    assert publication.effects[0]["configured"] == [
        "DeploymentRuntimeConfig.pkg.crossplane.io/crossplane-contrib-function-auto-ready"
    ]


def test_revision_id_depends_on_chart_content_but_not_on_checkout(sandbox, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    chart = create_local_chart_stack(first, "web", [build_note_config_map("hello")])
    chart["spec"]["chart"] = "./web"
    disabled_app = {"chart": "./web", "password": {"file": "password.txt"}}
    write_fleet(
        first, chart, build_stack_document("AppsStack", "apps", apps={"dapr": disabled_app})
    )
    shutil.copytree(first, second)
    for path in second.rglob("*"):
        os.utime(path, (1_000_000_000, 1_000_000_000))
    first_id = create_draft(first).revision.id

    assert create_draft(second).revision.id == first_id
    create_local_chart_stack(second, "web", [build_note_config_map("bye")])
    assert create_draft(second).revision.id != first_id


def test_publish_from_another_checkout_shows_no_change_to_a_local_chart(simulated_fleet, tmp_path):
    simulated_fleet.simulation.create_cluster("a1")
    chart = create_local_chart_stack(simulated_fleet.directory, "web", [build_note_config_map("a")])
    chart["spec"]["chart"] = "./web"
    directory = simulated_fleet.write_documents(chart)
    simulated_fleet.publish_directory(directory)

    outcome = simulated_fleet.publish_directory(shutil.copytree(directory, tmp_path / "copy"))

    assert not outcome["published"]
    assert [effect["effect"] for effect in outcome["clusters"]] == ["unchanged"]


def test_publish_keeps_the_versions_of_a_revision_of_the_first_release(sandbox, tmp_path):
    previous = Revision.model_validate_json(FIRST_RELEASE_REVISION)
    write_fleet(tmp_path, CROSSPLANE, FUNCTIONS, HELM_PROVIDER)

    revision = create_draft(tmp_path, Defaults(LATER_VERSIONS), previous).revision

    assert revision.defaults.versions == {
        "crossplane": "2.2.0",
        "function-auto-ready": "v0.7.3",
        "provider-helm": "v1.5.0",
    }
