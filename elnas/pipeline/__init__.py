"""The stages chained together: every command is one function here."""
