"""Fetches charts from a repository's index, an OCI registry, an archive's URL or a local path."""

import base64
import hashlib
import json
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol
from urllib.parse import urljoin, urlsplit

import urllib3

from crossboot import versions
from crossboot.cache import Cache
from crossboot.chart import Chart
from crossboot.clients import http
from crossboot.clients.aws.secret_stores import fetch_ecr_credentials
from crossboot.clients.aws.session import AwsSession
from crossboot.clients.helm.archive import ChartArchive
from crossboot.clients.helm.index import IndexEntry, InvalidIndexError, read_index_entries
from crossboot.clients.helm.process import create_temporary_helm_home, run_helm
from crossboot.clients.secret_file import create_secret_file
from crossboot.clients.secret_reader import SecretReader
from crossboot.errors import PermanentError, TemporaryError
from crossboot.names import is_loopback
from crossboot.reasons import Reason
from crossboot.values import Json, compute_digest

MAX_BYTES = 100 * 1024 * 1024
DOWNLOAD_TIMEOUT_SECONDS = 300
MAX_REDIRECTS = 5
ECR_HOST = re.compile(r"\d{12}\.dkr\.ecr(?:-fips)?\.([a-z0-9-]+)\.amazonaws\.(?:com|com\.cn|eu)")


class ChartSource(Protocol):
    def get_desired_version(self, chart: Chart) -> str | None: ...

    def get_fingerprint(self, chart: Chart) -> str:
        """Return a digest that identifies the source of `chart`, independent of its version."""

    def fetch_archive(self, chart: Chart, version: str | None) -> ChartArchive: ...


