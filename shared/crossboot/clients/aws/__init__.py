"""Typed boto3 clients, one module for each AWS service that crossboot calls."""
