"""Map the stored name of every step kind to its class."""

from crossboot.steps.aws.addon import Addon
from crossboot.steps.aws.iam_role import IamRole
from crossboot.steps.aws.oidc_provider import OidcProvider
from crossboot.steps.aws.pod_credentials import PodCredentials
from crossboot.steps.aws.pod_identity import PodIdentity
from crossboot.steps.console.agent import Agent
from crossboot.steps.console.cluster import ConsoleCluster
from crossboot.steps.helm.release import Release
from crossboot.steps.kubernetes.object import Object
from crossboot.steps.kubernetes.prerequisite import Prerequisite
from crossboot.steps.step import Step

_STEP_CLASSES: tuple[type[Step], ...] = (
    Addon,
    Agent,
    ConsoleCluster,
    IamRole,
    Object,
    OidcProvider,
    PodCredentials,
    PodIdentity,
    Prerequisite,
    Release,
)
STEP_KINDS = {step_class.kind: step_class for step_class in _STEP_CLASSES}
