"""The `doctor` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from elnas.cli.common import AsJson, print_json
from elnas.cli.printing import print_fields
from elnas.errors import ElnasError
from elnas.pipeline.describe import diagnose
from elnas.pipeline.trial import try_model


def doctor(
    *,
    engine: Annotated[
        Path | None,
        typer.Option(help="Also build, check, map and profile this model, for a bug report."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say what this machine can run, and what is missing."""
    trial = try_model(engine) if engine else {}  # first, since `diagnose` starts CUDA
    found = diagnose()
    steps = trial.get("steps", [])
    if as_json:
        print_json(found | trial)
    else:
        print_fields({name: value for name, value in found.items() if name != "advice"})
        for step in steps:
            _print_step(step)
        for advice in found["advice"]:
            print(f"\n{advice}")
    if failed := [step["name"] for step in steps if step["status"] == "failed"]:
        raise ElnasError(f"These steps failed: {', '.join(failed)}. The report says why.")


def _print_step(step: dict[str, Any]) -> None:
    print(f"\n{step['name']}: {step['status']}, {step['seconds']:.1f} s")
    print_fields({"reason": step["reason"], **(step["result"] or {})}, "  ")
    if step["traceback"]:
        print(step["traceback"], end="")
