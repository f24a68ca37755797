import json

import pytest

from crossboot_sandbox.bundled_files import EVENTS_DIRECTORY

RULE_BY_EVENT = {
    "cluster-created": "crossboot-lifecycle",
    "cluster-updated": "crossboot-lifecycle",
    "cluster-deleted": "crossboot-lifecycle",
    "cloudtrail-create-cluster": "crossboot-api-call",
    "cloudtrail-delete-cluster": "crossboot-api-call",
    "cloudtrail-update-cluster-config": "crossboot-api-call",
    "cloudtrail-create-nodegroup": "crossboot-api-call",
    "cloudtrail-create-fargate-profile": "crossboot-api-call",
    "cloudtrail-tag-resource": "crossboot-api-call",
    "cloudtrail-untag-resource": "crossboot-api-call",
    "tag-change": "crossboot-tag-change",
    "scan": "crossboot-scan",
    "schedule": "crossboot-schedule",
    "sweep": "crossboot-sweep",
    "check": "crossboot-check",
}
DIRECT_INVOCATION_EVENTS = {"reconcile", "doctor"}


def load_sample_event(name, **detail):
    event = json.loads((EVENTS_DIRECTORY / f"{name}.json").read_text())
    event["detail"] |= detail
    return event


def list_matching_rule_names(deployment, event):
    return [rule["Name"] for rule in deployment.find_matching_rules(event)]


def test_every_sample_event_and_rule_is_covered(deployment):
    assert {
        path.stem for path in EVENTS_DIRECTORY.glob("*.json")
    } == RULE_BY_EVENT.keys() | DIRECT_INVOCATION_EVENTS
    names = {rule["Name"] for rule in deployment.stack.find_resources("AWS::Events::Rule").values()}
    assert names == {*RULE_BY_EVENT.values(), "crossboot-forward"}


@pytest.mark.parametrize("name", RULE_BY_EVENT)
def test_sample_event_matches_exactly_one_rule(deployment, name):
    assert list_matching_rule_names(deployment, load_sample_event(name)) == [RULE_BY_EVENT[name]]


@pytest.mark.parametrize(
    "event",
    [
        load_sample_event("cloudtrail-create-cluster", errorCode="AccessDenied"),
        load_sample_event("cloudtrail-create-cluster", eventName="CreateAccessEntry"),
        load_sample_event("cloudtrail-create-cluster", eventName="AssociateAccessPolicy"),
        load_sample_event("cloudtrail-create-cluster", eventName="CreateAddon"),
        load_sample_event("cloudtrail-create-cluster", eventName="CreatePodIdentityAssociation"),
        load_sample_event("tag-change", **{"resource-type": "pod"}),
        load_sample_event("tag-change", service="ecs"),
        load_sample_event("cluster-created") | {"detail-type": "EKS Addon Creation Succeeded"},
        load_sample_event("scan") | {"detail-type": "Cluster Ready"},
        load_sample_event("scan") | {"account": "444455556666"},
        load_sample_event("sweep") | {"account": "444455556666"},
        load_sample_event("check") | {"account": "444455556666"},
    ],
)
def test_failed_calls_unrelated_events_and_cross_account_requests_match_no_rule(deployment, event):
    assert list_matching_rule_names(deployment, event) == []


def test_events_are_forwarded_only_from_accounts_and_regions_with_a_member_stack(deployment):
    deployment.add_member("444455556666", ["us-east-1", "eu-west-1"])
    for region, rule_count in [("us-east-1", 1), ("eu-west-1", 1), ("us-west-2", 0)]:
        event = load_sample_event("cluster-created") | {"account": "444455556666", "region": region}
        assert len(list_matching_rule_names(deployment, event)) == rule_count


def test_stack_set_creates_iam_once_and_does_not_duplicate_home_stack_resources(deployment):
    deployment.add_member("777788889999", ["us-east-1", "eu-west-1"])
    deployment.add_member("111122223333", ["us-east-1", "eu-west-1"])
    members = deployment.member_stacks
    assert len(members["777788889999", "us-east-1"].find_resources("AWS::IAM::Role")) == 2
    assert set(members["777788889999", "eu-west-1"].resources) == {"ForwardRule"}
    assert set(members["111122223333", "us-east-1"].resources) == {"ForwardRule"}
