"""The commented example Fleet that `crossboot init` writes."""

import os
from pathlib import Path

from crossboot.errors import Diagnostic, InvalidInputError, SourceLocation

SCAFFOLD_FILES = {
    "fleet.yaml": """\
# Assigns stacks to clusters. After each change, run `crossboot validate` on this directory.
apiVersion: crossboot/v1alpha1
kind: Fleet
metadata: {name: main}
spec:
  accounts: ["111122223333"] # Replace with your account IDs, here and in the profile below.
  regions: [eu-west-1]
  profiles: # A cluster uses the first profile that matches. Other clusters are not managed.
    - name: default
      match:
        accounts: ["111122223333"]
        tags: {crossboot: enabled} # Remove this to match every cluster in the accounts.
      stacks: [base/] # A document in a later entry is merged over one with the same kind and name.
""",
    "base/crossplane.yaml": """\
# Crossplane, and function-auto-ready, which most compositions use as their last step.
apiVersion: aws.hops.ops.com.ai/v1alpha1
kind: CrossplaneStack
metadata: {name: crossplane}
spec:
  nodePool: {enabled: false} # With Auto Mode or Karpenter, true adds dedicated Spot nodes.
---
apiVersion: crossplane.hops.ops.com.ai/v1alpha1
kind: FunctionsStack
metadata: {name: functions}
""",
    "base/providers.yaml": """\
# The AWS providers, with an IAM role that only this cluster's provider pods can assume.
apiVersion: crossplane.hops.ops.com.ai/v1alpha1
kind: AWSProviderStack
metadata: {name: aws}
spec:
  providers: {s3: {}} # One entry for each service.
  aws:
    policyArns: # The only managed policies attached to the role.
      - arn:aws:iam::aws:policy/AmazonS3FullAccess
""",
    "base/console.yaml": """\
# Registers each cluster with Plural Console, and installs its agent.
apiVersion: crossboot/v1alpha1
kind: ConsoleStack
metadata: {name: console}
spec:
  url: https://console.acme.example # Replace with the URL of your Console.
  token: {secretsManager: plural/console-token} # The name of a secret, never its value.
  tags: {region: "${cluster.region}"}
""",
}


def write_scaffold(directory: Path) -> list[Path]:
    """Write the example files to `directory` and return their paths. Never overwrite a file."""
    files = {directory / name: text for name, text in SCAFFOLD_FILES.items()}
    if existing_paths := [path for path in files if os.path.lexists(path)]:
        raise InvalidInputError(
            Diagnostic(SourceLocation(str(path)), "", "exists. Choose another directory")
            for path in existing_paths
        )
    try:
        for parent in {path.parent for path in files}:
            parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        location = SourceLocation(str(error.filename or directory))
        raise InvalidInputError(
            [Diagnostic(location, "", f"cannot be written: {error.strerror}")]
        ) from None
    return list(files)
