"""Test objects that move between steps, and objects that two steps contain."""

import pytest

from tests.object_model.builders import (
    add_metadata,
    add_owner,
    assert_objects_survive,
    build_custom_resource,
    build_namespace,
    build_secret,
    build_volume_claim,
    get_live_object,
    get_uid,
    install_crd,
)
from tests.support.documents import build_config_map, build_crd

soak = pytest.mark.soak


def build_source(chart, source, *manifests):
    """Return the documents that apply `manifests` from `source`.

    `source` is "plain", or "templates" or "crds" followed by an optional release name suffix.
    """
    if source == "plain":
        return list(manifests)
    directory, _, suffix = source.partition("-")
    release = f"{chart.name}-{suffix or 'a'}"
    if directory == "crds":
        return [chart.create_chart(build_config_map(release), crds=manifests, release=release)]
    return [chart.create_chart(*manifests, release=release)]


def add_dependency(stack, target):
    dependency = {"kind": target["kind"], "name": target["metadata"]["name"]}
    return stack | {"spec": stack["spec"] | {"dependsOn": [dependency]}}


@pytest.mark.parametrize(
    ("source", "target"),
    [("plain", "templates"), ("templates", "plain"), ("templates", "templates-renamed")],
)
def test_moved_objects_keep_their_uids_and_belong_to_the_new_step(
    harness, chart, name, source, target
):
    secret, claim = build_secret(name), build_volume_claim(name)
    labeled_secret = add_metadata(secret, labels={"source": "old"})
    harness.run_apply(*build_source(chart, source, labeled_secret, claim))
    harness.patch_object(secret, {"data": {"generated": "a2V5"}})
    documents = build_source(chart, target, secret, claim)
    with assert_objects_survive(harness, secret, claim):
        harness.run_plan(*documents, "--prune")
        harness.run_prune(*documents)
    live = get_live_object(harness, secret)
    assert live["data"] == secret["data"] | {"generated": "a2V5"}
    assert "source" not in live["metadata"].get("labels", {})
    harness.run_plan(*documents, "--prune", code=0)
    harness.run_prune(*build_source(chart, target, claim))
    assert get_uid(harness, secret) is None


@soak
@pytest.mark.parametrize(
    ("source", "target"),
    [("plain", "templates"), ("templates", "plain"), ("templates", "templates-renamed")],
)
def test_later_removal_of_the_old_step_leaves_the_moved_object(
    harness, chart, name, source, target
):
    secret = build_secret(name)
    old_documents = build_source(chart, source, secret)
    harness.run_apply(*old_documents)
    with assert_objects_survive(harness, secret):
        harness.run_apply(*build_source(chart, target, secret))
        harness.run_remove(*old_documents)


@pytest.mark.parametrize(
    ("packaging", "order"),
    [
        ("plain", "target-first"),
        ("chart", "target-first"),
        ("chart", "source-first"),
        pytest.param("plain", "concurrent", marks=soak),
        pytest.param("chart", "concurrent", marks=soak),
    ],
    indirect=["packaging"],
)
def test_object_leaves_a_chart_that_stays_in_one_apply(harness, packaging, name, order):
    secret, remaining = build_secret(name), build_config_map(name)
    harness.run_apply(packaging.create_chart(secret, remaining, release=f"{name}-source"))
    source = packaging.create_chart(remaining, release=f"{name}-source")
    (target,) = packaging.build_documents(secret)
    if order == "target-first":
        source = add_dependency(source, target)
    elif order == "source-first":
        target = add_dependency(target, source)
    with assert_objects_survive(harness, secret, remaining):
        harness.run_apply(source, target)
    harness.run_plan(source, target, code=0)


@soak
def test_two_charts_swap_their_objects_in_one_apply(harness, chart, name):
    first, second = build_secret(f"{name}-1"), build_secret(f"{name}-2")
    harness.run_apply(
        *build_source(chart, "templates-a", first), *build_source(chart, "templates-b", second)
    )
    documents = build_source(chart, "templates-a", second) + build_source(
        chart, "templates-b", first
    )
    with assert_objects_survive(harness, first, second):
        harness.run_prune(*documents)
    harness.run_plan(*documents, code=0)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("crds", "templates-b"),
        pytest.param("templates", "crds", marks=soak),
        ("plain", "crds"),
        pytest.param("crds", "plain", marks=soak),
        pytest.param("crds", "templates", marks=soak),
        pytest.param("crds", "crds-b", marks=soak),
        pytest.param("templates", "crds-b", marks=soak),
        pytest.param("templates", "plain", marks=soak),
        pytest.param("plain", "templates", marks=soak),
    ],
)
def test_moved_crd_keeps_its_instances_and_is_updated(harness, chart, name, source, target):
    kind = name.title()
    crd, instance = build_crd(kind), build_custom_resource(kind, "unmanaged")
    harness.run_apply(*build_source(chart, source, crd))
    harness.api.apply_object(instance)
    crd["spec"]["names"]["shortNames"] = [f"{name}x"]
    documents = build_source(chart, target, crd)
    with assert_objects_survive(harness, crd, instance):
        harness.run_prune(*documents)
    assert get_live_object(harness, crd)["spec"]["names"]["shortNames"] == [f"{name}x"]
    harness.run_plan(*documents, "--prune", code=0)


