"""Keep a chart's new webhooks from blocking the hooks that complete their setup.

Helm 4, unlike Helm 3, applies a webhook configuration before the custom resources that it matches.
If a later hook issues the webhook's certificate, those resources would be rejected forever.
"""

from collections.abc import Collection, Sequence

from crossboot.objects import ObjectRef, get_annotation
from crossboot.steps.helm.hooks import HOOK_ANNOTATION, is_hook
from crossboot.steps.kubernetes.definitions import is_custom_resource
from crossboot.values import Json, get_nested

WEBHOOK_KINDS = {"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"}


def list_groups_before_hooks(manifests: Sequence[Json]) -> set[str]:
    """Return the API groups of the custom resources that a later hook has to wait for."""
    events = (get_annotation(manifest, HOOK_ANNOTATION) or "" for manifest in manifests)
    if not any("post-install" in event or "post-upgrade" in event for event in events):
        return set()
    refs = (ObjectRef.from_manifest(manifest) for manifest in manifests if not is_hook(manifest))
    return {ref.group for ref in refs if is_custom_resource(ref)}


def relax_webhooks(manifest: Json, groups: Collection[str]) -> Json:
    """Return `manifest` with the webhooks that lack a CA and match `groups` ignoring failures."""
    if manifest["kind"] not in WEBHOOK_KINDS or not groups or not manifest.get("webhooks"):
        return manifest
    webhooks = [
        webhook | {"failurePolicy": "Ignore"} if _would_block(webhook, groups) else webhook
        for webhook in manifest["webhooks"]
    ]
    return manifest | {"webhooks": webhooks}


def _would_block(webhook: Json, groups: Collection[str]) -> bool:
    rules = webhook.get("rules") or ()
    matched_groups = {group for rule in rules for group in rule.get("apiGroups") or ()}
    has_certificate = get_nested(webhook, "clientConfig", "caBundle")
    return not has_certificate and not matched_groups.isdisjoint(("*", *groups))
