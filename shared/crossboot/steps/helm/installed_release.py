"""Observe and repair the objects of a deployed release, without running Helm."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from crossboot.reasons import Reason
from crossboot.steps.helm import chart_crds, hooks, release_objects
from crossboot.steps.helm.release_objects import ObjectResult
from crossboot.steps.helm.revision_notes import RevisionNotes
from crossboot.steps.kubernetes.definitions import build_crd_ref
from crossboot.steps.kubernetes.health import observe_health
from crossboot.steps.kubernetes.managed_object import ManagedObject
from crossboot.steps.kubernetes.packages import CROSSPLANE_CRDS
from crossboot.steps.step import READY, Observation, State, report_progressing

if TYPE_CHECKING:
    from crossboot.clients.helm.client import ReleaseRevision
    from crossboot.steps.context import StepContext
    from crossboot.steps.helm.release import Release


@dataclass(frozen=True)
class InstalledRelease:
    context: StepContext
    release: Release
    revision: ReleaseRevision

    def observe_objects(self) -> Observation:
        """Check the objects for drift until they have none in this pass, and then poll health."""
        context = self.context
        cache_key = InstalledRelease, self.release.id, self.revision.number
        if context.pass_cache.get_or_create(cache_key, lambda: False):
            return self.poll_health()
        crd_results = self._check_crds()
        check_objects = (
            release_objects.poll_health if self._is_untouched() else release_objects.observe_objects
        )
        observation = self._summarize_results(
            crd_results + check_objects(context, self._build_objects())
        )
        context.pass_cache.set_value(cache_key, not crd_results and not observation.needs_write)
        return observation

    def poll_health(self) -> Observation:
        results = release_objects.poll_health(self.context, self._build_objects())
        return self._summarize_results(results)

    def repair_drift(self) -> None:
        results = release_objects.observe_objects(self.context, self._build_objects())
        for managed_object, observation in self._check_crds() + results:
            if observation.needs_write:
                managed_object.apply(self.context)

    def _is_untouched(self) -> bool:
        """Return whether Helm has just applied the objects, and no hook or prune has run since."""
        has_hooks = bool(hooks.select_hooks(self.revision.hooks, "install", "upgrade"))
        is_new = self.release.is_finished_revision(self.context, self.revision)
        return is_new and not has_hooks and not self.context.is_pruning

    def _build_objects(self) -> list[ManagedObject]:
        return self.release.build_objects(self.context, self.revision.objects, self.revision)

    def _check_crds(self) -> list[ObjectResult]:
        """Return the results of the CRDs in `crds/` that are missing, outdated or unhealthy."""
        context, release = self.context, self.release
        notes = RevisionNotes.from_revision(self.revision) or RevisionNotes()
        owned_count = int(self.revision.labels.get(chart_crds.CRD_COUNT_LABEL, 0))
        if not chart_crds.may_have_drifted(
            context, release.crd_claim, notes.crd_names, owned_count
        ):
            return []
        crds = release.list_crd_objects(context, [self.revision])
        results = release_objects.observe_objects(context, crds)
        return [(crd, result) for crd, result in results if result.state is not State.READY]

    def _summarize_results(self, results: list[ObjectResult]) -> Observation:
        """Summarize `results`, and for Crossplane wait for the CRDs that it creates at startup."""
        observation = release_objects.summarize_results(results)
        if observation != READY or not self.release.is_crossplane:
            return observation
        for ref in map(build_crd_ref, CROSSPLANE_CRDS):
            if (live := self.context.kubernetes.get_object(ref)) is None:
                return report_progressing(Reason.ROLLING_OUT, f"{ref} does not exist")
            if (health := observe_health(self.context, live)) != READY:
                return health
        return observation
