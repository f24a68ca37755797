"""Define the kinds of step. A step observes, applies and removes one resource."""
