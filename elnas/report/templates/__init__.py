"""The reports' Jinja templates, their style sheet and their scripts."""
