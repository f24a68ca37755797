"""The options whose value is a step id."""

import pytest

from tests.support.cli import run_crossboot


@pytest.mark.parametrize("value", ["--yes", "-y", ""])
@pytest.mark.parametrize(
    ("command", "option"),
    [("plan", "--adopt"), ("apply", "--adopt"), ("apply", "--destroy"), ("remove", "--destroy")],
)
def test_option_without_step_id_is_usage_error(tmp_path, command, option, value):
    result = run_crossboot(command, tmp_path, "--kubeconfig", tmp_path / "missing", option, value)

    assert result.exit_code == 2
    assert f"'{option}': requires a step id" in result.stderr
