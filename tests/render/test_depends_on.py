import pytest

from tests.support.rendering import (
    build_manifest_yaml,
    build_stack_yaml,
    get_render_errors,
    render_documents,
)

CONFIG_MAPS = [build_manifest_yaml("v1", "ConfigMap", "routes", name) for name in ("a", "b")]


def build_chart_yaml(name, target="", namespace="default"):
    spec = f"chart: oci://registry.example/{name}:1.0.0\nnamespace: {namespace}\n"
    return build_stack_yaml("ChartStack", f"{spec}dependsOn: [{target}]", name)


def test_stack_depends_on_every_step_of_target(tmp_path):
    functions = build_stack_yaml("FunctionsStack")
    target_ids = set(render_documents(tmp_path, functions).steps)

    graph = render_documents(
        tmp_path, build_chart_yaml("app", "{kind: FunctionsStack, name: it}"), functions
    )

    assert all(graph.has_dependency("Release/default/app", step_id) for step_id in target_ids)


def test_namespace_selects_one_of_two_manifests(tmp_path):
    app = build_chart_yaml("app", "{kind: ConfigMap, name: routes, namespace: b}")

    graph = render_documents(tmp_path, app, *CONFIG_MAPS)

    assert graph.steps["Release/default/app"]["needs"] == ["ConfigMap/b/routes"]


def test_disabled_target_is_skipped(tmp_path):
    app = build_chart_yaml("app", "{kind: HelmProviderStack, name: it}")

    graph = render_documents(tmp_path, app, build_stack_yaml("HelmProviderStack", "enabled: false"))

    assert graph.steps["Release/default/app"]["needs"] == []


def test_namespace_of_target_does_not_wait_for_target(tmp_path):
    spec = "{namespaces: [db, web], dependsOn: [{kind: ChartStack, name: db}]}"

    graph = render_documents(
        tmp_path, build_stack_yaml("AppsStack", spec), build_chart_yaml("db", namespace="db")
    )

    assert graph.steps["Namespace/db"]["needs"] == []
    assert graph.steps["Namespace/web"]["needs"] == ["Release/db/db"]


@pytest.mark.parametrize(
    ("target", "expected_error"),
    [
        ("{kind: ChartStack, name: wokers}", 'Did you mean "ChartStack/workers"?'),
        ("{kind: ConfigMap, name: routes}", "ConfigMap/routes is ambiguous"),
        ("{kind: ChartStack, name: workers}", "cycle among ChartStack/app, ChartStack/workers"),
        ("{kind: ChartStack, name: app}", "cycle among ChartStack/app."),
    ],
)
def test_invalid_target_is_rejected(tmp_path, target, expected_error):
    workers = build_chart_yaml("workers", "{kind: ChartStack, name: app}")

    errors = get_render_errors(tmp_path, build_chart_yaml("app", target), workers, *CONFIG_MAPS)

    assert expected_error in errors
