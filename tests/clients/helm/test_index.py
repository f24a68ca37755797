import json
import tracemalloc

import pytest
import yaml

from crossboot.clients.helm.index import IndexEntry, InvalidIndexError, read_index_entries

OTHER_ENTRY = {"version": "9.0.0", "urls": ["other.tgz"], "web": [{}], "description": "\U0001f680"}
INDEX = {
    "apiVersion": "v1",
    "entries": {
        "other": [OTHER_ENTRY],
        "web": [
            {"dependencies": [{"version": "2"}], "version": "1.30", "urls": ["a.tgz", "b.tgz"]},
            {"version": "1.29.0", "urls": ["c.tgz"], "digest": "sha256:abc"},
            {"version": "1.28.0", "urls": []},
            {"urls": ["d.tgz"]},
            "not a mapping",
        ],
    },
}


@pytest.mark.parametrize(
    "text",
    [
        yaml.dump(INDEX),
        json.dumps(INDEX, separators=(",", ":")),
        json.dumps(INDEX, indent="\t", ensure_ascii=False),
    ],
    ids=["yaml", "compact-json", "indented-json"],
)
def test_only_downloadable_versions_of_requested_chart_are_returned(text):
    expected = {"1.30": IndexEntry("a.tgz", ""), "1.29.0": IndexEntry("c.tgz", "abc")}
    assert read_index_entries(text.encode(), "web") == expected
    assert read_index_entries(text.encode(), "absent") == {}


@pytest.mark.parametrize(
    "entries", [[OTHER_ENTRY], [{"version": "9.0.0", "urls": OTHER_ENTRY["urls"]}]]
)
def test_alias_to_node_of_another_chart_is_resolved(entries):
    data = yaml.dump({"entries": {"other": [OTHER_ENTRY], "web": entries}}).encode()
    assert b"*id" in data
    assert read_index_entries(data, "web") == {"9.0.0": IndexEntry("other.tgz", "")}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no `entries`"),
        (b"<html></html>", "no `entries`"),
        (b"\x1f\x8b\x08", "neither YAML nor JSON"),
        (b"entries: {web: [", "neither YAML nor JSON"),
        (b"entries: {web: *absent}", "no anchor"),
        (b"a: " + b"[" * 200 + b"]" * 200, "100 levels"),
        (b"a: &a " + b"[" * 200 + b"]" * 200, "100 levels"),
        (b"a: &a [" + b"1," * 500_001, "500,000 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_invalid_index_is_rejected(data, cause):
    with pytest.raises(InvalidIndexError, match=cause):
        read_index_entries(data, "web")


def test_other_charts_are_not_loaded_into_memory():
    entries = {f"chart-{number}": [OTHER_ENTRY] * 50 for number in range(100)}
    data = json.dumps({"entries": entries | INDEX["entries"]}, ensure_ascii=False).encode()
    tracemalloc.start()
    try:
        versions = list(read_index_entries(data, "web"))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert versions == ["1.30", "1.29.0"]
    assert peak_bytes < len(data)


def test_stop_request_ends_parsing():
    def raise_timeout():
        raise TimeoutError

    with pytest.raises(TimeoutError):
        read_index_entries(yaml.dump(INDEX).encode(), "web", raise_timeout)