class ChartRepositories:
    def __init__(
        self,
        aws: AwsSession | None,
        secrets: SecretReader,
        must_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        """Create a client whose downloads end as soon as `must_stop` returns True."""
        self._must_stop = must_stop
        self._aws, self._secrets = aws, secrets
        self._mirror = os.environ.get("CROSSBOOT_CHART_MIRROR", "").rstrip("/")
        self._cache = Cache()

    def get_desired_version(self, chart: Chart) -> str | None:
        return chart.version

    def get_fingerprint(self, chart: Chart) -> str:
        if not chart.is_local:
            return compute_digest(str(chart))
        root = Path(chart.name)
        files = [root] if root.is_file() else sorted(filter(Path.is_file, root.rglob("*")))
        contents = [
            (str(file.relative_to(root)), _compute_sha256(file.read_bytes())) for file in files
        ]
        return compute_digest([entry for entry in contents if not entry[0].startswith(".git")])

    def list_versions(self, chart: Chart) -> list[str]:
        """Return the versions in the repository index, or [] if `chart` has no index."""
        has_index = chart.repository and not chart.repository.startswith("oci://")
        return list(self._get_index_entries(chart)) if has_index else []

    def fetch_archive(self, chart: Chart, version: str | None) -> ChartArchive:
        archive_bytes = self._cache.get_or_create(
            (chart, version), lambda: self._fetch_archive_bytes(chart, version)
        )
        archive = ChartArchive(archive_bytes, str(chart))
        if version and not versions.matches_version(archive.version, version):
            raise _build_not_found_error(f"{chart} is version {archive.version}, not {version}")
        return archive

    def _fetch_archive_bytes(self, chart: Chart, version: str | None) -> bytes:
        if chart.is_local:
            path = Path(chart.name)
            if path.is_file():
                return _read_archive_file(chart, path)
            return self._create_archive_with_helm(chart, ["package", "--", chart.name], {})
        if chart.repository is None:
            return self._download_file(chart, chart.name)
        if chart.repository.startswith("oci://"):
            return self._pull_oci_chart(chart, version)
        index = self._get_index_entries(chart)
        selected_version = versions.find_newest(index, version)
        if selected_version is None:
            newest = ", ".join(versions.list_newest_per_minor(index)[-3:])
            raise _build_not_found_error(
                f"{chart} has no version {version or 'released'}. It has {newest}"
            )
        entry = index[selected_version]
        data = self._download_file(chart, urljoin(f"{chart.repository}/", entry.url))
        if entry.digest not in ("", _compute_sha256(data)):
            raise _build_not_found_error(
                f"{chart} {selected_version} does not have the digest that its index lists"
            )
        return data

    def _get_index_entries(self, chart: Chart) -> dict[str, IndexEntry]:
        entries = self._cache.get_or_create(
            (chart.repository, chart.name), lambda: self._read_index_entries(chart)
        )
        if not entries:
            raise _build_not_found_error(f"{chart.repository} has no chart {chart.name}")
        return entries

    def _read_index_entries(self, chart: Chart) -> dict[str, IndexEntry]:
        url = f"{chart.repository}/index.yaml"

        def raise_if_stopped() -> None:
            if self._must_stop():
                message = f"the reconciliation ended while {url} was being read"
                raise TemporaryError(Reason.UNAVAILABLE, message)

        data = self._cache.get_or_create(url, lambda: self._download_file(chart, url))
        try:
            return read_index_entries(data, chart.name, raise_if_stopped)
        except InvalidIndexError as error:
            raise _build_not_found_error(
                f"{chart.repository} is not a chart repository: index.yaml is invalid: {error}"
            ) from None

    def _download_file(self, chart: Chart, url: str) -> bytes:
        # As with Helm, credentials are sent only to the repository's host.
        is_repository_host = urlsplit(url)[:2] == urlsplit(str(chart))[:2]
        headers = urllib3.make_headers(
            basic_auth=self._get_credentials(chart) if is_repository_host else None
        )
        address = url
        if self._mirror and url.startswith("https://"):
            address = f"{self._mirror}/{url.removeprefix('https://')}"
        limits = http.RequestLimits(
            DOWNLOAD_TIMEOUT_SECONDS, MAX_BYTES, self._must_stop, max_redirects=MAX_REDIRECTS
        )
        try:
            with http.create_pool(address) as pool:
                response = http.send_request(pool, "GET", address, limits, headers=headers)
        except http.ResponseTooLargeError:
            raise _build_too_large_error(url) from None
        if response.status == 500:
            raise TemporaryError(Reason.UNAVAILABLE, f"{url} returned HTTP 500")
        if response.status != 200:
            raise _build_not_found_error(f"{url} returned HTTP {response.status}")
        return response.data

    def _pull_oci_chart(self, chart: Chart, version: str | None) -> bytes:
        address, credentials = str(chart).removeprefix("oci://"), self._get_credentials(chart)
        if self._mirror:
            address = f"{urlsplit(self._mirror).netloc}/{address}"
        is_plain_http = self._mirror.startswith("http://") or is_loopback(f"//{address}")
        # Helm treats `1.30` as an exact OCI tag, unless it is written as a range.
        if version and re.fullmatch(r"v?\d+(\.\d+)?", version):
            version += ".x"
        flags = [f"--version={version or ''}", f"--plain-http={is_plain_http}"]
        registry_auths = {}
        if credentials:
            registry_auths[address.split("/")[0]] = {
                "auth": base64.b64encode(credentials.encode()).decode()
            }
        arguments = ["pull", *flags, "--", f"oci://{address}"]
        return self._create_archive_with_helm(chart, arguments, registry_auths)

    def _create_archive_with_helm(
        self, chart: Chart, arguments: list[str], registry_auths: Json
    ) -> bytes:
        with (
            create_temporary_helm_home() as directory,
            create_secret_file(json.dumps({"auths": registry_auths})) as registry_config,
        ):
            deadline = time.monotonic() + DOWNLOAD_TIMEOUT_SECONDS
            try:
                run_helm(
                    directory,
                    arguments,
                    environment={"HELM_REGISTRY_CONFIG": registry_config.path},
                    must_stop=lambda: self._must_stop() or time.monotonic() >= deadline,
                    inherited_descriptors=[registry_config.descriptor],
                )
            except PermanentError as error:
                raise _build_not_found_error(error.message) from None
            except TemporaryError as error:
                raise TemporaryError(error.reason, f"fetching {chart}: {error.message}") from None
            return _read_archive_file(chart, next(directory.glob("*.tgz")))

    def _get_credentials(self, chart: Chart) -> str | None:
        if chart.password:
            username = self._secrets.read_text(chart.username) if chart.username else ""
            return f"{username}:{self._secrets.read_text(chart.password)}"
        if self._aws and (registry := ECR_HOST.fullmatch(urlsplit(str(chart)).netloc)):
            credentials = fetch_ecr_credentials(self._aws, registry[1])
            self._secrets.redactor.register_secret(credentials)
            return credentials.decode()
        return None


def _read_archive_file(chart: Chart, path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise _build_too_large_error(str(chart))
    return path.read_bytes()


def _build_too_large_error(source: str) -> PermanentError:
    return _build_not_found_error(f"{source} is larger than {MAX_BYTES >> 20} MB")


def _compute_sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _build_not_found_error(message: str) -> PermanentError:
    return PermanentError(Reason.CHART_NOT_FOUND, message)
