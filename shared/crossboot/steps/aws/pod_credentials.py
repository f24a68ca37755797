"""AWS credentials in a package's pods. EKS injects them only when a pod is created."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from crossboot.objects import ObjectRef, get_annotation
from crossboot.reasons import Reason
from crossboot.steps.aws.oidc_provider import ROLE_ANNOTATION
from crossboot.steps.aws.pod_identity import PodIdentity
from crossboot.steps.check import Check
from crossboot.steps.kubernetes import packages
from crossboot.steps.kubernetes.workloads import list_pods
from crossboot.steps.step import ABSENT, Observation, State, report_progressing
from crossboot.values import Json

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

POD_IDENTITY = "AWS_CONTAINER_CREDENTIALS_FULL_URI"
IRSA = "AWS_WEB_IDENTITY_TOKEN_FILE"


@dataclass(frozen=True, kw_only=True)
class PodCredentials(Check):
    kind = "PodCredentials"

    provider: str
    namespace: str
    # The environment variable that the injection sets.
    variable: str
    # Under IRSA, the association that crossboot may have created earlier, which EKS would prefer.
    superseded: PodIdentity | None = None

    @property
    def id(self) -> str:
        return f"PodCredentials/{self.provider}"

    def to_spec(self) -> Json:
        return {"provider": self.provider, "namespace": self.namespace, "variable": self.variable}

    def to_identity(self) -> Json:
        return self.to_spec()

    @classmethod
    def from_identity(cls, identity: Json) -> Self:
        return cls(
            provider=identity["provider"],
            namespace=identity["namespace"],
            variable=identity["variable"],
        )

    def observe(self, context: StepContext) -> Observation:
        package, pods = self._find_pods(context)
        if package is None:
            return ABSENT
        if any(not self._has_credentials(context, pod) for pod in pods):
            message = f"a pod of {self.provider} has no AWS credentials for its role"
            return Observation(State.OUTDATED, Reason.NO_CREDENTIALS, message, is_drift=False)
        health = packages.observe_package_health(context.kubernetes, package, self.namespace)
        if health.state is State.READY and not pods and not _is_scaled_to_zero(package):
            return report_progressing(Reason.ROLLING_OUT, f"{self.provider} has no pod")
        return health

    def apply(self, context: StepContext) -> None:
        if self.superseded:
            self.superseded.remove(context)
        for pod in self._find_pods(context)[1]:
            if not self._has_credentials(context, pod):
                context.kubernetes.delete_object(pod)

    def _find_pods(self, context: StepContext) -> tuple[Json | None, list[Json]]:
        package = context.kubernetes.get_object(
            ObjectRef(packages.VERSION, "Provider", self.provider)
        )
        deployment = package and packages.find_runtime_deployment(
            context.kubernetes, package, self.namespace
        )
        return package, list(list_pods(context.kubernetes, deployment)) if deployment else []

    def _has_credentials(self, context: StepContext, pod: Json) -> bool:
        variables = {
            variable["name"]: variable.get("value")
            for container in pod["spec"]["containers"]
            for variable in container.get("env", ())
        }
        if self.variable not in variables or self.variable != IRSA:
            return self.variable in variables
        # With IRSA a pod also keeps the role that it started with.
        account = ObjectRef(
            "v1", "ServiceAccount", pod["spec"]["serviceAccountName"], self.namespace
        )
        role = get_annotation(context.kubernetes.get_object(account) or {}, ROLE_ANNOTATION)
        return variables.get("AWS_ROLE_ARN") == role


def _is_scaled_to_zero(package: Json) -> bool:
    """Crossplane scales a provider to zero while none of its kinds is activated."""
    return any(
        condition.get("reason") == "AwaitingActivation"
        for condition in package["status"]["conditions"]
    )
