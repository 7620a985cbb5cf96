"""The commands and their flags."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NoReturn, get_args

from dlprio_core.cli import commands, monitors, results, serving, team, traces
from dlprio_core.exchange import FORMATS
from dlprio_core.rankers import RANKERS
from dlprio_core.settings import SPLITS, Task
from dlprio_core.signals import SIGNALS
from dlprio_core.team.accounts import Role
from dlprio_core.traces.fuzzing import Guide


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"dlprio: {message}. See `{self.prog} --help`.\n")


def _whole(lowest: int, highest: int = 10**12) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not lowest <= int(text) <= highest:
            limit = f"from {lowest} to {highest}" if highest < 10**12 else f"of at least {lowest}"
            raise argparse.ArgumentTypeError(f"{text} is not a whole number {limit}")
        return int(text)

    return parse


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (share := float(text[:-1]) / 100 if text.endswith("%") else float(text)) < 1:
            return share
    raise argparse.ArgumentTypeError(f"{text} is not a share below 1, such as 0.2")


def _accuracy(text: str) -> float:
    """0.9, 90% and 90 are the same."""
    with suppress(ValueError):
        number = float(text.removesuffix("%"))
        if 0 <= number <= 100:
            return round(number / 100, 12) if text.endswith("%") or number > 1 else number
    raise argparse.ArgumentTypeError(f"{text} is not an accuracy, such as 0.9 or 90%")


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace("x", ",").split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text} is not numbers with commas between") from None


def _methods() -> str:
    lines = []
    for queue, rankers in RANKERS.items():
        lines.append(f"methods for {queue}:")
        for ranker in rankers:
            needs = [
                SIGNALS[name].title for name in ranker.requires if name not in ("outputs", "losses")
            ]
            lines.append(f"  {ranker.name:17}{ranker.summary}")
            lines += [f"  {'':17}(needs {', '.join(needs)})"] if needs else []
    return "\n".join(lines)


def _version() -> str:
    try:
        return version("dlprio")
    except PackageNotFoundError:
        return "(not installed)"


def build_parser() -> Parser:
    parser = Parser(
        prog="dlprio",
        description="Find what a model gets wrong, and what its labels get wrong.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"dlprio {_version()}")
    device_help = "auto, cpu, mps, cuda or cuda:N, for this run"
    parser.add_argument("--device", help=device_help)
    subcommands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def family(name: str, summary: str) -> Any:
        about = f"{summary[0].upper()}{summary[1:]}."
        sub = subcommands.add_parser(name, help=summary, description=about, allow_abbrev=False)
        return sub.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(
        name: str, run: Callable[[argparse.Namespace], None], summary: str, of: Any = subcommands
    ) -> Parser:
        sub: Parser = of.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        sub.set_defaults(run=run)
        if name != "demo":
            sub.add_argument("project", metavar="PROJECT", type=Path, help="the project's folder")
        sub.add_argument("--device", help=device_help, default=argparse.SUPPRESS)
        return sub

    def server_flags(sub: Parser) -> None:
        port_help = "default: the first free one from 8501"
        sub.add_argument("--port", metavar="N", type=_whole(1, 65535), help=port_help)
        sub.add_argument("--no-browser", action="store_true", help="do not open a browser")

    def json_flag(sub: Parser) -> None:
        sub.add_argument("--json", action="store_true", help="print JSON instead of CSV")

    demo = command("demo", serving.demo, "open the app on a project that builds itself")
    demo.add_argument("--dir", metavar="PROJECT", type=Path, help="default: ~/.dlprio/demo")
    server_flags(demo)

    init = command("init", commands.init, "create a project; with no flags, an empty one")
    init.add_argument("--train", metavar="SRC", help="labelled data, searched for faults")
    init.add_argument("--pool", metavar="SRC", help="new data, searched for failures")
    init.add_argument(
        "--model", metavar="SPEC", help="file.py:name, timm:NAME, hf:NAME, ... or a saved model"
    )
    init.add_argument("--weights", metavar="FILE", help="a .safetensors file or a state dict")
    embedder_help = "timm:NAME, hf:NAME, byol or none; default: one that suits the inputs"
    init.add_argument("--embedder", metavar="NAME", help=embedder_help)
    init.add_argument("--classes", metavar="A,B,...", help="names, in the model's output order")
    first_help = "the number of the first class, if labels are numbers; default: 0"
    init.add_argument("--first-label", type=int, choices=(0, 1), default=0, help=first_help)
    for split in SPLITS:
        joined_help = f"a table of id and label for {split}, if its source lacks them"
        init.add_argument(f"--{split}-labels", metavar="FILE", help=joined_help)
    init.add_argument(
        "--trust", action="store_true", help="load a saved model, which runs its code"
    )
    for flag, form, about in (
        ("size", "H[,W]", "stretch images to this size"),
        ("mean", "M[,M,M]", "subtract this from pixels in 0..1"),
        ("std", "S[,S,S]", "then divide by this"),
    ):
        init.add_argument(f"--{flag}", metavar=form, type=_numbers, default=[], help=about)
    init.add_argument("--transform", metavar="SPEC", help="file.py:name, from PIL image to tensor")
    layer_help = "the layer whose output is the features; default: the input of the last"
    init.add_argument("--feature-layer", metavar="NAME", default="", help=layer_help)
    init.add_argument("--id-column", metavar="NAME", default="", help="default: detected")
    init.add_argument("--task", choices=get_args(Task), default="auto", help="default: auto")
    init.add_argument("--tokenizer", metavar="SPEC", help="for text: file.py:name or hf:NAME")
    init.add_argument("--loss", metavar="SPEC", help="file.py:name of loss(outputs, targets)")
    for flag, about in (("input", "of files or text"), ("label", "of labels or targets")):
        column_help = f"a table's column(s) {about}; default: detected"
        init.add_argument(f"--{flag}-column", metavar="A,B,...", default="", help=column_help)
    rate_help = "for audio: what the model takes; default: the clips' commonest"
    init.add_argument("--sample-rate", metavar="HZ", type=_whole(1), default=0, help=rate_help)
    seconds_help = "for audio: cut or pad each clip to this length; default: its own"
    init.add_argument("--seconds", metavar="S", type=float, default=0, help=seconds_help)

    scan = command("scan", commands.scan, "read the sources and compute the signals")
    scan.add_argument("--mutants", action="store_true", help="also train DFauLo's mutants (slow)")
    keep_help = "keep the verdicts of items whose input or class has changed"
    scan.add_argument("--keep-by-id", action="store_true", help=keep_help)
    detach_help = "go on without the verdicts that a change detaches"
    scan.add_argument("--detach", action="store_true", help=detach_help)
    ray_help = "spread the work over the Ray cluster at HOST:PORT, or auto; needs the ray extra"
    scan.add_argument("--ray", metavar="ADDRESS", help=ray_help)

    serve = command("serve", serving.serve, "open the app on a project")
    host_help = "default: 127.0.0.1; any other, such as 0.0.0.0, needs an account"
    serve.add_argument("--host", metavar="H", default="127.0.0.1", help=host_help)
    root_help = "a folder in which engineers may name paths, beside the project's; repeat it"
    serve.add_argument(
        "--root", metavar="DIR", type=Path, action="append", default=[], help=root_help
    )
    server_flags(serve)

    split_help = "pool searches a labelled test set for faults"
    rank = command("rank", commands.rank, "print a queue, most suspicious first")
    rank.epilog = _methods()
    rank.add_argument("--queue", required=True, choices=list(RANKERS), help="which queue")
    rank.add_argument("--method", metavar="NAME", default="fused", help="default: fused")
    rank.add_argument("--split", choices=SPLITS, help=split_help)
    rank.add_argument("--top", metavar="N", type=_whole(0), help="only the first N items")
    json_flag(rank)

    simulate = command("simulate", commands.simulate, "score methods against known truth")
    simulate.epilog = _methods()
    simulate.add_argument(
        "--queue", choices=list(RANKERS), default="failures", help="default: failures"
    )
    simulate.add_argument("--split", choices=SPLITS, help=split_help)
    truth_help = "a table of id and label; default: the pool's own labels, hidden from the rankers"
    simulate.add_argument("--truth", metavar="FILE", type=Path, help=truth_help)
    method_help = "repeat it, or use commas; default: every method that is ready and quick"
    simulate.add_argument("--method", metavar="NAME", action="append", default=[], help=method_help)
    labelled_help = "the share of the pool's truth that the rankers start with; default: 0"
    simulate.add_argument("--labelled", metavar="SHARE", type=_share, default=0, help=labelled_help)
    budget_help = "reviews per method; default: as many as there are finds, or a fifth for faults"
    simulate.add_argument("--budget", metavar="N", type=_whole(0), help=budget_help)
    json_flag(simulate)

    repair = command("repair", commands.repair, "fine-tune a copy on the corrected labels")
    held_help = "held-out labels for the pool, as a table of id and label; default: its own"
    repair.add_argument("--truth", metavar="FILE", type=Path, help=held_help)
    repair.add_argument("--epochs", metavar="N", type=_whole(1), help="default: mutants.epochs")
    out_help = "a new .safetensors file; default: one in the project's repairs folder"
    repair.add_argument("--out", metavar="FILE", type=Path, help=out_help)
    json_flag(repair)

    export = command("export", commands.export, "write corrected labels and confirmed failures")
    export.add_argument(
        "--out", metavar="PATH", type=Path, required=True, help="a folder, or one file"
    )
    format_help = f"{', '.join(FORMATS)}; default: by the suffix of --out, else csv"
    export.add_argument("--format", metavar="NAME", help=format_help)
    one_help = "only this split; default: both, or train for a format that holds one"
    export.add_argument("--split", choices=SPLITS, help=one_help)
    export.add_argument("--queue", choices=list(RANKERS), help="for label-studio: which queue")
    export.add_argument("--top", metavar="N", type=_whole(1), help="for label-studio: the first N")
    export.add_argument("--force", action="store_true", help="overwrite files that exist")

    taken = command("import", commands.import_answers, "take in labels as verdicts")
    file_help = "a table of id and label, or Label Studio's JSON export"
    taken.add_argument("file", metavar="FILE", type=Path, help=file_help)
    taken.add_argument("--split", choices=SPLITS, help="default: the one that has the ids")
    taken.add_argument("--annotator", metavar="NAME", help="default: as the file says")

    status = command("status", results.status, "print each queue's counts and estimates")
    gate_help = "exit with 1 unless the audits show that the model's accuracy reaches this"
    status.add_argument("--fail-under", metavar="ACCURACY", type=_accuracy, help=gate_help)
    strict_help = "hold the low end of the 95%% interval to that too"
    status.add_argument("--strict", action="store_true", help=strict_help)
    json_flag(status)

    report = command("report", results.report, "write the results as one HTML file")
    report.add_argument("--out", metavar="FILE", type=Path, help="default: PROJECT/report.html")

    versions = command(
        "versions", results.versions, "hold versions of a model against the verdicts"
    )
    versions.add_argument("--model", metavar="SPEC", help="add this model as a version")
    versions.add_argument("--weights", metavar="FILE", help="add these weights as a version")
    outputs_help = "add a version from its outputs on the pool, or a table of id and class"
    versions.add_argument("--outputs", metavar="FILE", help=outputs_help)
    name_help = "for the version added, or else the current one; default: its file's"
    versions.add_argument("--name", metavar="NAME", default="", help=name_help)
    json_flag(versions)
    held_out_help = "vouch that the model was not trained on any verdict on the pool"
    for sub in (scan, status, versions):
        sub.add_argument("--held-out", action="store_true", help=held_out_help)

    monitor = family("monitor", "calibrate the runtime monitors, and save them for production")
    guard = command("export", monitors.export, "calibrate and save a file for a Guard", monitor)
    guard.add_argument(
        "--out", metavar="FILE", type=Path, help="default: PROJECT/guard.safetensors"
    )
    json_flag(command("relations", monitors.relations, "print each one's false alarms", monitor))

    traced = family("traces", "study a recurrent model as a Markov chain")
    build = command("build", traces.build, "profile the model, and trace every item", traced)
    build.add_argument("--k", metavar="K", type=_whole(1, 8), help="principal axes; at first 3")
    build.add_argument("--m", metavar="M", type=_whole(1), help="intervals per axis; at first 10")
    build.add_argument(
        "--prism", metavar="OUT", type=Path, help="also write OUT.tra, .sta and .lab"
    )
    covered = command(
        "coverage", traces.coverage, "print how much of the chain a split visits", traced
    )
    covered.add_argument("--split", choices=SPLITS, help="default: the pool, if there is one")
    edge_help = "boundary coverage counts cells this near to profiled ones; default: 1"
    covered.add_argument("--boundary", metavar="N", type=_whole(1, 5), default=1, help=edge_help)
    detect = command("detect", traces.detect, "fit and score the adversarial detector", traced)
    top_help = "print the N items that look most adversarial instead"
    detect.add_argument("--top", metavar="N", type=_whole(0), help=top_help)
    fuzz = command("fuzz", traces.fuzz, "run coverage-guided testing", traced)
    fuzz.add_argument("--seconds", metavar="S", type=_whole(1), default=60, help="default: 60")
    fuzz.add_argument(
        "--seeds", metavar="N", type=_whole(1, 10_000), default=100, help="default: 100"
    )
    guide_help = "the coverage to raise; default: transitions"
    fuzz.add_argument("--guide", choices=get_args(Guide), default="transitions", help=guide_help)
    for sub in (build, covered, detect, fuzz):
        json_flag(sub)

    users = family("user", "manage who may sign in; passwords are asked for, or read from stdin")

    def about_one(name: str, run: Callable[[argparse.Namespace], None], summary: str) -> Parser:
        sub = command(name, run, summary, users)
        sub.add_argument("name", metavar="NAME", help="the person's name")
        return sub

    role_help = "default: engineer for the first account, then annotator"
    added = about_one("add", team.add, "make an account")
    added.add_argument("--role", choices=get_args(Role), help=role_help)
    json_flag(command("list", team.listing, "print the accounts", users))
    about_one("password", team.password, "set a new password")
    changed = about_one("role", team.role, "change what a person may do")
    changed.add_argument("role", choices=get_args(Role), help="annotators only review")
    about_one("sign-out", team.sign_out, "end a person's sign-ins")
    about_one("remove", team.remove, "remove an account, and keep its verdicts")
    withdrawn = about_one("withdraw", team.withdraw, "stop a person's verdicts from counting")
    withdrawn.add_argument("--undo", action="store_true", help="let them count again")

    backup = command(
        "backup", team.backup, "save verdicts and settings as a zip, also while serving"
    )
    saved_help = "a new .zip, or a folder for one; default: this folder"
    backup.add_argument("--out", metavar="PATH", type=Path, help=saved_help)
    restore = command("restore", team.restore, "make a project from a backup")
    restore.add_argument("file", metavar="FILE", type=Path, help="the backup")
    restore.add_argument(
        "--force", action="store_true", help="move a present project's files aside"
    )
    restore.add_argument("--trust", action="store_true", help="let the backup's code run")
    command("trust", team.trust, "let the code that came with a restored backup run")
    return parser
