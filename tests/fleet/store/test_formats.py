"""Data stored in format 1 must stay readable. Add to these fixtures, but never edit them."""

# ruff: noqa: E501

import gzip
import hashlib
import json
from dataclasses import asdict, replace

import pytest

from crossboot.cluster import ClusterInfo
from crossboot.engine.inventory import restore_steps
from crossboot.fleet.admin.fleet_client import FleetClient
from crossboot.fleet.store.models import Lifecycle
from crossboot.fleet.store.revision_renderer import RevisionRenderer
from crossboot.fleet.store.serialization import serialize_item
from crossboot.fleet.store.stored_charts import StoredCharts
from crossboot.steps.helm.release import Release
from crossboot.values import iter_leaves
from tests.support.table import put_raw_item, read_raw_body

ARN = "arn:aws:eks:eu-west-1:111122223333:cluster/prod"
RECORD = """{
  "key": "arn:aws:eks:eu-west-1:111122223333:cluster/prod",
  "facts": {
    "name": "prod", "account": "111122223333", "region": "eu-west-1", "tags": {"team": "web"},
    "compute": "fargate", "fargate_namespaces": ["crossplane-system"],
    "core_namespace": "crossplane-system", "core_version": "2.2.1",
    "created_at": "2027-01-04T09:00:00.000+00:00", "uid": "5b1f", "scope": "hub",
    "issuer": "https://oidc.eks.eu-west-1.amazonaws.com/id/AB12", "console_url": "https://c.example",
    "boundary": "arn:aws:iam::111122223333:policy/crossboot-boundary"
  },
  "parent": {
    "hub": "arn:aws:eks:eu-west-1:111122223333:cluster/hub",
    "ref": {"api_version": "eks.aws.m.upbound.io/", "kind": "Cluster", "name": "prod", "namespace": "a"},
    "uid": "9c2e", "labels": {"tier": "gold"}, "claim": "ClusterClaim/prod", "is_missing": true,
    "server": "https://ab12.eks.example", "is_being_destroyed": true
  },
  "profile": "all",
  "outside": {
    "ConsoleCluster/console.acme.example": {"kind": "ConsoleCluster", "needs": [], "identity": {
      "url": "https://console.acme.example", "handle": "prod-111122223333-eu-west-1",
      "token": {"source": "secretsManager", "name": "plural/console-token"}}},
    "OidcProvider": {"kind": "OidcProvider", "needs": [], "identity": {
      "cluster": "arn:aws:eks:eu-west-1:111122223333:cluster/prod"}},
    "IamRole/prod-pod-identity-df23d855": {"kind": "IamRole", "needs": ["OidcProvider"], "identity": {
      "name": "prod-pod-identity-df23d855",
      "cluster": "arn:aws:eks:eu-west-1:111122223333:cluster/prod"}}
  },
  "target": "REVISION", "revision": "0a0a0a0a0a", "is_witness": true, "aims": 3,
  "held_from": "1b1b1b1b1b", "phase": "Blocked", "reason": "NotOurs", "message": "it is theirs",
  "attempted": "REVISION", "checked_at": 1799053200.5, "unready_since": 1799053100.5,
  "progress": "2c2c", "stalled_since": 1799053150.5, "announced": "Blocked REVISION NotOurs",
  "children": "3d3d", "is_paused": true, "must_repair": true, "destroy": ["Namespace/data"],
  "leaving": "remove", "is_let_go": true, "is_returning": true, "born": 1799050000.5, "run": 4,
  "passes": 2, "is_resting": true, "lease_until": 1799053400.5, "hints": 9, "due_at": 1799056800.5
}"""
STATE = """{
  "revision": "REVISION", "good": "0a0a0a0a0a", "earlier": ["4e4e4e4e4e"], "wave": 1,
  "soaking_since": 1799053000.5, "is_proven": true, "halted": "prod is Blocked", "unproven_wave": 0,
  "is_paused": true, "announced": "5f5f", "units": {"111122223333": ["ou-ab12-cdef3456"]},
  "units_at": 1799052900.5, "scanned_at": {"3": 1799052950.5}
}"""
ACCOUNT = '{"where": "111122223333 eu-west-1", "problem": "AccessDenied: no role"}'
DETAILS = """{
  "report": {"phase": "Blocked", "reason": "NotOurs", "message": "it is theirs", "notes": [], "steps": [
    {"id": "ConfigMap/note", "kind": "Object", "state": "blocked", "action": "skipped",
     "reason": "NotOurs", "message": "it is theirs", "fields": ["data.text"]}]},
  "history": [{"phase": "Ready", "revision": "0a0a0a0a0a", "time": 1799053200, "changes": ["created A"]}]
}"""
REVISION = """{
  "format": 1,
  "fleet_body": {"apiVersion": "crossboot/v1alpha1", "kind": "Fleet", "metadata": {"name": "acme"}, "spec": {
    "accounts": ["111122223333"], "organizationalUnits": ["ou-ab12-cdef3456"], "regions": ["eu-west-1"],
    "driftInterval": 1800,
    "profiles": [{
      "name": "all", "stacks": ["base/"], "drift": "report", "adopt": ["Release/*"], "hub": false,
      "switchAuthenticationMode": true, "googleServiceAccountKey": {"secretsManager": "crossboot/gcp"},
      "match": {"accounts": ["111122223333"], "names": ["*"], "tags": {"team": "*"}}}],
    "rollout": {"concurrency": 5, "soak": 60, "deadline": 900, "waves": [
      {"name": "first", "profiles": ["all"], "match": {"regions": ["eu-west-1"]}}]}}},
  "profiles": {"all": [
    {"format": 1, "file": "base/console.yaml", "line": 1, "body": {
      "apiVersion": "crossboot/v1alpha1", "kind": "ConsoleStack", "metadata": {"name": "console"},
      "spec": {"tags": {"team": "${cluster.tags.team}"}, "url": "https://console.acme.example",
               "token": {"secretsManager": "plural/console-token"}}}},
    {"format": 1, "file": "base/web.yaml", "line": 3, "body": {
      "apiVersion": "crossboot/v1alpha1", "kind": "ChartStack", "metadata": {"name": "web"},
      "spec": {"repository": "https://charts.acme.example", "chart": "podinfo", "namespace": "web"}}}]},
  "charts": {"https://charts.acme.example/podinfo": {
    "format": 1, "version": "6.7.1", "fingerprint": "6a6a", "archives": {"6.7.1": "SHA256"}}}
}"""
ITEMS = (
    ("cluster", ARN, RECORD),
    ("fleet", "state", STATE),
    ("account", "111122223333 eu-west-1", ACCOUNT),
    ("details", ARN, DETAILS),
)


