"""Builds reproducible chart archives: identical files produce identical bytes."""

import gzip
import hashlib
import io
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml


def compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_files(directory: Path) -> dict[str, bytes]:
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


@dataclass(frozen=True)
class ChartArchive:
    data: bytes
    metadata: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.metadata["name"])

    @property
    def version(self) -> str:
        return str(self.metadata["version"])

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        metadata = _parse_metadata(files["Chart.yaml"])
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as tar:
            for path, content in sorted(files.items()):
                member = tarfile.TarInfo(f"{metadata['name']}/{path}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        return cls(gzip.compress(buffer.getvalue(), compresslevel=4, mtime=0), metadata)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            for member in tar:
                if member.name.partition("/")[2] == "Chart.yaml" and (
                    file := tar.extractfile(member)
                ):
                    return cls(data, _parse_metadata(file.read()))
        raise ValueError("the archive contains no Chart.yaml")


def _parse_metadata(chart_yaml: bytes) -> dict[str, Any]:
    # CBaseLoader parses every value as a string, so `appVersion: 1.30` keeps its trailing zero.
    fields = yaml.load(chart_yaml, yaml.CBaseLoader)
    index_fields = ("apiVersion", "name", "version", "appVersion", "kubeVersion", "description")
    return {key: fields[key] for key in index_fields if key in fields}
