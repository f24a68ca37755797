"""`crossboot doctor`."""

from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from tests.support.cli import copy_example
from tests.support.fleet import MEMBER_ACCOUNT_ID


def test_doctor_reports_each_fault_and_writes_nothing(sandbox, fleet, tmp_path):
    def list_failures():
        sandbox.aws.calls.clear()
        result = fleet.run_command("doctor", "-o", "json")
        assert {call.service for call in sandbox.aws.calls if call.is_write} == {"lambda"}
        checks = result.json["checks"]
        reasons = {check["check"]: check["reason"] for check in checks if not check["ok"]}
        assert result.exit_code == bool(reasons)
        return reasons

    assert list_failures() == {"a published Fleet": "Unpublished"}
    fleet.publish_directory(copy_example("fleet", tmp_path, sandbox))
    sandbox.aws.eks.create_cluster("private", private_only=True)
    secrets, token = sandbox.aws.get_client("secretsmanager"), "plural/console-token"
    secrets.put_secret_value(SecretId=token, SecretString="console-revoked")
    assert list_failures() == {
        f"Console {sandbox.console.url} with secretsManager {token}": "ConsoleToken",
        f"{HOME_ACCOUNT} {HOME_REGION}: private": "PrivateEndpoint",
        f"{HOME_ACCOUNT} us-east-1: events": "NotForwarded",
        f"{MEMBER_ACCOUNT_ID}: role crossboot-member": "AccessDenied",
    }

    secrets.put_secret_value(SecretId=token, SecretString=sandbox.console.token)
    sandbox.aws.eks.clear_clusters()
    for account in (HOME_ACCOUNT, MEMBER_ACCOUNT_ID):
        fleet.deployment.add_member(account, [HOME_REGION, "us-east-1"])
    assert list_failures() == {}