@pytest.mark.parametrize(
    "has_labels", [pytest.param(False, id="bare", marks=soak), pytest.param(True, id="labeled")]
)
def test_chart_contains_the_namespace_that_it_is_installed_in(harness, chart, name, has_labels):
    labels = {"team": "web"} if has_labels else {}
    namespace = add_metadata(build_namespace(name), labels=labels)
    config_map = build_config_map(name, name)
    stack = chart.create_chart(namespace, config_map, namespace=name)
    harness.run_apply(stack)
    assert labels.items() <= get_live_object(harness, namespace)["metadata"]["labels"].items()
    with harness.assert_no_writes():
        harness.run_apply(stack)
    with assert_objects_survive(harness, namespace, config_map):
        harness.run_prune(chart.create_chart(config_map, namespace=name))
        harness.run_prune(stack)
    harness.run_remove(stack)
    assert get_uid(harness, namespace) is None


@pytest.mark.parametrize(
    ("source", "target"), [("templates", "plain"), pytest.param("plain", "templates", marks=soak)]
)
def test_moved_namespace_keeps_unmanaged_contents(harness, chart, name, source, target):
    namespace, unmanaged = build_namespace(name), build_config_map("unmanaged", name)
    harness.run_apply(*build_source(chart, source, namespace))
    harness.api.apply_object(unmanaged)
    documents = build_source(chart, target, namespace)
    with assert_objects_survive(harness, namespace, unmanaged):
        harness.run_prune(*documents)
    harness.run_plan(*documents, "--prune", code=0)


@pytest.mark.parametrize("exists", [True, pytest.param(False, marks=soak)], ids=["existing", "new"])
def test_object_in_two_desired_steps_is_a_conflict(harness, packaging, name, exists):
    config_map = build_config_map(name, key="first")
    documents = packaging.build_documents(config_map)
    if exists:
        harness.run_apply(*documents)
    rival = packaging.create_chart(build_config_map(name, key="second"), release=f"{name}-rival")
    result = harness.run_apply(*documents, rival, "--adopt", "*", code=1)
    assert result.json["reason"] == "Conflict"
    if exists:
        assert get_live_object(harness, config_map)["data"] == {"key": "first"}


@pytest.mark.parametrize(
    "container_kind", ["Namespace", pytest.param("CustomResourceDefinition", marks=soak)]
)
def test_destroy_does_not_delete_the_container_of_a_desired_object(
    harness, packaging, name, container_kind
):
    if container_kind == "Namespace":
        container, desired = build_namespace(name), build_config_map(name, name)
    else:
        container, desired = build_crd(name.title()), build_custom_resource(name.title(), name)
    container_documents = packaging.build_documents(container, release=f"{name}-container")
    result = harness.run_apply(*container_documents)
    step_id = packaging.find_step(result, container, release=f"{name}-container")["id"]
    documents = packaging.build_documents(desired)
    harness.run_apply(*documents)
    with assert_objects_survive(harness, container, desired):
        result = harness.run_prune(*documents, "--destroy", step_id, code=1)
    assert result.json["reason"] == "WouldDestroy"


@soak
@pytest.mark.parametrize("kind", ["ConfigMap", "Dependent"])
def test_destroy_does_not_delete_the_owner_of_a_desired_object(harness, packaging, name, kind):
    owner, desired = build_config_map(f"{name}-owner"), build_config_map(name)
    if kind != "ConfigMap":
        install_crd(harness, build_crd(kind))
        desired = build_custom_resource(kind, name)
    documents = packaging.build_documents(desired)
    harness.run_apply(owner, *documents)
    harness.api.apply_object(add_owner(harness, desired, owner))
    with assert_objects_survive(harness, owner, desired):
        result = harness.run_prune(*documents, "--destroy", f"ConfigMap/{name}-owner", code=1)
    assert result.json["reason"] == "WouldDestroy"


@soak
def test_object_recreated_by_someone_else_is_not_pruned(harness, packaging, name):
    config_map, remaining = build_config_map(name), build_secret(name)
    harness.run_apply(*packaging.build_documents(config_map, remaining))
    harness.delete_object(config_map)
    harness.api.apply_object(config_map)
    with assert_objects_survive(harness, config_map):
        harness.run_prune(*packaging.build_documents(remaining))
