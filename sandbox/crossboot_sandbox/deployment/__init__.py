"""Deploys crossboot's templates to the fake AWS and runs their Lambda functions."""
