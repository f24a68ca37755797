"""Apply seeded random edits of the documents, with and without crashes, and check invariants.

A seed determines the edits and the index of the write that crashes. Steps run concurrently, so the
request at that index may differ between runs. A failing test prints its edits and crashes.
"""

import random
from dataclasses import dataclass
from itertools import count

import pytest

from crossboot.engine.scheduler import Timeouts
from crossboot_sandbox.cluster.api import get_object_address
from tests.support.crashes import run_until_crash
from tests.support.documents import (
    build_config_map,
    build_crd,
    build_document,
    create_local_chart_stack,
)
from tests.support.harness import is_deleted_or_deleting

ROUND_COUNT = 4
MAX_CHART_COUNT = 3
MAX_CRASH_INDEX = 9
CRASH_PROBABILITY = 0.6
SEEDS = [*range(3), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(3, 11))]
REVISION_LABEL = "acme.example/revision"
CRD = "CustomResourceDefinition"
UNPROTECTED_KINDS = ["ConfigMap", "Secret", "ServiceAccount"]
# The test puts a foreign object in every Namespace, and creates a foreign instance of every CRD.
PROTECTED_KINDS = ["PersistentVolumeClaim", "Namespace", CRD]
VOLUME_CLAIM_SPEC = {
    "accessModes": ["ReadWriteOnce"],
    "resources": {"requests": {"storage": "1Gi"}},
}


@dataclass(eq=False)
class ModelObject:
    kind: str
    name: str
    # The name of the release that contains the object, or None for a plain manifest.
    release: str | None = None
    is_in_crds_directory: bool = False
    revision: int = 0
    # None until the object has been observed in the cluster.
    uid: str | None = None

    def build_manifest(self):
        match self.kind:
            case "CustomResourceDefinition":
                manifest = build_crd(self.name.capitalize())
            case "Namespace":
                manifest = build_document("v1", self.kind, self.name)
            case "PersistentVolumeClaim":
                manifest = build_document(
                    "v1", self.kind, self.name, "default", spec=VOLUME_CLAIM_SPEC
                )
            case _:
                manifest = build_document("v1", self.kind, self.name, "default")
        manifest["metadata"]["labels"] = {REVISION_LABEL: str(self.revision)}
        return manifest

    def build_foreign_content(self):
        """Return the foreign object that deleting this object would delete too, if any."""
        if self.kind == CRD:
            return build_document("acme.example/v1", self.name.capitalize(), "foreign", "default")
        return build_config_map("foreign", self.name) if self.kind == "Namespace" else None


class DocumentModel:
    """Hold the objects and the releases that the documents list, and edit them at random."""

    def __init__(self, seed):
        self.listed_objects, self.removed_objects, self.releases = [], [], []
        self._random = random.Random(seed)
        self._names = (f"seed{seed}item{index}" for index in count())
        for kind in ("ConfigMap", *PROTECTED_KINDS):
            self._insert_object(ModelObject(kind, next(self._names)))

    def edit_documents(self):
        weights = {self.add_object: 2, self.change_object: 2, self.move_object: 5}
        # The documents must not become empty.
        if len(self.listed_objects) > 1:
            weights[self.remove_object] = 2
        if self.releases:
            weights[self.rename_release] = 2
        if self.releases and any(entry.release is None for entry in self.listed_objects):
            weights[self.remove_release] = 1
        self._random.choices(list(weights), list(weights.values()))[0]()

    def add_object(self):
        kind = self._random.choice(UNPROTECTED_KINDS * 2 + PROTECTED_KINDS)
        self._insert_object(ModelObject(kind, next(self._names)))

    def change_object(self):
        entry = self._random.choice(self.listed_objects)
        entry.revision += 1
        print("change", entry)

    def move_object(self):
        entry = self._random.choice(self.listed_objects)
        self._assign_release(entry, excluded_releases=[entry.release])
        print("move", entry)

    def remove_object(self):
        self._drop_object(self._random.choice(self.listed_objects))

    def rename_release(self):
        old_name, new_name = self._random.choice(self.releases), next(self._names)
        self.releases[self.releases.index(old_name)] = new_name
        for entry in self._list_release_objects(old_name):
            entry.release = new_name
        print("rename release", old_name, "to", new_name)

    def remove_release(self):
        release = self._random.choice(self.releases)
        self.releases.remove(release)
        print("remove release", release)
        for entry in self._list_release_objects(release):
            self._drop_object(entry)

    def list_removed_protected_objects(self):
        return [entry for entry in self.removed_objects if entry.kind in PROTECTED_KINDS]

    def restore_protected_objects(self):
        """List the removed protected objects again, each in a random release or as a manifest."""
        for entry in self.list_removed_protected_objects():
            self.removed_objects.remove(entry)
            self._insert_object(entry)

    def build_documents(self, directory):
        documents = [entry.build_manifest() for entry in self._list_release_objects(None)]
        for release in self.releases:
            templates, crds = [], []
            for entry in self._list_release_objects(release):
                (crds if entry.is_in_crds_directory else templates).append(entry.build_manifest())
            documents.append(create_local_chart_stack(directory, release, templates, crds))
        return documents

    def _list_release_objects(self, release):
        return [entry for entry in self.listed_objects if entry.release == release]

    def _insert_object(self, entry):
        self._assign_release(entry, excluded_releases=[])
        self.listed_objects.append(entry)
        print("add", entry)

    def _drop_object(self, entry):
        self.listed_objects.remove(entry)
        self.removed_objects.append(entry)
        print("remove", entry)

    def _assign_release(self, entry, excluded_releases):
        new_releases = [next(self._names)] if len(self.releases) < MAX_CHART_COUNT else []
        candidates = [None, *self.releases, *new_releases]
        entry.release = self._random.choice(
            [release for release in candidates if release not in excluded_releases]
        )
        if entry.release in new_releases:
            self.releases.append(entry.release)
        can_be_in_crds_directory = entry.kind == CRD and entry.release is not None
        entry.is_in_crds_directory = can_be_in_crds_directory and self._random.random() < 0.5


