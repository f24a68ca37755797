"""Convert the inputs of the Kerberus Terraform module to documents, for `crossboot import`."""

from crossboot_cli.kerberus.documents import import_module_inputs

__all__ = ["import_module_inputs"]
