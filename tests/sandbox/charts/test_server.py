import hashlib
import io
import json
import os
import subprocess
import tarfile
from collections import Counter

import pytest
import urllib3
import yaml

from crossboot.clients.conda import get_helm_executable
from crossboot_sandbox.charts.server import ChartServer

CROSSPLANE = "charts.crossplane.io/stable"


@pytest.fixture(scope="module")
def server():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CROSSBOOT_SANDBOX_CHARTS", raising=False)
        with ChartServer() as charts:
            yield charts


@pytest.fixture
def charts(server):
    server.reset_state()
    return server


@pytest.fixture
def helm(tmp_path):
    def run_helm(*arguments, values=None):
        return subprocess.run(
            [get_helm_executable(), *arguments],
            input=json.dumps(values or {}),
            env={"HOME": str(tmp_path), "PATH": os.environ["PATH"]},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    return run_helm


@pytest.fixture
def render(helm, tmp_path):
    def render_objects(archive, release="x", **values):
        (tmp_path / "chart.tgz").write_bytes(archive)
        result = helm("template", release, "chart.tgz", "-n", "home", "-f", "-", values=values)
        assert result.returncode == 0, result.stderr
        documents = filter(None, yaml.load_all(result.stdout, yaml.CSafeLoader))
        return {
            (manifest["kind"], manifest["metadata"]["name"]): manifest for manifest in documents
        }

    return render_objects


@pytest.fixture
def custom_chart(tmp_path):
    directory = tmp_path / "custom"
    directory.mkdir()
    (directory / "Chart.yaml").write_text("apiVersion: v2\nname: custom\nversion: 1.0.0+build\n")
    return directory


def fetch_path(charts, path, basic_auth=None):
    headers = urllib3.make_headers(basic_auth=basic_auth)
    return urllib3.request("GET", f"{charts.url}/{path}", headers=headers, retries=False)


def get_index_entries(charts, repository):
    return yaml.safe_load(fetch_path(charts, f"{repository}/index.yaml").data)["entries"]


def build_oci_url(charts, repository):
    return f"{charts.url.replace('http:', 'oci:')}/{repository}"


def extract_files(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {member.name.partition("/")[2]: tar.extractfile(member).read() for member in tar}


def get_pod_spec(deployment):
    return deployment["spec"]["template"]["spec"]


def test_index_lists_the_upstream_url_and_digest_of_every_archive(charts):
    index_entries = get_index_entries(charts, CROSSPLANE)["crossplane"]
    assert {"1.20.11", "2.3.4", "2.4.0-rc.1"} <= {entry["version"] for entry in index_entries}
    for entry in index_entries:
        archive_path = f"{CROSSPLANE}/crossplane-{entry['version']}.tgz"
        assert entry["urls"] == [f"https://{archive_path}"]
        assert hashlib.sha256(fetch_path(charts, archive_path).data).hexdigest() == entry["digest"]


def test_archives_are_the_same_on_every_server(charts):
    with ChartServer() as other:
        assert other.get_archive("deployment-operator") == charts.get_archive("deployment-operator")


def test_default_archive_version_excludes_prereleases(charts):
    assert charts.get_archive("crossplane") == charts.get_archive("crossplane", "2.3.5")
    with pytest.raises(KeyError, match=r"crossplane 9\.9\.9"):
        charts.get_archive("crossplane", "9.9.9")


def test_crossplane_renders_the_same_objects_as_the_upstream_chart(charts, render):
    objects = render(charts.get_archive("crossplane", "2.3.4"))
    assert Counter(kind for kind, _ in objects) == {
        "Deployment": 2,
        "ServiceAccount": 2,
        "Service": 1,
        "Secret": 3,
        "ClusterRoleBinding": 3,
        "ClusterRole": 12,
    }
    assert not any("data" in manifest for manifest in objects.values())
    aggregated = [manifest for manifest in objects.values() if "aggregationRule" in manifest]
    assert ["rules" in manifest for manifest in aggregated] == [False] * 6
    crossplane = objects["Deployment", "crossplane"]
    assert crossplane["spec"]["selector"]["matchLabels"] == {"app": "crossplane", "release": "x"}
    [init_container] = get_pod_spec(crossplane)["initContainers"]
    assert init_container["name"] == "crossplane-init"
    assert init_container["image"] == "xpkg.crossplane.io/crossplane/crossplane:v2.3.4"
    assert init_container["args"] == ["core", "init", "--activation", "*"]


def test_rbac_manager_inherits_neither_placement_nor_resources(charts, render):
    objects = render(
        charts.get_archive("crossplane", "1.20.11"),
        nodeSelector={"pool": "core"},
        resourcesCrossplane={"limits": {"memory": "3Gi"}},
        rbacManager={"tolerations": [{"operator": "Exists"}]},
        provider={"packages": ["registry.example/a/b:v1"]},
    )
    crossplane = get_pod_spec(objects["Deployment", "crossplane"])
    rbac_manager = get_pod_spec(objects["Deployment", "crossplane-rbac-manager"])
    assert (crossplane["nodeSelector"], crossplane.get("tolerations")) == ({"pool": "core"}, None)
    assert (rbac_manager.get("nodeSelector"), rbac_manager["tolerations"]) == (
        None,
        [{"operator": "Exists"}],
    )
    [init_container] = crossplane["initContainers"]
    assert init_container["resources"]["limits"] == {"cpu": "500m", "memory": "3Gi"}
    assert init_container["args"] == ["core", "init", "--provider", "registry.example/a/b:v1"]
    assert rbac_manager["containers"][0]["resources"]["limits"]["memory"] == "512Mi"


def test_agent_stores_its_token_in_a_secret_and_sets_no_namespace(charts, render):
    objects = render(
        charts.get_archive("deployment-operator"),
        consoleUrl="https://console.example/ext/gql",
        secrets={"deployToken": "deploy-abc"},
    )
    secret = objects.pop(("Secret", "deployment-operator-env"))
    assert secret["stringData"] == {"DEPLOY_TOKEN": "deploy-abc"}
    assert "deploy-abc" not in str(objects)
    assert not any("namespace" in manifest["metadata"] for manifest in objects.values())
    agent, tunnel = get_pod_spec(objects["Deployment", "deployment-operator"])["containers"]
    assert agent["args"] == ["--console-url=https://console.example/ext/gql", "--cluster-id=test"]
    assert "--kas-address=wss://console.example/ext/kas" in tunnel["args"]


def test_agent_crd_sizes_match_the_upstream_chart(charts):
    chart_files = extract_files(charts.get_archive("deployment-operator"))
    sizes = sorted(
        len(content) for name, content in chart_files.items() if name.startswith("crds/")
    )
    assert len(sizes) == 15
    assert sum(sizes) == pytest.approx(1_550_000, rel=0.01)
    assert sizes[-2:] == pytest.approx([700_000] * 2, rel=0.01)


def test_podinfo_upgrade_adds_one_object_and_removes_one(charts, render):
    old = render(charts.get_archive("podinfo", "6.7.0"))
    new = render(charts.get_archive("podinfo", "6.7.1"))
    assert old.keys() - new.keys() == {("ConfigMap", "x-old")}
    assert new.keys() - old.keys() == {("ConfigMap", "x-new")}


def test_podinfo_configmap_contains_all_values_except_the_secret(charts, render):
    objects = render(
        charts.get_archive("podinfo"),
        hook=True,
        secret="s3",
        persistence={"enabled": True},
        on="1.30",
    )
    assert {("Job", "x-hook"), ("PersistentVolumeClaim", "x-data")} <= objects.keys()
    assert objects["Secret", "x"]["stringData"] == {"secret": "s3"}
    rendered_values = json.loads(objects["ConfigMap", "x-values"]["data"]["values.json"])
    assert (rendered_values["on"], rendered_values.get("secret")) == ("1.30", None)


@pytest.mark.parametrize(
    ("name", "templated_crd", "static_crd"),
    [
        ("argo-cd", "applications.argoproj.io", None),
        ("dynatrace-operator", "dynakubes.dynatrace.com", None),
        ("external-secrets", "clustersecretstores.external-secrets.io", None),
        ("openfunction", None, "components"),
        ("dapr", None, "components"),
        ("traefik", None, "ingressroutes"),
    ],
)
def test_app_charts_store_crds_in_the_same_directory_as_upstream(
    charts, render, name, templated_crd, static_crd
):
    objects = render(charts.get_archive(name))
    assert "Deployment" in {kind for kind, _ in objects}
    if templated_crd:
        assert ("CustomResourceDefinition", templated_crd) in objects
    else:
        assert f"crds/{static_crd}.yaml" in extract_files(charts.get_archive(name))


def test_upstream_crds_replace_the_schemaless_crds(monkeypatch, tmp_path, render):
    (tmp_path / "argo-cd").mkdir()
    (tmp_path / "argo-cd/real.yaml").write_text(
        "---\napiVersion: v1\nkind: Real\nmetadata: {name: real}\nabout: '{{ no template }}'\n"
    )
    monkeypatch.setenv("CROSSBOOT_SANDBOX_CRDS", str(tmp_path))
    with ChartServer() as charts:
        objects = render(charts.get_archive("argo-cd"))
    assert objects["Real", "real"]["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}
    assert "CustomResourceDefinition" not in {kind for kind, _ in objects}


def test_openfunction_is_served_under_its_upstream_filename(charts):
    response = fetch_path(charts, "openfunction.github.io/charts/openfunction-v1.2.0-v0.7.0.tgz")
    assert response.data == charts.get_archive("openfunction")


@pytest.mark.parametrize(("options", "version"), [([], "6.7.1"), (["--version=6.7.0"], "6.7.0")])
def test_helm_pulls_from_the_registry(charts, helm, tmp_path, options, version):
    result = helm(
        "pull",
        "--plain-http",
        build_oci_url(charts, "registry.acme.example/charts/podinfo"),
        *options,
    )
    assert result.returncode == 0, result.stderr
    assert (tmp_path / f"podinfo-{version}.tgz").read_bytes() == charts.get_archive(
        "podinfo", version
    )


def test_private_registry_requires_credentials(charts, helm, custom_chart, tmp_path):
    charts.add_chart("oci://private.example/charts", custom_chart, "me", "correct")
    pull_arguments = [
        "pull",
        "--plain-http",
        build_oci_url(charts, "private.example/charts/custom"),
    ]
    assert "401" in helm(*pull_arguments, "--username=me", "--password=wrong").stderr
    result = helm(*pull_arguments, "--username=me", "--password=correct")
    assert result.returncode == 0, result.stderr
    assert [path.read_bytes() for path in tmp_path.glob("custom-*.tgz")] == [
        charts.get_archive("custom")
    ]


def test_private_repository_requires_credentials(charts, custom_chart):
    charts.add_chart("https://private.example/", custom_chart, "me", "correct")
    for path in ("private.example/index.yaml", "private.example/custom-1.0.0+build.tgz"):
        statuses = [
            fetch_path(charts, path, basic_auth).status
            for basic_auth in (None, "me:wrong", "me:correct")
        ]
        assert statuses == [401, 401, 200]


def test_added_chart_is_listed_in_the_repository_until_reset(charts):
    charts.add_chart(f"https://{CROSSPLANE}", charts.get_archive("podinfo"))
    assert get_index_entries(charts, CROSSPLANE).keys() == {"crossplane", "podinfo"}
    charts.reset_state()
    assert get_index_entries(charts, CROSSPLANE).keys() == {"crossplane"}
    assert charts.requests == [f"/{CROSSPLANE}/index.yaml"]


@pytest.mark.parametrize(
    "path",
    [
        "unknown.example/index.yaml",
        f"{CROSSPLANE}/crossplane-9.9.9.tgz",
        "v2/registry.acme.example/charts/unknown/tags/list",
        "v2/registry.acme.example/charts/podinfo/manifests/9.9.9",
    ],
)
def test_unknown_repository_chart_or_version_returns_404(charts, path):
    assert fetch_path(charts, path).status == 404


def test_unavailable_server_returns_503(charts):
    charts.is_unavailable = True
    assert fetch_path(charts, f"{CROSSPLANE}/index.yaml").status == 503


def test_override_archives_replace_the_catalog_charts(charts, monkeypatch, custom_chart, tmp_path):
    charts.add_chart("https://private.example", custom_chart)
    (tmp_path / "custom.tgz").write_bytes(charts.get_archive("custom"))
    (tmp_path / "old.tgz").write_bytes(charts.get_archive("crossplane", "1.19.2"))
    monkeypatch.setenv("CROSSBOOT_SANDBOX_CHARTS", str(tmp_path))
    with ChartServer() as server_with_overrides:
        assert [
            entry["version"]
            for entry in get_index_entries(server_with_overrides, CROSSPLANE)["crossplane"]
        ] == ["1.19.2"]
        assert get_index_entries(server_with_overrides, "charts.acme.example").keys() == {
            "podinfo",
            "custom",
        }
