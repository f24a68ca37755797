"""Mirrors every chart repository: https://HOST/PATH at /HOST/PATH, and oci:// under /v2/."""

import json
import os
import threading
from pathlib import Path
from typing import Self

from werkzeug import Request, Response

from crossboot.versions import find_newest
from crossboot_sandbox.charts.archive import ChartArchive, read_files
from crossboot_sandbox.charts.catalog import CHARTS, EXAMPLE_REPOSITORIES, Chart
from crossboot_sandbox.charts.repository import ChartRepository
from crossboot_sandbox.http_server import create_local_server


class ChartServer:
    """Serves charts while used as a context manager. Set `is_unavailable` to return HTTP 503."""

    def __init__(self) -> None:
        self.requests: list[str] = []
        self.is_unavailable = False
        self._added_repositories: dict[str, ChartRepository] = {}
        self._archives_by_chart: dict[str, list[ChartArchive]] = _load_override_archives()
        extra_chart_names = self._archives_by_chart.keys() - {chart.name for chart in CHARTS}
        self._charts = [
            *CHARTS,
            *(Chart(name, EXAMPLE_REPOSITORIES, ()) for name in extra_chart_names),
        ]
        self._server = create_local_server(self._handle_request)
        self.url = f"http://127.0.0.1:{self._server.port}"
        self.env = {"CROSSBOOT_CHART_MIRROR": self.url}

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def reset_state(self) -> None:
        """Clear the request log and `is_unavailable`, and remove every added chart."""
        self.requests.clear()
        self.is_unavailable = False
        self._added_repositories = {}

    def get_archive(self, name: str, version: str | None = None) -> bytes:
        """Return the archive of chart `name`. `version` defaults to the newest stable release."""
        catalog_archives = [
            archive
            for chart in self._charts
            if chart.name == name
            for archive in self._get_archives(chart)
        ]
        added_archives = [
            archive
            for repository in self._added_repositories.values()
            for archive in repository.archives.values()
        ]
        data_by_version = {
            archive.version: archive.data
            for archive in (*catalog_archives, *added_archives)
            if archive.name == name
        }
        if (selected_version := find_newest(data_by_version, version)) is None:
            raise KeyError(f"no chart {name} {version or ''}".strip())
        return data_by_version[selected_version]

    def add_chart(
        self,
        repository_url: str,
        chart: Path | bytes,
        username: str | None = None,
        password: str | None = None,
    ) -> None:
        """Serve `chart`, a directory or an archive, from `repository_url`.

        If `username` or `password` is set, the whole repository requires them. An OCI repository
        URL omits the chart name: `oci://registry.example/charts`.
        """
        archive = (
            ChartArchive.from_bytes(chart)
            if isinstance(chart, bytes)
            else ChartArchive.from_files(read_files(chart))
        )
        repository = self._get_repository(repository_url.rstrip("/"))
        repository.archives[_format_filename(archive)] = archive
        if username is not None or password is not None:
            repository.credentials = (username or "", password or "")
        self._added_repositories[repository.url] = repository

    def _get_archives(self, chart: Chart) -> list[ChartArchive]:
        if chart.name not in self._archives_by_chart:
            self._archives_by_chart[chart.name] = chart.build_archives()
        return self._archives_by_chart[chart.name]

    def _get_repository(self, url: str) -> ChartRepository:
        if url in self._added_repositories:
            return self._added_repositories[url]
        archives = {
            chart.archive_filename or _format_filename(archive): archive
            for chart in self._charts
            if url in chart.repositories
            for archive in self._get_archives(chart)
        }
        return ChartRepository(url, archives)

    def _handle_request(self, request: Request) -> Response:
        self.requests.append(request.path)
        if self.is_unavailable:
            return Response("Service Unavailable", 503)
        if request.path == "/v2/":
            return Response("{}", content_type="application/json")
        is_oci = request.path.startswith("/v2/")
        upstream_url = f"oci:/{request.path[3:]}" if is_oci else f"https:/{request.path}"
        urls = {
            *self._added_repositories,
            *(url for chart in self._charts for url in chart.repositories),
        }
        url = max(
            (url for url in urls if upstream_url.startswith(f"{url}/")), key=len, default=None
        )
        if url is None:
            return _build_error_response(404, is_oci=is_oci)
        repository = self._get_repository(url)
        authorization = request.authorization
        if repository.credentials and repository.credentials != (
            authorization and (authorization.username, authorization.password)
        ):
            return _build_error_response(401, is_oci=is_oci)
        response = repository.handle_request(upstream_url.removeprefix(f"{url}/"))
        return response or _build_error_response(404, is_oci=is_oci)


def _load_override_archives() -> dict[str, list[ChartArchive]]:
    """Return the archives in the directory CROSSBOOT_SANDBOX_CHARTS, keyed by chart name.

    They replace the catalog's charts of the same name. The example repositories serve the rest.
    """
    archives_by_chart: dict[str, list[ChartArchive]] = {}
    if directory := os.environ.get("CROSSBOOT_SANDBOX_CHARTS"):
        for path in sorted(Path(directory).iterdir()):
            if path.suffix == ".tgz":
                archive = ChartArchive.from_bytes(path.read_bytes())
                archives_by_chart.setdefault(archive.name, []).append(archive)
    return archives_by_chart


def _format_filename(archive: ChartArchive) -> str:
    return f"{archive.name}-{archive.version}.tgz"


def _build_error_response(status: int, *, is_oci: bool) -> Response:
    code, message = {
        401: ("UNAUTHORIZED", "authentication required"),
        404: ("NAME_UNKNOWN", "not found"),
    }[status]
    headers = {"WWW-Authenticate": 'Basic realm="charts"'} if status == 401 else {}
    if not is_oci:
        return Response(message, status, headers)
    body = json.dumps({"errors": [{"code": code, "message": message}]})
    return Response(body, status, headers, content_type="application/json")
