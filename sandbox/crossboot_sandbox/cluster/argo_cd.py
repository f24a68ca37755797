"""Simulate Argo CD. The fake reads no repository, and reports every Application as synced."""

from functools import partial

from crossboot_sandbox.cluster.api import KubernetesObject
from crossboot_sandbox.cluster.cache import GroupKind, ObjectCache, is_deleting
from crossboot_sandbox.cluster.kubelet import list_running_pods


def reconcile_applications(cache: ObjectCache) -> None:
    """Reconcile all Applications if an Argo CD pod is running."""
    if list_running_pods(cache, "/argocd"):
        cache.reconcile_objects(
            GroupKind("argoproj.io", "Application"), partial(_reconcile_application, cache)
        )


def _reconcile_application(cache: ObjectCache, application: KubernetesObject) -> None:
    if is_deleting(application):
        cache.set_finalizer(application, "resources-finalizer.argocd.argoproj.io", present=False)
    else:
        cache.set_status(application, health={"status": "Healthy"}, sync={"status": "Synced"})
