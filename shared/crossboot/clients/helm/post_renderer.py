"""Lets a function of this process check and change what Helm has rendered, before it is applied.

Helm runs a post-renderer only as a plugin. This one forwards through named pipes, so that the
manifests, which contain secrets, never reach the disk.
"""

import json
import os
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

from crossboot.clients.helm import reformatting
from crossboot.values import Json, deep_merge, encode_yaml_safe_json, get_nested
from crossboot.yaml_reader import load_yaml_documents

PLUGIN_NAME = "crossboot"
# The last command fails unless the response is complete. Helm would delete the missing objects.
PLUGIN_SCRIPT = "cat > request && cat response && test -e approved"
PLUGIN_MANIFEST = {
    "apiVersion": "v1",
    "type": "postrenderer/v1",
    "name": PLUGIN_NAME,
    "version": "1.0.0",
    "runtime": "subprocess",
    "runtimeConfig": {"platformCommand": [{"command": "/bin/sh", "args": ["-c", PLUGIN_SCRIPT]}]},
}
# Helm adds this annotation to every document, and removes it after post-rendering.
FILENAME_ANNOTATION = "postrenderer.helm.sh/postrender-filename"
# Precedes each replaced manifest. Helm keeps comments in the manifest that it stores.
REPLACEMENT_COMMENT = "# Replaced by crossboot"
# The prefixes of the annotations that apply to every item if a list has them.
LIST_ANNOTATIONS = (FILENAME_ANNOTATION, "helm.sh/hook")

# Takes all manifests, hooks included. Returns a replacement for each, or None to leave it out.
type PostRender = Callable[[list[Json]], Sequence[Json | None]]
# Returns the manifests that Helm renders without a post-renderer.
type RenderReference = Callable[[], list[Json]]


class PostRenderer:
    """Serves one Helm process in `directory` while the `with` block runs.

    An exception from `post_render` makes Helm fail, and then replaces Helm's own error.
    """

    def __init__(
        self,
        directory: Path,
        post_render: PostRender,
        render_reference: RenderReference,
        *,
        has_annotated_list: bool,
    ) -> None:
        self._has_annotated_list = has_annotated_list
        self.has_rendered = False
        self._directory, self._post_render = directory, post_render
        self._render_reference = render_reference
        self._pipes = directory / "request", directory / "response"
        self._has_helm_exited = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._serve_request, daemon=True)

    @property
    def environment(self) -> dict[str, str]:
        return {"HELM_PLUGINS": str(self._directory / "plugins")}

    def __enter__(self) -> Self:
        plugin_directory = self._directory / "plugins" / PLUGIN_NAME
        plugin_directory.mkdir(parents=True)
        (plugin_directory / "plugin.yaml").write_text(json.dumps(PLUGIN_MANIFEST))
        for pipe in self._pipes:
            os.mkfifo(pipe, 0o600)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._has_helm_exited = True
        while self._thread.is_alive():
            # Opening a pipe wakes the thread if it waits for a plugin that Helm never started.
            for pipe in self._pipes:
                os.close(os.open(pipe, os.O_RDWR | os.O_NONBLOCK))
            self._thread.join(0.005)
        if self._error:
            raise self._error from None

    def _serve_request(self) -> None:
        request_pipe, response_pipe = self._pipes
        request = request_pipe.read_bytes()
        if self._has_helm_exited:
            return
        self.has_rendered = True
        response = b""
        try:
            response = _transform_documents(
                request,
                self._post_render,
                self._render_reference,
                is_suspect=self._has_annotated_list,
            )
        except Exception as error:
            self._error = error
        with suppress(BrokenPipeError), response_pipe.open("wb") as stream:
            stream.write(response)
            stream.flush()
            if not self._error:
                (self._directory / "approved").touch()


def parse_manifests(text: str | bytes) -> list[Json]:
    """Return the named objects in the YAML `text`, with lists expanded."""
    documents = load_yaml_documents(text, "the release's manifest")
    return [
        item
        for document in documents
        for item in _expand_list(document)
        if get_nested(item, "apiVersion")
        and get_nested(item, "kind")
        and get_nested(item, "metadata", "name")
    ]


def _expand_list(document: Any) -> list[Any]:
    """Return the items of `document`, at any depth, or `document` itself if it is not a list."""
    items = get_nested(document, "items")
    if not isinstance(items, list):
        return [document]
    # The items of a typed list, such as a ConfigMapList, may omit their type.
    defaults: Json = {
        "apiVersion": document.get("apiVersion"),
        "kind": str(document.get("kind") or "").removesuffix("List"),
    }
    annotations = get_nested(document, "metadata", "annotations") or {}
    if inherited := {
        key: annotations[key] for key in annotations if key.startswith(LIST_ANNOTATIONS)
    }:
        defaults["metadata"] = {"annotations": inherited}
    maps = (item for item in items if isinstance(item, dict))
    return [manifest for item in maps for manifest in _expand_list(deep_merge(defaults, item))]


def _transform_documents(
    request: bytes, post_render: PostRender, render_reference: RenderReference, *, is_suspect: bool
) -> bytes:
    """Pass the documents of `request` to `post_render`, keeping the text of unchanged ones."""
    texts = re.split(rb"(?m)^---\n", request)
    documents = [parse_manifests(text) for text in texts]
    filenames = [_pop_filename(manifests) for manifests in documents]
    get_reference = cache(render_reference)
    restored_documents = [
        [
            reformatting.restore_manifest(item, text, get_reference, is_suspect=is_suspect)
            for item in manifests
        ]
        for text, manifests in zip(texts, documents, strict=True)
    ]
    replacements = iter(
        post_render([item for manifests in restored_documents for item in manifests])
    )
    output = []
    for text, manifests, restored_manifests, filename in zip(
        texts, documents, restored_documents, filenames, strict=True
    ):
        new_manifests = [next(replacements) for _ in manifests]
        if new_manifests == manifests and not reformatting.may_be_refolded(manifests, text):
            output.append(text)
            continue
        is_replaced = new_manifests != restored_manifests
        comment = f"{REPLACEMENT_COMMENT}\n".encode() if is_replaced else b""
        source = {"metadata": {"annotations": {FILENAME_ANNOTATION: filename}}} if filename else {}
        output += [
            comment + encode_yaml_safe_json(deep_merge(manifest, source)) + b"\n"
            for manifest in new_manifests
            if manifest
        ]
    # Helm rejects empty output, although a chart may have no objects.
    return b"---\n".join(output) or b"# No objects\n"


def _pop_filename(manifests: list[Json]) -> str | None:
    filename = None
    for manifest in manifests:
        annotations = manifest["metadata"].get("annotations") or {}
        filename = annotations.get(FILENAME_ANNOTATION, filename)
        _remove_filename_key(manifest)
        if not annotations:
            manifest["metadata"].pop("annotations", None)
    return filename


def _remove_filename_key(value: Any) -> None:
    """Remove the annotation at any depth, because YAML aliases of the annotations contain it."""
    if isinstance(value, dict):
        value.pop(FILENAME_ANNOTATION, None)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _remove_filename_key(item)
