from tests.support.rendering import build_manifest_yaml, build_stack_yaml, render_documents

GROUP = "admissionregistration.k8s.io"
WEBHOOK_ID = f"ValidatingWebhookConfiguration.{GROUP}/gate"
BINDING_ID = f"ValidatingAdmissionPolicyBinding.{GROUP}/deny"
MATCH_ALL = {"apiGroups": ["*"], "resources": ["*"], "operations": ["CREATE"]}
MATCH_SERVICES = MATCH_ALL | {"apiGroups": [""], "resources": ["services"]}
OBJECTS = [
    build_manifest_yaml(api_version, kind, "app", namespace)
    for namespace in ("gate", "shop")
    for api_version, kind in (
        ("v1", "Service"),
        ("v1", "ConfigMap"),
        ("apps/v1", "Deployment"),
        ("batch/v1", "Job"),
    )
]


def build_webhook_yaml(rule, name="gate", client_config=None):
    client_config = client_config or {"service": {"name": "app", "namespace": name}}
    webhooks = [{"clientConfig": client_config, "rules": [rule]}]
    kind = "ValidatingWebhookConfiguration"
    return build_manifest_yaml(f"{GROUP}/v1", kind, name, webhooks=webhooks)


def build_chart_yaml(name, fields=""):
    spec = f"{{chart: 'oci://registry.example/app:1.0.0', {fields}}}"
    return build_stack_yaml("ChartStack", spec, name)


def list_dependents(graph, step_id):
    return sorted(key for key, step in graph.steps.items() if step_id in step["needs"])


def test_webhook_follows_backend_and_precedes_matching_objects(tmp_path):
    chart = build_chart_yaml("server", "namespace: gate")

    graph = render_documents(tmp_path, build_webhook_yaml(MATCH_SERVICES), chart, *OBJECTS)

    assert graph.steps[WEBHOOK_ID]["needs"] == [
        "ConfigMap/gate/app",
        "Deployment.apps/gate/app",
        "Release/gate/server",
        "Service/gate/app",
    ]
    assert list_dependents(graph, WEBHOOK_ID) == ["Service/shop/app"]


def test_job_beside_backend_is_not_ordered_with_webhook(tmp_path):
    graph = render_documents(tmp_path, build_webhook_yaml(MATCH_ALL), *OBJECTS)

    assert not graph.has_dependency(WEBHOOK_ID, "Job.batch/gate/app")
    assert not graph.has_dependency("Job.batch/gate/app", WEBHOOK_ID)
    assert graph.has_dependency("Job.batch/shop/app", WEBHOOK_ID)


def test_webhook_with_url_follows_workloads_of_every_namespace(tmp_path):
    webhook = build_webhook_yaml(MATCH_ALL, client_config={"url": "https://gate.example"})

    graph = render_documents(tmp_path, webhook, *OBJECTS)

    assert graph.has_dependency(WEBHOOK_ID, "Deployment.apps/gate/app")
    assert graph.has_dependency(WEBHOOK_ID, "Deployment.apps/shop/app")


def test_webhooks_that_match_each_others_backend_have_no_cycle(tmp_path):
    webhooks = [build_webhook_yaml(MATCH_ALL, name) for name in ("gate", "shop")]

    assert list_dependents(render_documents(tmp_path, *webhooks, *OBJECTS), WEBHOOK_ID) == []


def test_declared_dependency_on_webhook_takes_precedence(tmp_path):
    target = "{kind: ValidatingWebhookConfiguration, name: gate}"
    chart = build_chart_yaml("client", f"namespace: gate, dependsOn: [{target}]")

    graph = render_documents(tmp_path, build_webhook_yaml(MATCH_ALL), chart, *OBJECTS)

    assert graph.has_dependency("Release/gate/client", WEBHOOK_ID)


def test_binding_follows_policy_matching_objects_and_releases(tmp_path):
    policy_spec = {"matchConstraints": {"resourceRules": [MATCH_SERVICES]}}
    policy = build_manifest_yaml(
        f"{GROUP}/v1", "ValidatingAdmissionPolicy", "deny", spec=policy_spec
    )
    binding = build_manifest_yaml(
        f"{GROUP}/v1", "ValidatingAdmissionPolicyBinding", "deny", spec={"policyName": "deny"}
    )

    graph = render_documents(tmp_path, policy, binding, build_chart_yaml("app"), *OBJECTS)

    assert graph.steps[BINDING_ID]["needs"] == [
        "Release/default/app",
        "Service/gate/app",
        "Service/shop/app",
        f"ValidatingAdmissionPolicy.{GROUP}/deny",
    ]
