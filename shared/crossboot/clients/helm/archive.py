"""Reads the contents of a chart archive."""

import io
import tarfile
import zlib
from collections.abc import Iterator
from functools import cached_property

from crossboot.errors import InvalidInputError, PermanentError
from crossboot.reasons import Reason
from crossboot.values import Json, deep_merge, get_nested
from crossboot.yaml_reader import load_yaml_documents, read_yaml

MAX_UNPACKED_BYTES = 100 * 1024 * 1024

type Files = dict[str, bytes]


class ChartArchive:
    def __init__(self, data: bytes, source: str) -> None:
        self.data, self.source = data, source

    @cached_property
    def _files(self) -> Files:
        files = _unpack_archive(self.data, self.source)
        if "Chart.yaml" not in files:
            raise PermanentError(Reason.CHART_NOT_FOUND, f"{self.source} contains no Chart.yaml")
        return files

    @property
    def version(self) -> str:
        # The scalar stays text, so that 1.30 does not become 1.3.
        documents, _ = read_yaml(self._files["Chart.yaml"], self.source)
        return str(get_nested(documents[0][0], "version") if documents else "")

    @property
    def templates(self) -> Files:
        """Return the files in `templates/`, without those of subcharts."""
        return {name: data for name, data in self._files.items() if name.startswith("templates/")}

    def iter_crds(self, values: Json) -> Iterator[Json]:
        """Yield the objects in `crds/`, including those of the subcharts that `values` enables."""
        try:
            yield from self._iter_crds(self._files, values, values)
        except InvalidInputError as error:
            raise PermanentError(Reason.HELM_FAILED, f"{self.source}: {error}") from None

    def iter_files(self) -> Iterator[tuple[str, bytes]]:
        """Yield the path and the content of every file, including those of packed subcharts."""
        for name, data in self._files.items():
            if "charts/" in name and name.endswith(".tgz"):
                yield from ChartArchive(data, self.source).iter_files()
            else:
                yield name, data

    def contains_text(self, text: str) -> bool:
        """Return whether `text` may occur outside `crds/`. A packed subchart counts as a match."""
        other_files = (
            (name, data) for name, data in self._files.items() if not name.startswith("crds/")
        )
        return any(name.endswith(".tgz") or text.encode() in data for name, data in other_files)

    def pack_without_crds(self) -> bytes:
        """Return the archive without `crds/`, which Helm would store in every release revision."""
        retained_files = {
            name: data for name, data in self._files.items() if not name.startswith("crds/")
        }
        # A template may read them as files.
        if len(retained_files) == len(self._files) or self.contains_text(".Files"):
            return self.data
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
            for name, data in retained_files.items():
                member = tarfile.TarInfo(f"chart/{name}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        return packed.getvalue()

    def _iter_crds(self, files: Files, overrides: Json, root_values: Json | None) -> Iterator[Json]:
        # The largest come first, so that the API server processes them while the rest are parsed.
        for name, data in sorted(files.items(), key=lambda file: -len(file[1])):
            if name.startswith("crds/") and name.endswith((".yaml", ".yml", ".json")):
                yield from load_yaml_documents(data, name)
        subcharts = {
            str(_parse_yaml_file(subchart, "Chart.yaml").get("name")): subchart
            for subchart in self._iter_subcharts(files)
        }
        if not subcharts:
            return
        values = deep_merge(_parse_yaml_file(files, "values.yaml"), overrides)
        root_values = values if root_values is overrides else root_values
        chart_metadata = _parse_yaml_file(files, "requirements.yaml") | _parse_yaml_file(
            files, "Chart.yaml"
        )
        for name, subchart in subcharts.items():
            dependencies = [
                entry for entry in chart_metadata.get("dependencies") or () if entry["name"] == name
            ]
            for dependency in dependencies or [{}]:
                alias = dependency.get("alias") or name
                subchart_values = deep_merge(
                    _parse_yaml_file(subchart, "values.yaml"), values.get(alias) or {}
                )
                if _is_enabled(
                    dependency,
                    values | {alias: subchart_values},
                    get_nested(root_values, "tags") or {},
                ):
                    yield from self._iter_crds(subchart, subchart_values, root_values)

    def _iter_subcharts(self, files: Files) -> Iterator[Files]:
        for name in {path.split("/")[1] for path in files if path.startswith("charts/")}:
            directory = f"charts/{name}/"
            if name.endswith(".tgz"):
                yield _unpack_archive(files[directory[:-1]], self.source)
            elif f"{directory}Chart.yaml" in files:
                yield {
                    path.removeprefix(directory): data
                    for path, data in files.items()
                    if path.startswith(directory)
                }


def _is_enabled(dependency: Json, values: Json, tags: Json) -> bool:
    for path in (dependency.get("condition") or "").split(","):
        if isinstance(value := get_nested(values, *path.strip().split(".")), bool):
            return value
    settings = [tags[tag] for tag in dependency.get("tags") or () if tag in tags]
    return any(settings) or not settings


def _parse_yaml_file(files: Files, name: str) -> Json:
    return deep_merge(*load_yaml_documents(files.get(name, b""), name))


def _unpack_archive(data: bytes, source: str) -> Files:
    files, size = {}, 0
    try:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:gz") as archive:
            for member in archive:
                if (size := size + member.size) > MAX_UNPACKED_BYTES:
                    message = f"{source} unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB"
                    raise PermanentError(Reason.CHART_NOT_FOUND, message)
                if member.isfile() and (stream := archive.extractfile(member)):
                    files[member.name.partition("/")[2]] = stream.read()
    except tarfile.TarError, zlib.error, EOFError, OSError:
        raise PermanentError(Reason.CHART_NOT_FOUND, f"{source} is not a chart archive") from None
    return files
