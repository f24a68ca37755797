"""Combine one cluster's control plane, fake controllers and fault injection settings."""

import secrets
import socket
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from crossboot_sandbox.aws.eks import EksCluster
from crossboot_sandbox.aws.identities import HOME_ACCOUNT
from crossboot_sandbox.cluster import audit, certificates, nodes, pod_identity, volumes
from crossboot_sandbox.cluster.agent import FakeAgent
from crossboot_sandbox.cluster.api import KubernetesObject, KubernetesObjects
from crossboot_sandbox.cluster.cache import ObjectCache
from crossboot_sandbox.cluster.control_plane import ControlPlane, Etcd
from crossboot_sandbox.cluster.crossplane.controller import FakeCrossplane
from crossboot_sandbox.cluster.garbage_collector import collect_garbage
from crossboot_sandbox.cluster.kubelet import FakeKubelet
from crossboot_sandbox.cluster.loop import ReconcileLoop
from crossboot_sandbox.cluster.webhooks import TokenAuthenticator, WebhookServer
from crossboot_sandbox.delays import Delays
from crossboot_sandbox.processes import ProcessGroup

ComputeType = Literal["auto", "karpenter", "fargate", "nodes"]


class Cluster:
    """Represent a running cluster. Create one with `Sandbox.create_cluster`.

    `api` is the sandbox's internal client, whose writes `list_writes` excludes. `kubeconfig` grants
    cluster-admin. `unpullable_images` lists the images that fail to pull, by full reference,
    repository or last path segment.
    """

    def __init__(self, name: str, processes: ProcessGroup, etcd: Etcd, delays: Delays) -> None:
        self.name = name
        self.eks: EksCluster | None = None
        self.token_authenticator: TokenAuthenticator = lambda _: None
        self.unpullable_images: set[str] = set()
        self.is_deleted = False
        self.directory = processes.directory / f"cluster-{secrets.token_hex(4)}"
        self.directory.mkdir()
        self.certificates = certificates.issue_certificates(self.directory)
        self.control_plane = ControlPlane(processes, etcd, self.directory, self.certificates)
        with ExitStack() as cleanup:
            self._webhooks = WebhookServer(
                self.certificates, self._authenticate_token, self._build_credentials_patch
            )
            cleanup.callback(self._webhooks.stop_server)
            cleanup.callback(self.control_plane.stop_servers)
            self.control_plane.start_servers(self._webhooks.url)
            cleanup.callback(self.control_plane.api.close)
            self._exit_stack = cleanup.pop_all()
        self.api = self.control_plane.api
        self.endpoint = self.control_plane.endpoint
        self.kubeconfig: Path = self.control_plane.write_user_kubeconfig("operator")
        self.cache = ObjectCache(self.api, delays)
        self.crossplane = FakeCrossplane(self.cache)
        self.agent = FakeAgent(self.cache)

    def start_controllers(
        self,
        compute: ComputeType,
        extra_controllers: Iterable[Callable[[], None]],
        errors: list[Exception],
    ) -> None:
        """Start the built-in fake controllers and `extra_controllers`.

        Unexpected exceptions from the controllers are appended to `errors`.
        """
        controllers = [
            FakeKubelet(self.cache, self.unpullable_images).reconcile_pods,
            self.crossplane.reconcile_installation,
            self.agent.reconcile_pods,
            lambda: volumes.provision_volumes(self.cache),
            *extra_controllers,
            lambda: collect_garbage(self.cache),
        ]
        if self.eks:
            self.api.apply_object(self._webhooks.build_pod_webhook_configuration())
            controllers.append(
                nodes.FakeFargate(self.cache, self.eks.fargate_namespaces).reconcile_pods
            )
        if variant := {"auto": nodes.AUTO_MODE, "karpenter": nodes.SELF_MANAGED}.get(compute):
            karpenter = nodes.FakeKarpenter(self.cache, variant)
            karpenter.install_resources()
            controllers.append(karpenter.reconcile_nodes)
        self._exit_stack.callback(ReconcileLoop(self.cache, controllers, errors).stop_thread)
        self.control_plane.finish_startup()

    def add_nodes(
        self,
        count: int = 1,
        labels: Mapping[str, str] | None = None,
        taints: Iterable[KubernetesObject] = (),
    ) -> None:
        taints = list(taints)
        for _ in range(count):
            nodes.create_node(
                self.api, nodes.build_node(f"node-{secrets.token_hex(4)}", labels or {}, taints)
            )

    def set_active(self) -> None:
        self._require_eks_cluster().set_active()

    @property
    def account(self) -> str:
        """Return the AWS account that the cluster's providers and operators use."""
        return self.eks.account if self.eks else HOME_ACCOUNT

    def find_pod_role_arn(self, pod: KubernetesObject) -> str | None:
        """Return the ARN of the IAM role whose credentials `pod` has, if any."""
        return pod_identity.find_pod_role_arn(self.eks, pod)

    def list_writes(self) -> list[audit.AuditedWrite]:
        """Return the audited writes, excluding dry runs, Kubernetes, the fakes and `api`."""
        return audit.read_writes(self.control_plane.audit_log)

    def disable_endpoint(self, failure_mode: Literal["refuse", "hang"]) -> None:
        """Make DescribeCluster return an endpoint that refuses connections or never responds."""
        unresponsive_socket = self._exit_stack.enter_context(socket.socket())
        unresponsive_socket.bind(("127.0.0.1", 0))
        if failure_mode == "hang":
            unresponsive_socket.listen()
        self._require_eks_cluster().endpoint = (
            f"https://127.0.0.1:{unresponsive_socket.getsockname()[1]}"
        )

    def restore_endpoint(self) -> None:
        self._require_eks_cluster().endpoint = self.endpoint

    def delete_cluster(self) -> None:
        if self.eks:
            self.eks.delete_cluster()
        self._exit_stack.close()
        self.is_deleted = True

    def _require_eks_cluster(self) -> EksCluster:
        if self.eks is None:
            raise ValueError(f"{self.name} is not an EKS cluster")
        return self.eks

    def _authenticate_token(self, token: str) -> tuple[str, list[str]] | None:
        return self.eks.authenticate_token(token) if self.eks else self.token_authenticator(token)

    def _build_credentials_patch(self, namespace: str, pod: KubernetesObject) -> KubernetesObjects:
        return pod_identity.build_credentials_patch(
            self.api, self._require_eks_cluster(), namespace, pod
        )
