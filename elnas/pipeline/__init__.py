"""Chains the stages together: every command is one function here."""
