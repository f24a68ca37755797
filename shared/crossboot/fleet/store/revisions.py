"""Revisions: the validated documents, with their defaults and charts. They are immutable."""

import gzip
import hashlib
import json
from collections.abc import Mapping
from functools import cached_property, lru_cache

from pydantic import BaseModel, ConfigDict, ValidationError

from crossboot.chart import Chart
from crossboot.clients.aws.s3 import S3Bucket
from crossboot.defaults.initial import INITIAL_DEFAULTS
from crossboot.defaults.table import Defaults
from crossboot.documents.document import Document
from crossboot.documents.field_defaults import apply_field_defaults
from crossboot.documents.fleet import Fleet
from crossboot.documents.variables import escape_literal_text, has_escapes
from crossboot.errors import PermanentError, SourceLocation
from crossboot.fleet.store.revision_paths import remove_local_paths
from crossboot.reasons import Reason
from crossboot.values import Json, compute_digest, omit_empty

FORMAT_VERSION = 1


class StoredModel(BaseModel):
    """The field names of its subclasses are the stored format."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    format: int = FORMAT_VERSION


class StoredDocument(StoredModel):
    body: Json
    file: str
    line: int
    # False in the revisions that were published before `$$` became an escape.
    supports_escapes: bool = False

    def compute_digest(self, fingerprints: Mapping[str, str]) -> str:
        """Return a digest of `body`, and of `supports_escapes` where that changes its meaning.

        `fingerprints` stand for the paths of local charts.
        """
        document = Document(self.body, SourceLocation(self.file, self.line))
        body = remove_local_paths(document, fingerprints)
        has_meaningful_escapes = self.supports_escapes and has_escapes(body)
        return compute_digest([body, "escapes"] if has_meaningful_escapes else body)

    def to_document(self) -> Document:
        body = self.body if self.supports_escapes else escape_literal_text(self.body)
        return Document(body, SourceLocation(self.file, self.line))


class PinnedChart(StoredModel):
    version: str
    fingerprint: str
    # The SHA-256 of each stored version. Crossplane's include the earlier minor versions.
    archives: dict[str, str]


class StoredDefaults(StoredModel):
    # Only the versions that the documents use.
    versions: dict[str, str]
    settings: Json
    fields: Json

    def list_changes(self) -> Json:
        """Return the defaults that differ from the initial ones, which omit most empty values."""

        def select_changes(values: Json, initial: Mapping[str, object]) -> Json:
            return {
                key: value
                for key, value in values.items()
                if (value != initial[key] if key in initial else value)
            }

        return omit_empty(
            versions=select_changes(self.versions, INITIAL_DEFAULTS.versions),
            settings=select_changes(self.settings, INITIAL_DEFAULTS.settings),
            fields=select_changes(self.fields, INITIAL_DEFAULTS.fields),
        )


class Revision(StoredModel):
    fleet_body: Json
    profiles: dict[str, list[StoredDocument]]
    # By `build_chart_key`.
    charts: dict[str, PinnedChart]
    # None in the revisions that were published before defaults were stored.
    defaults: StoredDefaults | None = None

    @cached_property
    def id(self) -> str:
        """A digest of the content, which no path, modification time or comment affects."""
        # An archive of a local chart contains modification times, and its fingerprint does not.
        fingerprints = {
            key: chart.fingerprint for key, chart in self.charts.items() if key.startswith("/")
        }
        bodies = {
            name: sorted(document.compute_digest(fingerprints) for document in documents)
            for name, documents in self.profiles.items()
        }
        archives = {
            key: chart.archives[chart.version]
            for key, chart in self.charts.items()
            if key not in fingerprints
        }
        content = [self.fleet_body, bodies, archives]
        # With the initial defaults, the id is that of a revision that stores none.
        if self.defaults and (changes := self.defaults.list_changes()):
            content.append(changes)
        return compute_digest(content, 10)

    @cached_property
    def effective_defaults(self) -> Defaults:
        """The stored defaults, with the initial value of each one that is not stored."""
        if self.defaults is None:
            return INITIAL_DEFAULTS
        stored = Defaults(self.defaults.versions, self.defaults.settings, self.defaults.fields)
        return INITIAL_DEFAULTS.merge_overrides(stored)

    @cached_property
    def fleet(self) -> Fleet:
        try:
            fleet = Fleet.model_validate(self.fleet_body)
            return apply_field_defaults(fleet, "Fleet", self.effective_defaults.fields)
        except ValidationError:
            message = "the published Fleet has a field or value that this release does not know"
            raise PermanentError(Reason.UNKNOWN_FORMAT, message) from None


def build_chart_key(chart: Chart) -> str:
    return f"{chart} {chart.version or ''}".strip()


class RevisionStore:
    def __init__(self, bucket: S3Bucket) -> None:
        self._bucket = bucket
        self.load_revision = lru_cache(maxsize=8)(self._read_revision)

    def save_revision(self, revision: Revision) -> None:
        body = gzip.compress(revision.model_dump_json().encode(), mtime=0)
        self._bucket.create_object(f"revisions/{revision.id}.json.gz", body)

    def load_archive(self, sha256: str) -> bytes:
        return self._bucket.read_object(f"charts/{sha256}.tgz")

    def save_archive(self, archive: bytes) -> None:
        self._bucket.create_object(f"charts/{hashlib.sha256(archive).hexdigest()}.tgz", archive)

    def _read_revision(self, revision_id: str) -> Revision:
        compressed = self._bucket.read_object(f"revisions/{revision_id}.json.gz")
        body = json.loads(gzip.decompress(compressed))
        if body.get("format") != FORMAT_VERSION:
            message = f"revision {revision_id} has format {body.get('format')}"
            raise PermanentError(Reason.UNKNOWN_FORMAT, message)
        return Revision.model_validate(body)
