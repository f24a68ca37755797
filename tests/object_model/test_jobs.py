"""Test that a Job runs until it has succeeded once with its current spec."""

import pytest

from tests.object_model.builders import add_metadata, build_job, get_live_object
from tests.object_model.controllers import count_job_runs, fail_job_pods
from tests.support.documents import build_config_map
from tests.support.polling import wait_until


def wait_until_deleted(harness, manifest):
    wait_until(lambda: get_live_object(harness, manifest) is None)


def test_job_with_a_ttl_of_zero_runs_once(harness, packaging, name):
    job = build_job(name, ttlSecondsAfterFinished=0)
    documents = packaging.build_documents(job)
    harness.run_apply(*documents)
    wait_until_deleted(harness, job)
    with harness.assert_no_writes():
        harness.run_plan(*documents, code=0)
        harness.run_apply(*documents)
        assert harness.run_drift_check(*documents)["phase"] == "Ready"
    # For a chart this is an upgrade, in which Helm would create every missing object.
    relabeled_job = add_metadata(job, labels={"chart-version": "2"})
    harness.run_apply(*packaging.build_documents(relabeled_job, build_config_map(name)))
    assert count_job_runs(harness, name) == 1


@pytest.mark.parametrize(
    "spec",
    [{}, pytest.param({"ttlSecondsAfterFinished": 0}, marks=pytest.mark.soak)],
    ids=["retained", "expired"],
)
def test_job_with_a_changed_spec_runs_again(harness, packaging, name, spec):
    harness.run_apply(*packaging.build_documents(build_job(name, image="migrate:1", **spec)))
    documents = packaging.build_documents(build_job(name, image="migrate:2", **spec))
    harness.run_plan(*documents)
    assert count_job_runs(harness, name) == 1
    harness.run_apply(*documents)
    harness.run_plan(*documents, code=0)
    assert count_job_runs(harness, name) == 2


@pytest.mark.soak
def test_job_runs_again_after_a_field_is_removed_from_its_template(harness, packaging, name):
    job = build_job(name)
    job["spec"]["template"]["spec"]["containers"][0]["args"] = ["--dry-run"]
    harness.run_apply(*packaging.build_documents(job))
    harness.run_apply(*packaging.build_documents(build_job(name)))
    assert count_job_runs(harness, name) == 2


@pytest.mark.soak
def test_failed_job_runs_again_after_a_mutable_field_changes(harness, packaging, name):
    job = build_job(name, image=name, backoffLimit=0)
    with fail_job_pods(harness, job):
        harness.run_apply(*packaging.build_documents(job), code=1)
    harness.run_apply(*packaging.build_documents(build_job(name, image=name, backoffLimit=3)))
    assert count_job_runs(harness, name) == 2


@pytest.mark.soak
def test_manually_deleted_job_that_succeeded_does_not_run_again(harness, packaging, name):
    job = build_job(name)
    documents = packaging.build_documents(job)
    harness.run_apply(*documents)
    harness.delete_object(job)
    harness.run_apply(*documents)
    assert count_job_runs(harness, name) == 1


def test_failed_job_that_expires_runs_again(harness, packaging, name):
    job = build_job(name, image=name, backoffLimit=0, ttlSecondsAfterFinished=0)
    documents = packaging.build_documents(job)
    with fail_job_pods(harness, job):
        assert harness.run_apply(*documents, code=1).json["reason"] == "Failed"
    wait_until_deleted(harness, job)
    harness.run_plan(*documents)
    harness.run_apply(*documents)
    assert count_job_runs(harness, name) == 2


@pytest.mark.soak
def test_failed_job_blocks_its_step_until_it_is_deleted(harness, packaging, name):
    job = build_job(name, image=name, backoffLimit=0)
    documents = packaging.build_documents(job)
    with fail_job_pods(harness, job):
        harness.run_apply(*documents, code=1)
    assert harness.run_apply(*documents, code=1).json["reason"] == "Failed"
    harness.delete_object(job)
    harness.run_apply(*documents)
    assert count_job_runs(harness, name) == 2


@pytest.mark.soak
def test_expired_job_does_not_run_again_after_moving_between_steps(harness, chart, name):
    job = build_job(name, ttlSecondsAfterFinished=0)
    harness.run_apply(job)
    wait_until_deleted(harness, job)
    for document in (chart.create_chart(job), chart.create_chart(job, release=f"{name}-new"), job):
        harness.run_prune(document)
        harness.run_plan(document, "--prune", code=0)
    assert count_job_runs(harness, name) == 1


@pytest.mark.soak
def test_job_runs_again_after_it_is_removed_and_applied_again(harness, packaging, name):
    documents = packaging.build_documents(build_job(name, ttlSecondsAfterFinished=0))
    harness.run_apply(*documents)
    harness.run_remove(*documents)
    harness.run_apply(*documents)
    assert count_job_runs(harness, name) == 2
