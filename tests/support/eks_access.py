"""Builds the IAM roles and bearer tokens with which tests authenticate to fake EKS clusters."""

import base64
import json
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

LONG_DELAY_SECONDS = 3600
CLUSTER_ADMIN_POLICY = {
    "policyArn": "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy",
    "accessScope": {"type": "cluster"},
}


def create_role(aws, name="r", actions=("sts:AssumeRole", "sts:TagSession")):
    principal = {"Service": "pods.eks.amazonaws.com"}
    trust_policy = {"Statement": [{"Effect": "Allow", "Principal": principal, "Action": actions}]}
    return aws.get_client("iam").create_role(
        RoleName=name, Path="/a/", AssumeRolePolicyDocument=json.dumps(trust_policy)
    )["Role"]["Arn"]


def build_eks_token(
    credential_env,
    cluster="prod",
    host="sts.eu-west-1.amazonaws.com",
    extra_query="",
    minutes_ago=0,
):
    variable_names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    url = f"https://{host}/?Action=GetCallerIdentity&Version=2011-06-15{extra_query}"
    request = AWSRequest("GET", url, {"x-k8s-aws-id": cluster} if cluster else {})
    signed_at = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    with patch("botocore.auth.get_current_datetime", return_value=signed_at):
        SigV4QueryAuth(
            Credentials(*map(credential_env.get, variable_names)), "sts", "eu-west-1", 60
        ).add_auth(request)
    return "k8s-aws-v1." + base64.urlsafe_b64encode(request.url.encode()).decode().rstrip("=")
