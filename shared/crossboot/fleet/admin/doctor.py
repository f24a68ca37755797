"""Checks an installation from inside Reconcile, with its role and its network. It only reads."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from crossboot.clients.aws import eks, eventbridge, iam
from crossboot.clients.console import ConsoleClient
from crossboot.clients.helm.process import create_temporary_helm_home, run_helm
from crossboot.clients.kubernetes import access
from crossboot.clients.secret_reader import SecretReader
from crossboot.documents.fleet import Profile
from crossboot.engine.report import append_remediation
from crossboot.errors import CrossbootError, PermanentError
from crossboot.fleet.store.installation import BOUNDARY_POLICY_NAME, MEMBER_ROLE_NAME, Installation
from crossboot.fleet.store.models import ClusterRecord
from crossboot.fleet.store.revision_renderer import RevisionRenderer
from crossboot.fleet.store.snapshot import list_accounts
from crossboot.reasons import Reason
from crossboot.render.graph import collect_cluster_names
from crossboot.render.validation import ALTERNATE_SAMPLE_CLUSTER_INFO, SAMPLE_CLUSTER_INFO
from crossboot.steps.console.cluster import ConsoleCluster
from crossboot.values import Json

CHECK_CONCURRENCY = 8
FORWARDING_RULE_NAME = "crossboot-forward"
# These do not indicate a network fault. The access entry is created at enrollment.
REACHABLE_REASONS = (Reason.FORBIDDEN, Reason.CLUSTER_NOT_ACTIVE, Reason.CLUSTER_FAILED)

# A check passes unless it raises `CrossbootError`.
type Check = Callable[[], object]


def run_diagnostics(installation: Installation) -> list[Json]:
    """Return the result of each check."""
    return _Doctor(installation).run_checks()


class _Doctor:
    def __init__(self, installation: Installation) -> None:
        self._installation, self._snapshot = installation, installation.load_snapshot()
        self._secrets = SecretReader(installation.aws, local=False)
        self._accounts, self._regions = [installation.home_account], [installation.home_region]
        if self._snapshot:
            fleet = self._snapshot.load_fleet()
            self._accounts = list_accounts(fleet, self._snapshot.state)
            self._regions = fleet.spec.regions

    def run_checks(self) -> list[Json]:
        checks: dict[str, Check] = {"Helm": _check_helm, "a published Fleet": self._check_published}
        checks |= dict(self._iter_secret_checks())
        results = [self._run_check(name, check) for name, check in checks.items()]
        with ThreadPoolExecutor(CHECK_CONCURRENCY) as pool:
            for account_results in pool.map(self._check_account, self._accounts):
                results += account_results
        return results

    def _run_check(self, name: str, check: Check) -> Json:
        try:
            check()
        except CrossbootError as error:
            cause = self._secrets.redactor.redact_text(error.message)
            message = append_remediation(error.reason, cause)
            return {"check": name, "ok": False, "reason": error.reason, "message": message}
        return {"check": name, "ok": True, "reason": None, "message": ""}

    def _check_account(self, account: str) -> list[Json]:
        member = self._installation.get_member_session(account)
        results = [self._run_check(f"{account}: role {MEMBER_ROLE_NAME}", member.assume_role)]
        if results[0]["ok"]:
            check_boundary = partial(self._check_boundary, account)
            results += [
                self._run_check(f"{account}: policy {BOUNDARY_POLICY_NAME}", check_boundary)
            ]
            for region in self._regions:
                results += self._check_region(account, region)
        return results

    def _check_region(self, account: str, region: str) -> Iterator[Json]:
        member, prefix = self._installation.get_member_session(account), f"{account} {region}"
        names: list[str] = []

        def check_cluster(name: str) -> Json:
            check = partial(self._check_endpoint, account, region, name)
            return self._run_check(f"{prefix}: {name}", check)

        yield self._run_check(f"{prefix}: events", partial(self._check_forwarding, account, region))
        yield self._run_check(
            f"{prefix}: clusters", lambda: names.extend(eks.list_cluster_names(member, region))
        )
        with ThreadPoolExecutor(CHECK_CONCURRENCY) as pool:
            yield from pool.map(check_cluster, names)

    def _check_published(self) -> None:
        if self._snapshot is None:
            message = "only the home account and region were checked"
            raise PermanentError(Reason.UNPUBLISHED, message)

    def _check_boundary(self, account: str) -> None:
        arn = self._installation.build_boundary_arn(account)
        if not iam.has_policy(self._installation.get_member_session(account), arn):
            raise PermanentError(Reason.ACCESS_DENIED, f"{arn} does not exist")

    def _check_forwarding(self, account: str, region: str) -> None:
        member = self._installation.get_member_session(account)
        state = eventbridge.get_rule_state(member, region, FORWARDING_RULE_NAME) or "missing"
        if state != "ENABLED":
            message = f"the rule {FORWARDING_RULE_NAME} is {state}, so events are lost"
            raise PermanentError(Reason.NOT_FORWARDED, message)

    def _check_endpoint(self, account: str, region: str, name: str) -> None:
        cluster = eks.describe_cluster(self._installation.get_member_session(account), name, region)
        if cluster is None:
            return
        expected_reasons = set(REACHABLE_REASONS)
        if snapshot := self._snapshot:
            record = ClusterRecord(key=cluster.arn, cluster_info=cluster.cluster_info)
            profile = snapshot.load_fleet().find_profile(snapshot.find_profile_name(record))
            if profile is None:
                return
            if profile.switch_authentication_mode:
                expected_reasons.add(Reason.AUTH_MODE_CONFIG_MAP)
        try:
            create_client = self._installation.options.create_kubernetes_client
            access.connect_to_eks(cluster, None, create_client=create_client)
        except CrossbootError as error:
            if error.reason not in expected_reasons:
                raise

    def _iter_secret_checks(self) -> Iterator[tuple[str, Check]]:
        if self._snapshot is None:
            return
        revision_id = self._snapshot.state.published_revision
        revision = self._installation.revisions.load_revision(revision_id)
        renderer = RevisionRenderer(revision)
        for profile in revision.fleet.spec.profiles:
            if key := profile.google_service_account_key:
                yield f"secret {key}", partial(self._secrets.read_bytes, key)
            names = set(collect_cluster_names(renderer.parse_profile(profile.name)).values())
            for name in names or {""}:
                yield from self._iter_profile_checks(renderer, profile, name)

    def _iter_profile_checks(
        self, renderer: RevisionRenderer, profile: Profile, cluster_name: str
    ) -> Iterator[tuple[str, Check]]:
        """Skip a reference that depends on the cluster, which only a reconciliation can check."""
        graph, alternate_graph = (
            renderer.render_profile(profile.name, replace(info, name=cluster_name or info.name))
            for info in (SAMPLE_CLUSTER_INFO, ALTERNATE_SAMPLE_CLUSTER_INFO)
        )
        constant_references = {
            reference for step in alternate_graph.steps for reference in step.secret_references
        }
        for step in graph.steps:
            for reference in constant_references.intersection(step.secret_references):
                yield f"secret {reference}", partial(self._secrets.read_bytes, reference)
            if isinstance(step, ConsoleCluster) and step.token in constant_references:
                console = ConsoleClient(step.url, step.token, self._secrets)
                yield f"Console {step.url} with {step.token}", console.get_current_user_id


def _check_helm() -> None:
    with create_temporary_helm_home() as directory:
        run_helm(directory, ["version"])
