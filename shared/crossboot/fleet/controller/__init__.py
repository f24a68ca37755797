"""The control loops that the Lambda functions run."""
