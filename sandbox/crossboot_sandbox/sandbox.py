"""Combine fake AWS, a fake Console, a chart server and any number of clusters."""

import os
import threading
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Self, get_args

from crossboot.clients.conda import get_helm_executable
from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from crossboot_sandbox.aws.server import FakeAws
from crossboot_sandbox.charts.server import ChartServer
from crossboot_sandbox.cluster import argo_cd, dynatrace
from crossboot_sandbox.cluster.cluster import Cluster, ComputeType
from crossboot_sandbox.cluster.control_plane import Etcd
from crossboot_sandbox.cluster.external_secrets import FakeExternalSecrets
from crossboot_sandbox.cluster.google import FakeGoogleAuth
from crossboot_sandbox.cluster.providers.cloud import FakeCloud
from crossboot_sandbox.cluster.providers.controller import FakeProviders
from crossboot_sandbox.console.server import FakeConsole
from crossboot_sandbox.delays import Delays
from crossboot_sandbox.isolation import EXTERNAL_ACCESS_ENV_PREFIXES
from crossboot_sandbox.processes import ProcessGroup

CONSOLE_TOKEN_SECRET = "plural/console-token"
FARGATE_NAMESPACES = ("default", "kube-system", "crossplane-system", "plrl-deploy-operator")


class Sandbox:
    """Run all sandbox servers while used as a context manager.

    `cloud` stores the external resources that managed resources created. External Secrets reads
    `remote_secrets` first, then Secrets Manager. `controller_errors` collects unexpected exceptions
    from the fake controllers, and should stay empty.
    """

    def __init__(self, delays: Delays | None = None) -> None:
        self.delays = delays or Delays()
        self.controller_errors: list[Exception] = []
        self.cloud = FakeCloud(self)
        self.remote_secrets: dict[str, str] = {}
        self._initial_delays = replace(self.delays)
        self._clusters: list[Cluster] = []
        self._etcd: Etcd | None = None
        self._etcd_lock = threading.Lock()

    def __enter__(self) -> Self:
        self._helm_executable = get_helm_executable()
        with ExitStack() as cleanup:
            self._processes = ProcessGroup()
            cleanup.callback(self._processes.close)
            self.directory = self._processes.directory
            self.aws = cleanup.enter_context(FakeAws(self.delays))
            self.charts = cleanup.enter_context(ChartServer())
            self.console = cleanup.enter_context(
                FakeConsole(self.charts.get_archive("deployment-operator"))
            )
            self.google = cleanup.enter_context(FakeGoogleAuth())
            cleanup.callback(self.delete_clusters)
            self._store_console_token()
            self._exit_stack = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    @property
    def env(self) -> dict[str, str]:
        """Return the environment variables that point a process at the sandbox."""
        no_proxy_env = dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost")
        return (
            self.aws.env
            | self.charts.env
            | no_proxy_env
            | {"CROSSBOOT_HELM": self._helm_executable}
            # Otherwise a command with no target would use the real ~/.kube/config.
            | {"KUBECONFIG": os.devnull}
        )

    @property
    def subprocess_env(self) -> dict[str, str]:
        """Return `os.environ` plus `env`, without the variables that can reach a real account."""
        inherited_env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(EXTERNAL_ACCESS_ENV_PREFIXES)
            and not name.lower().endswith("_proxy")
        }
        return inherited_env | self.env

    @property
    def google_key(self) -> str:
        """Return the key file of a service account whose tokens every GKE cluster accepts."""
        return self.google.service_account_key

    @property
    def clusters(self) -> list[Cluster]:
        return [cluster for cluster in self._clusters if not cluster.is_deleted]

    def get_cluster(self, name: str) -> Cluster:
        for cluster in self.clusters:
            if cluster.name == name:
                return cluster
        names = [cluster.name for cluster in self.clusters]
        raise KeyError(f"cluster {name!r} does not exist; the sandbox has {names}")

    def create_cluster(
        self,
        name: str = "dev-1",
        account: str = HOME_ACCOUNT,
        region: str = HOME_REGION,
        tags: Mapping[str, str] | None = None,
        compute: ComputeType | None = None,
        node_count: int | None = None,
        status: str = "ACTIVE",
        authentication_mode: str = "API_AND_CONFIG_MAP",
        *,
        eks: bool = True,
        fargate_namespaces: Iterable[str] = FARGATE_NAMESPACES,
        creator_admin: bool = True,
    ) -> Cluster:
        """Start a cluster, and register it with fake EKS if `eks` is true.

        `compute` defaults to `auto` for EKS and to `nodes` otherwise. `node_count` is the number of
        static nodes. It defaults to 0 for `auto` and `fargate`, and to 1 otherwise.
        """
        compute = compute or ("auto" if eks else "nodes")
        if compute not in get_args(ComputeType):
            raise ValueError(f"unknown compute {compute!r}; choose from {get_args(ComputeType)}")
        with self._etcd_lock:
            self._etcd = self._etcd or Etcd(self._processes)
        cluster = Cluster(name, self._processes, self._etcd, self.delays)
        with ExitStack() as cleanup:
            cleanup.callback(cluster.delete_cluster)
            if eks:
                cluster.eks = self.aws.eks.create_cluster(
                    name,
                    account=account,
                    region=region,
                    endpoint=cluster.endpoint,
                    ca_pem=cluster.certificates.ca.read_bytes(),
                    tags=tags,
                    status="CREATING",
                    authentication_mode=authentication_mode,
                    auto_mode=compute == "auto",
                    fargate_namespaces=fargate_namespaces if compute == "fargate" else (),
                    creator_admin=creator_admin,
                )
            default_node_count = 1 if compute in ("nodes", "karpenter") else 0
            cluster.add_nodes(default_node_count if node_count is None else node_count)
            controllers = (
                FakeProviders(cluster, self.cloud).reconcile_resources,
                FakeExternalSecrets(cluster, self.aws, self.remote_secrets).reconcile_secrets,
                lambda: argo_cd.reconcile_applications(cluster.cache),
                lambda: dynatrace.reconcile_dynakubes(cluster.cache),
            )
            cluster.start_controllers(compute, controllers, self.controller_errors)
            cleanup.pop_all()
        if cluster.eks:
            cluster.eks.status = status
        self._clusters.append(cluster)
        return cluster

    def delete_clusters(self) -> None:
        # A hub can finish creating a child cluster while the hub is being deleted.
        while self._clusters:
            self._clusters.pop(0).delete_cluster()

    def reset_state(self) -> None:
        """Restore the state that the sandbox had after `__enter__`."""
        self.delete_clusters()
        self.aws.reset_state()
        self.console.reset_state()
        self.charts.reset_state()
        self.cloud.resources.clear()
        self.remote_secrets.clear()
        self.controller_errors.clear()
        vars(self.delays).update(vars(self._initial_delays))
        self._store_console_token()

    def _store_console_token(self) -> None:
        self.aws.get_client("secretsmanager").create_secret(
            Name=CONSOLE_TOKEN_SECRET, SecretString=self.console.token
        )
