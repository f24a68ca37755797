"""Defines the stack documents and renders them to steps, without I/O."""