def put_object(fleet, key, body):
    bucket = fleet.deployment.outputs["Bucket"]
    fleet.sandbox.aws.get_client("s3").put_object(Bucket=bucket, Key=key, Body=body)


@pytest.fixture
def installation(simulated_fleet):
    """Return an installation whose table and bucket contain the format 1 fixtures."""
    archive = simulated_fleet.sandbox.charts.get_archive("podinfo", "6.7.1")
    sha256 = hashlib.sha256(archive).hexdigest()
    put_object(simulated_fleet, f"charts/{sha256}.tgz", archive)
    revision = REVISION.replace("SHA256", sha256).encode()
    put_object(simulated_fleet, "revisions/REVISION.json.gz", gzip.compress(revision))
    for partition, key, text in ITEMS:
        body = gzip.compress(text.encode()) if text is DETAILS else text
        put_raw_item(simulated_fleet, partition, key, body)
    return FleetClient("crossboot", None).installation


def test_every_field_of_format_1_is_read_into_the_models(simulated_fleet, installation):
    table = installation.table
    partitions = (table.records, table.fleet, table.scans, table.details)
    for partition, (_, key, text) in zip(partitions, ITEMS, strict=True):
        item, expected_body = partition.get_item(key), json.loads(text)
        assert item.version == 7
        assert serialize_item(item) == expected_body
        # The lifecycle represents this flag only for a cluster that has no profile.
        expected_body.pop("is_let_go", None)
        # Without the stored body, only what the model itself holds is serialized.
        assert serialize_item(replace(item, stored_body={})) == expected_body
    record = table.records.get_item(ARN)
    assert record.lifecycle is Lifecycle.DEREGISTERING
    entries = record.status.external_resources
    assert [step.id for step in restore_steps(entries)] == list(entries)
    assert "ConfigMap/note" in simulated_fleet.run_checked("status", "prod").stdout
    assert "AccessDenied: no role" in simulated_fleet.run_checked("status").stdout


def test_omitted_fields_of_format_1_keep_their_defaults(simulated_fleet, installation):
    put_raw_item(simulated_fleet, "cluster", ARN, '{"key": "k", "facts": {}}')
    record = replace(installation.table.records.get_item(ARN), stored_body={})
    assert {path: value for path, value in iter_leaves(asdict(record)) if value} == {
        ("key",): "k",
        ("version",): 7,
        ("lifecycle",): "Discovered",
        ("status", "phase"): "Waiting",
        ("cluster_info", "compute"): "auto",
    }


def test_revision_of_format_1_renders_and_resolves_its_chart(installation):
    revision = installation.revisions.load_revision("REVISION")
    fleet_body = revision.fleet.model_dump(mode="json", by_alias=True, exclude_unset=True)
    assert fleet_body == json.loads(REVISION)["fleet_body"]
    profile = installation.table.records.get_item(ARN).spec.profile
    cluster_info = ClusterInfo("prod", "111122223333", "eu-west-1", {"team": "web"})
    steps = RevisionRenderer(revision).render_profile(profile, cluster_info).steps
    assert {"Agent", "ConsoleCluster/console.acme.example"} < {step.id for step in steps}
    [release] = [step for step in steps if isinstance(step, Release)]
    charts = StoredCharts(installation.revisions, revision)
    assert charts.fetch_archive(release.chart, None).version == "6.7.1"


def test_unknown_record_field_survives_a_command(simulated_fleet, installation):
    put_raw_item(simulated_fleet, "cluster", ARN, RECORD.replace("{", '{"colour": "red",', 1))
    simulated_fleet.run_command("pause", "prod")
    assert installation.table.records.get_item(ARN).version == 8
    assert read_raw_body(simulated_fleet, "cluster", ARN)["colour"] == "red"


def test_record_of_a_later_format_is_reported_as_unknown(simulated_fleet, installation):
    put_raw_item(simulated_fleet, "cluster", ARN, RECORD, format_version=2)
    assert "UnknownFormat" in simulated_fleet.run_command("status").stdout
    result = simulated_fleet.run_command("status", "prod")
    assert result.exit_code == 1
    assert "UnknownFormat" in result.stderr


def test_revision_with_an_unknown_fleet_field_is_rejected(simulated_fleet, installation):
    revision = REVISION.replace('"driftInterval"', '"colour": "red", "driftInterval"')
    put_object(simulated_fleet, "revisions/REVISION.json.gz", gzip.compress(revision.encode()))
    assert "UnknownFormat" in simulated_fleet.run_command("status").stderr
