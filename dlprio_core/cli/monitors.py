"""`dlprio monitor`."""

from argparse import Namespace

from dlprio_core.analysis.guard_summary import summary
from dlprio_core.analysis.monitoring import calibrated_on, joint_false_alarms, relation_table
from dlprio_core.cli.commands import open_session
from dlprio_core.cli.output import print_table, say


def export(arguments: Namespace) -> None:
    out = arguments.out or arguments.project / "guard.safetensors"
    saved = open_session(arguments).export_guard(out)
    say("\n".join([f"Wrote {out}.", *summary(saved)]))


def relations(arguments: Namespace) -> None:
    workspace = open_session(arguments).workspace
    print_table(relation_table(workspace), arguments.json)
    share = joint_false_alarms(workspace)
    say(f"Together, those in force raise an alarm on {share:.1%} of {calibrated_on(workspace)}.")
