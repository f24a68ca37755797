"""Fuzz the loader: any input produces steps or diagnostics, never an unhandled exception."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crossboot.errors import InvalidInputError
from crossboot.render.loader import load_sources
from crossboot.render.validation import validate_sources
from crossboot.yaml_reader import load_yaml_documents
from crossboot_cli.output import graph_formats
from tests.support.cli import EXAMPLES_DIRECTORY
from tests.support.rendering import build_manifest_yaml, build_stack_yaml

EXTRA_SEEDS = [
    build_stack_yaml(
        "CrossplaneStack", "{providers: {aws: {providers: {s3: {}}}}, functions: {a: {}}}"
    ),
    build_stack_yaml(
        "CrossplaneStack",
        "nodePool: {enabled: true, requirements: [{key: a, operator: In, values: [1]}]}",
    ),
    build_stack_yaml("HelmProviderStack", "providers: {helm: {enabled: true}}"),
    build_stack_yaml("SecretStack", "data: {a: {file: a}}"),
    build_manifest_yaml("v1", "Secret", "a", "b", data={"a": "YQ=="}, stringData={"b": "c"}),
    build_manifest_yaml(
        "v1", "List", "", items=[json.loads(build_manifest_yaml("v1", "Namespace", "a"))]
    ),
]
SEED_TEXTS = [
    *(
        path.read_text()
        for path in sorted(EXAMPLES_DIRECTORY.glob("*/**/*.yaml"))
        if "greeting" not in path.parts
    ),
    *EXTRA_SEEDS,
]
SEED_DOCUMENTS = [document for text in SEED_TEXTS for document in load_yaml_documents(text, "")]
SCALARS = [
    None,
    True,
    0,
    -1,
    1.5,
    "",
    " ",
    ".",
    "/",
    "~none/a",
    "./\0",
    "a:b",
    "http://[",
    "./" + "x" * 300,
]
SCALARS += ["${cluster.name}", "${cluster.tags.a}", "<a>", "é", "v1", "Secret", "oci://", "latest"]
KEYS = ["a", "", "name", "file", "chart", "key", "values", "valuesFiles", "enabled", "<<", "1"]
VALUES = st.recursive(
    st.sampled_from(SCALARS),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2)
    ),
    max_leaves=3,
)
FRAGMENTS = [
    *"\n\t :-[]{},#&*!|>'\"%@?\\\0\x85\ufeff",
    "---",
    "<<: ",
    "!!binary ",
    "!!int ",
    "&a ",
    "*a",
]


def iter_fields(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from iter_fields(value[key])


@st.composite
def mutate_field(draw):
    document = copy.deepcopy(draw(st.sampled_from(SEED_DOCUMENTS)))
    parent, key = draw(st.sampled_from(list(iter_fields(document))))
    if isinstance(parent, dict) and draw(st.booleans()):
        key = draw(st.sampled_from([*KEYS, "namespace", "labels", "annotations", "spec"]))
    parent[key] = draw(VALUES)
    return json.dumps(document).encode()


@st.composite
def mutate_characters(draw):
    text = draw(st.sampled_from(SEED_TEXTS))
    start = draw(st.integers(0, len(text)))
    inserted = "".join(draw(st.lists(st.sampled_from(FRAGMENTS), max_size=3)))
    return (text[:start] + inserted + text[start + draw(st.integers(0, 9)) :]).encode()


@pytest.mark.parametrize("examples", [600, pytest.param(30_000, marks=pytest.mark.soak)])
def test_any_input_produces_steps_or_located_diagnostics(tmp_path, examples):
    path = tmp_path / "in.yaml"

    @settings(max_examples=examples, derandomize=True, deadline=None, database=None)
    @given(mutate_field() | mutate_characters() | st.binary(), st.booleans())
    def check_input(data, is_hub):
        path.write_bytes(data)
        try:
            samples = validate_sources(load_sources([path]), is_hub=is_hub)
        except InvalidInputError as error:
            assert error.diagnostics and all(
                diagnostic.location.file for diagnostic in error.diagnostics
            )
        else:
            for steps in (sample.graph.steps for sample in samples):
                serialized = json.loads(json.dumps(graph_formats.serialize_steps(steps)))
                assert load_yaml_documents(graph_formats.format_yaml(steps), "") == [serialized]

    check_input()