class EditRunner:
    """Apply the documents of `model` with pruning, and check the invariants after every run."""

    def __init__(self, harness, model, seed):
        self._harness, self._model = harness, model
        self._foreign_objects = [harness.api.apply_object(build_config_map(f"foreign-{seed}"))]

    def apply_documents(self):
        documents = self._model.build_documents(self._harness.directory)
        result = self._harness.run_prune(*documents, code=None, timeout=60)
        print("apply:", result.json["phase"], result.json.get("message", ""))
        self._assert_nothing_is_lost()
        if result.exit_code:
            assert result.json["reason"] == "WouldDestroy", result
            assert self._model.list_removed_protected_objects(), result
            return
        self._assert_cluster_matches_model()
        self._harness.run_plan(*documents, "--prune", code=0)

    def apply_until_crash(self, write_index, after_call):
        documents = self._model.build_documents(self._harness.directory)

        def run_reconciliation(on_start):
            timeouts = Timeouts(idle_timeout_seconds=30)
            engine, steps = self._harness.create_engine(*documents, timeouts=timeouts)
            on_start(engine)
            engine.apply_steps(steps, prune=True)

        def should_crash(call_ids):
            if is_selected := len(call_ids) > write_index:
                print("crash", "after" if after_call else "before", call_ids[-1])
            return is_selected

        run_until_crash(self._harness, run_reconciliation, should_crash, after_call=after_call)
        self._assert_nothing_is_lost()

    def _assert_nothing_is_lost(self):
        """Assert that the listed, protected and foreign objects still have their first UIDs."""
        for entry in self._model.listed_objects + self._model.list_removed_protected_objects():
            live = self._read_object(entry.build_manifest())
            if entry.uid:
                assert not is_deleted_or_deleting(live), entry
                assert live["metadata"]["uid"] == entry.uid, entry
            elif live:
                entry.uid = live["metadata"]["uid"]
                self._create_foreign_content(entry)
        for foreign_object in self._foreign_objects:
            assert self._read_object(foreign_object) == foreign_object

    def _assert_cluster_matches_model(self):
        for entry in self._model.listed_objects:
            live = self._read_object(entry.build_manifest())
            assert live, entry
            assert live["metadata"]["labels"][REVISION_LABEL] == str(entry.revision), entry
        for entry in self._model.removed_objects:
            if entry.kind in UNPROTECTED_KINDS:
                assert self._read_object(entry.build_manifest()) is None, entry

    def _create_foreign_content(self, entry):
        if manifest := entry.build_foreign_content():
            self._harness.api.wait_until_served(manifest["apiVersion"], manifest["kind"])
            self._foreign_objects.append(self._harness.api.apply_object(manifest))

    def _read_object(self, manifest):
        return self._harness.api.get_object(*get_object_address(manifest))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_edits_lose_no_object_and_ready_implies_a_clean_plan(harness, seed):
    model, generator = DocumentModel(seed), random.Random(f"crashes {seed}")
    runner = EditRunner(harness, model, seed)
    runner.apply_documents()
    for _ in range(ROUND_COUNT):
        # A crashed run is followed either by a retry or by further edits.
        for _ in range(generator.randint(1, 2)):
            model.edit_documents()
            if generator.random() < CRASH_PROBABILITY:
                after_call = generator.random() < 0.5
                runner.apply_until_crash(generator.randint(1, MAX_CRASH_INDEX), after_call)
        runner.apply_documents()
        if model.list_removed_protected_objects():
            model.restore_protected_objects()
            runner.apply_documents()
