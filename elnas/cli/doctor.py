"""The `doctor` command."""

from elnas.cli.common import AsJson, print_json
from elnas.cli.tables import print_fields
from elnas.pipeline.describe import diagnose


def doctor(*, as_json: AsJson = False) -> None:
    """Say what this machine can run, and what is missing."""
    found = diagnose()
    if as_json:
        print_json(found)
        return
    print_fields({name: value for name, value in found.items() if name != "advice"})
    for advice in found["advice"]:
        print(f"\n{advice}")
