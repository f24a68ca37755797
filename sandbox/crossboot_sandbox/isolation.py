"""Prevent the sandbox from accessing the user's real AWS account and clusters."""

import os

EXTERNAL_ACCESS_ENV_PREFIXES = ("AWS_", "KUBECONFIG", "HELM_KUBE")


def isolate_environment() -> None:
    """Remove AWS and Kubernetes access settings from `os.environ`.

    Call this before importing moto, because the import loads the user's AWS profile.
    """
    for name in [name for name in os.environ if name.startswith(EXTERNAL_ACCESS_ENV_PREFIXES)]:
        del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ["AWS_CONFIG_FILE"] = os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull
    # Otherwise a command with no target would use ~/.kube/config.
    os.environ["KUBECONFIG"] = os.devnull
