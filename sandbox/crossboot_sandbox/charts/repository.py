"""Serves one chart repository, as either a Helm index or an OCI registry."""

import json
from dataclasses import dataclass, field

import yaml
from werkzeug import Response

from crossboot_sandbox.charts.archive import ChartArchive, compute_digest

_MANIFEST_MEDIA_TYPE = "application/vnd.oci.image.manifest.v1+json"
_CONFIG_MEDIA_TYPE = "application/vnd.cncf.helm.config.v1+json"
_CHART_MEDIA_TYPE = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"


@dataclass
class ChartRepository:
    """Holds the charts of the repository at `url`. `archives` is keyed by filename."""

    url: str
    archives: dict[str, ChartArchive] = field(default_factory=dict)
    credentials: tuple[str, str] | None = None

    def handle_request(self, path: str) -> Response | None:
        """Return the response for `path`, which is relative to `url`, or None if not found."""
        if self.url.startswith("oci://"):
            return self._handle_oci_request(path)
        if path == "index.yaml":
            return Response(self._render_index(), content_type="text/yaml")
        if archive := self.archives.get(path):
            return Response(archive.data, content_type="application/gzip")
        return None

    def _render_index(self) -> str:
        entries: dict[str, list[object]] = {}
        for filename, archive in self.archives.items():
            location = {"digest": compute_digest(archive.data), "urls": [f"{self.url}/{filename}"]}
            entries.setdefault(archive.name, []).append(archive.metadata | location)
        return yaml.dump({"apiVersion": "v1", "entries": entries}, Dumper=yaml.CSafeDumper)

    def _handle_oci_request(self, path: str) -> Response | None:
        name, _, resource_path = path.partition("/")
        # An OCI tag cannot contain "+", so Helm replaces it with "_".
        tags = {
            archive.version.replace("+", "_"): archive
            for archive in self.archives.values()
            if archive.name == name
        }
        if tags and resource_path == "tags/list":
            tag_list = {"name": f"{self.url.split('/', 2)[2]}/{name}", "tags": sorted(tags)}
            return Response(json.dumps(tag_list), content_type="application/json")
        for tag, archive in tags.items():
            config = json.dumps(archive.metadata).encode()
            manifest = _build_manifest(config, archive.data)
            if resource_path in (f"manifests/{tag}", f"manifests/{_compute_oci_digest(manifest)}"):
                return _build_blob_response(manifest, _MANIFEST_MEDIA_TYPE)
            for blob in (config, archive.data):
                if resource_path == f"blobs/{_compute_oci_digest(blob)}":
                    return _build_blob_response(blob, "application/octet-stream")
        return None


def _compute_oci_digest(data: bytes) -> str:
    return f"sha256:{compute_digest(data)}"


def _build_manifest(config: bytes, chart: bytes) -> bytes:
    def build_descriptor(data: bytes, media_type: str) -> dict[str, object]:
        return {"mediaType": media_type, "digest": _compute_oci_digest(data), "size": len(data)}

    manifest = {
        "schemaVersion": 2,
        "mediaType": _MANIFEST_MEDIA_TYPE,
        "config": build_descriptor(config, _CONFIG_MEDIA_TYPE),
        "layers": [build_descriptor(chart, _CHART_MEDIA_TYPE)],
    }
    return json.dumps(manifest).encode()


def _build_blob_response(data: bytes, media_type: str) -> Response:
    headers = {"Docker-Content-Digest": _compute_oci_digest(data)}
    return Response(data, headers=headers, content_type=media_type)
