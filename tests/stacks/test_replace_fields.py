"""Tests copying a stack model with changed fields."""

import pytest

from crossboot.stacks.stack import StackSpec, replace_fields


def test_replaced_field_is_serialized_and_original_is_unchanged():
    original = StackSpec()

    updated = replace_fields(original, cluster_name="dev-1")

    assert updated.model_dump(by_alias=True, exclude_unset=True) == {"clusterName": "dev-1"}
    assert original.cluster_name is None


def test_unknown_field_name_is_rejected():
    with pytest.raises(TypeError, match="StackSpec has no field cluster_nmae"):
        replace_fields(StackSpec(), cluster_nmae="dev-1")
