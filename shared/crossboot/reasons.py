"""Define the reason codes that explain why a step or a cluster is not Ready."""

from enum import StrEnum
from typing import Self

# Names the optional third value of a member, which an enum cannot take by keyword.
_EXTERNAL_WAIT = True


class Reason(StrEnum):
    """Pair a reason code, which is stored and printed, with the remediation shown after it."""

    remediation: str
    # True if no progress is possible until a system or person outside crossboot acts.
    # Unless a step is blocked, such a step makes the phase Waiting instead of Progressing.
    is_external_wait: bool

    def __new__(cls, code: str, remediation: str, is_external_wait: bool = False) -> Self:
        reason = str.__new__(cls, code)
        reason._value_ = code
        reason.remediation = remediation
        reason.is_external_wait = is_external_wait
        return reason

    # Step graph and inventory
    WAITING_FOR_DEPENDENCIES = (
        "WaitingForNeeds",
        "The step starts automatically when these dependencies have finished.",
    )
    NOT_MANAGED = (
        "NotOurs",
        "Delete the existing resource, or adopt it with `--adopt STEP` or with `adopt: [STEP]` "
        "in the Fleet's profile.",
    )
    CONFLICT = (
        "Conflict",
        "Remove the object from one of the two steps, such as with a value of its chart.",
    )
    DRIFTED = (
        "Drifted",
        "Run `crossboot retry CLUSTER` to repair the drift, or set `drift: repair` in the profile.",
    )
    KEEPS_CHANGING = (
        "KeepsChanging",
        "Find the controller or webhook that overwrites these fields, then reconfigure it or "
        "remove the fields from the document.",
    )
    WOULD_DESTROY = (
        "WouldDestroy",
        "Migrate or delete those resources first, or confirm their deletion with `--destroy STEP`.",
    )
    UNCONFIRMED = (
        "Unconfirmed",
        "Pass the ConsoleStack document to `crossboot remove`, or confirm with `--destroy STEP`.",
    )
    STILL_NEEDED = (
        "StillNeeded",
        "Remove the dependent steps too, or run `crossboot remove --all`.",
    )
    DELETING = (
        "Deleting",
        "If this persists, check the object's `metadata.finalizers` and the controller that "
        "handles them.",
    )
    ANOTHER_WRITER = (
        "AnotherWriter",
        "The step continues automatically when the other process finishes or its Lease expires.",
        _EXTERNAL_WAIT,
    )
    OWNED_ELSEWHERE = (
        "OwnedElsewhere",
        "Make the change through that owner. Run `crossboot let-go CLUSTER` to release a cluster "
        "from a fleet, or set `adopt: [inventory]` in a profile to transfer it to a fleet.",
    )
    UNKNOWN_FORMAT = (
        "UnknownFormat",
        "Upgrade crossboot to the release that wrote this data, or a later one.",
    )
    INTERNAL = (
        "InternalError",
        "Retry the operation. If it fails again, report a bug and include this message.",
    )

    # Kubernetes
    KIND_NOT_SERVED = (
        "KindNotServed",
        "Install the CRD, chart or provider that defines the kind, or correct `apiVersion` and "
        "`kind`.",
        _EXTERNAL_WAIT,
    )
    NO_CROSSPLANE = (
        "NoCore",
        "Add a CrossplaneStack to the documents, or install Crossplane in the cluster.",
        _EXTERNAL_WAIT,
    )
    NO_NAMESPACE = (
        "NoNamespace",
        "Add the Namespace to the documents, or create it with `kubectl create namespace`.",
        _EXTERNAL_WAIT,
    )
    AWAITED = ("Awaited", "Create the object, or add it to the documents.", _EXTERNAL_WAIT)
    NO_NODES = (
        "NoNodes",
        "Add nodes, a NodePool or a Fargate profile that match the pod's `nodeSelector`, "
        "tolerations and resource requests.",
        _EXTERNAL_WAIT,
    )
    IMAGE_PULL = (
        "ImagePull",
        "Check the image name, the pod's `imagePullSecrets` and the nodes' network access to the "
        "registry.",
    )
    CRASHING = ("Crashing", "Read the container's log with `kubectl logs --previous`.")
    ROLLING_OUT = (
        "RollingOut",
        "If this persists, run `kubectl describe` on the workload and its pods.",
    )
    NOT_HEALTHY = (
        "NotHealthy",
        "If this persists, run `kubectl describe` on the object and read its controller's log.",
    )
    FAILED = (
        "Failed",
        "Read its log with `kubectl logs`, fix the cause, then delete the Job or Pod so that it "
        "is recreated.",
    )
    INVALID = (
        "Invalid",
        "Correct the document. To change an immutable field, delete the object first.",
    )
    FORBIDDEN = (
        "Forbidden",
        "Bind crossboot's identity to `cluster-admin`, or exempt it from the admission policy.",
    )

    # Crossplane
    PACKAGE_PULL = (
        "PackagePull",
        "If this persists, check the package name and version, `packagePullSecrets` and network "
        "access to the registry.",
    )
    PACKAGE_UNHEALTHY = (
        "PackageUnhealthy",
        "If this persists, run `kubectl describe` on the package's current revision.",
    )
    NO_CREDENTIALS = (
        "NoCredentials",
        "Pods without credentials are recreated automatically. If this persists, check the "
        "service account's Pod Identity association or IRSA annotation, and that the pods run on "
        "Linux EC2 nodes.",
    )
    DOWNGRADE = (
        "Downgrade",
        "Crossplane does not support downgrading a minor version. Set `install.version` to the "
        "installed version.",
    )

    # Helm
    CHART_NOT_FOUND = (
        "ChartNotFound",
        "Check the stack's `repository`, `chart`, `version`, `username` and `password`.",
    )
    HELM_FAILED = (
        "HelmFailed",
        "Fix the error returned by Helm, starting with the stack's `values`, then retry.",
    )
    HELM_INTERRUPTED = ("HelmInterrupted", "The release is recovered and retried automatically.")

    # AWS
    CLUSTER_NOT_ACTIVE = (
        "ClusterNotActive",
        "Reconciliation continues automatically when the EKS cluster's status is ACTIVE.",
        _EXTERNAL_WAIT,
    )
    CLUSTER_FAILED = ("ClusterFailed", "Delete the EKS cluster and create it again.")
    NO_SUCH_CLUSTER = ("NoSuchCluster", "Check the cluster's name, account and region.")
    AUTH_MODE_CONFIG_MAP = (
        "AuthModeConfigMap",
        "Set the cluster's `authenticationMode` to API_AND_CONFIG_MAP (irreversible), or set "
        "`switchAuthenticationMode: true` in the profile to let crossboot do it.",
    )
    ACCESS_PENDING = (
        "AccessPending",
        "A new access entry takes a few seconds to propagate. If this persists, check the access "
        "entry or the credentials.",
    )
    PRIVATE_ENDPOINT = (
        "PrivateEndpoint",
        "Attach the Reconcile function to a VPC with a route to the cluster (`SubnetIds`, "
        "`SecurityGroupIds`), and allow port 443 from it in the cluster's security group.",
    )
    ADDRESS_NOT_ALLOWED = (
        "AddressNotAllowed",
        "Attach the Reconcile function to a VPC (`SubnetIds`, `SecurityGroupIds`), and add its "
        "NAT address to the cluster's `publicAccessCidrs`.",
    )
    ACCESS_DENIED = (
        "AccessDenied",
        "Allow this action in the caller's IAM policy. In a fleet, deploy the member template "
        "(`infra/member.yaml`) to the account, then run `crossboot doctor`.",
    )
    CREDENTIALS = (
        "AwsCredentials",
        "Configure valid AWS credentials, and set a region with `--region` or "
        "`AWS_DEFAULT_REGION`.",
        _EXTERNAL_WAIT,
    )
    AWS_REFUSED = (
        "AwsRefused",
        "Fix the error returned by AWS, then run the command again or, in a fleet, run "
        "`crossboot retry`.",
    )
    AWS_PENDING = (
        "AwsPending",
        "The change is still propagating in AWS. The step is retried automatically.",
    )
    SECRET_UNREADABLE = (
        "SecretUnreadable",
        "Create the secret, correct the secret reference, or grant read access to the secret.",
    )

    # Plural Console
    CONSOLE_TOKEN = (
        "ConsoleToken",
        "Store a valid access token, with permission to create clusters, in the secret that "
        "`token` refers to.",
        _EXTERNAL_WAIT,
    )
    CONSOLE_REFUSED = (
        "ConsoleRefused",
        "Fix the error returned by Console, then run the command again or, in a fleet, run "
        "`crossboot retry`.",
    )
    CONSOLE_MISSING = (
        "ConsoleMissing",
        "Create it in Console, or correct its name in the document.",
        _EXTERNAL_WAIT,
    )
    HANDLE_TAKEN = (
        "HandleTaken",
        "Set a different `handle`, detach the other cluster in Console, or adopt its record with "
        "`--adopt STEP` or the profile's `adopt`.",
    )
    AGENT_SILENT = (
        "AgentSilent",
        "If this persists, read the agent's log and check that the cluster can reach Console.",
    )

    # Any external service
    UNREACHABLE = (
        "Unreachable",
        "The request is retried automatically. If this persists, check DNS, routing and firewall "
        "rules for the server.",
        _EXTERNAL_WAIT,
    )
    UNAVAILABLE = (
        "Unavailable",
        "The request is retried automatically. If this persists, check the service's health and "
        "rate limits.",
        _EXTERNAL_WAIT,
    )

    # Fleets and hubs
    BAD_DOCUMENTS = (
        "BadDocuments",
        "Add the missing tag to the cluster, or correct the documents and run `crossboot publish`.",
    )
    NO_PROFILE = (
        "NoProfile",
        "Publish the profile again, or move the cluster to another with `crossboot publish PATH "
        "--move CLUSTER`.",
    )
    UNMATCHED = (
        "Unmatched",
        "To enroll the cluster, tag it to satisfy a profile's `match`, or publish a profile that "
        "matches it.",
    )
    UNPUBLISHED = ("Unpublished", "Run `crossboot publish`.")
    NOT_FORWARDED = (
        "NotForwarded",
        "Deploy the member template (`infra/member.yaml`) to that account and region.",
    )
    NOT_IN_FLEET = (
        "NotInFleet",
        "Add the cluster's account and region to the Fleet again, or deregister it with "
        "`crossboot let-go CLUSTER`.",
    )
    PAUSED = ("Paused", "Run `crossboot resume`.")
    CHILD_NOT_READY = (
        "ChildNotReady",
        "Reconciliation continues automatically when the cluster's managed resource on the hub "
        "is Ready.",
        _EXTERNAL_WAIT,
    )
    CHILD_VANISHED = (
        "ChildVanished",
        "If the cluster was deleted too, confirm that with `crossboot let-go CLUSTER --gone`.",
    )
    UNSAFE_KUBECONFIG = (
        "UnsafeKubeconfig",
        "Store a kubeconfig with an https `server` and an embedded token or client certificate "
        "in the connection Secret.",
    )
