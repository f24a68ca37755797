"""The Lambda functions. Each parses its event, calls the library and returns."""

import gc

# Imports create many long-lived objects, and scanning them for garbage slows a cold start.
gc.set_threshold(200_000)
