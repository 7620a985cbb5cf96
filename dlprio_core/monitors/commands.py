"""`dlprio monitor`."""

from pathlib import Path
from typing import Annotated

from typer import Typer

from dlprio_core.cli.options import AsJson, Device, Project, open_session, option
from dlprio_core.cli.output import print_table, say
from dlprio_core.monitors.guard_export.summary import summary
from dlprio_core.monitors.jobs import export_guard
from dlprio_core.monitors.reports import calibrated_on, joint_false_alarms, relation_table

app = Typer(name="monitor", help="Calibrate the runtime monitors, and save them for production.")
COMMANDS = [app]


@app.command()
def export(
    project: Project,
    out: Annotated[Path | None, option("FILE", "default: PROJECT/guard.safetensors")] = None,
    device: Device = None,
) -> None:
    """Calibrate the monitors, and save a file for a Guard."""
    out = out or project / "guard.safetensors"
    saved = export_guard(open_session(project, device), out)
    say("\n".join([f"Wrote {out}.", *summary(saved)]))


@app.command()
def relations(project: Project, as_json: AsJson = False, device: Device = None) -> None:
    """Print each relation's false alarms."""
    signals = open_session(project, device).ready()
    print_table(relation_table(signals), as_json)
    share = joint_false_alarms(signals)
    say(f"Together, those in force raise an alarm on {share:.1%} of {calibrated_on(signals)}.")
