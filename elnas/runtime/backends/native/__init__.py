"""The native engine: a small C extension that runs a model's layers line by line."""
