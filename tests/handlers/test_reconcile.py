"""The contract between the Reconcile function and the state machine."""

import pytest

from crossboot_handlers.reconcile import RETRYABLE_ERROR_NAME
from crossboot_sandbox.aws.functions import FunctionError
from crossboot_sandbox.deployment.simulation import STATE_MACHINE_STATES


def test_temporary_error_has_the_name_that_the_state_machine_retries(simulated_fleet):
    faults = simulated_fleet.sandbox.aws.faults
    faults.inject_fault("error", code="InternalThrottle", operation="GetItem")
    with pytest.raises(FunctionError) as error_info:
        simulated_fleet.simulation.invoke_function("Reconcile", {"key": "k", "run": 1})
    assert error_info.value.error_type == RETRYABLE_ERROR_NAME
    assert RETRYABLE_ERROR_NAME in STATE_MACHINE_STATES["Reconcile"]["Retry"][0]["ErrorEquals"]
