"""The state of the fleet: cluster records, leases and revisions."""
