"""The arguments and options that commands share, and the means to declare others."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Context, Option

from dlprio_core.cli.output import ProgressLine
from dlprio_core.session import Session


def _refuse_flags(value: Any) -> Any:
    """Refuse `--out --force`, which Typer would read as a file called "--force"."""
    for word in map(str, value if isinstance(value, list) else [value]):
        if word.startswith("--") or word == "-h":
            raise BadParameter(f"it needs a value, but {word} follows it")
    return value


def option(metavar: str, help: str, **settings: Any) -> Any:
    """Declare an option that takes a value. Paths are left for the command to check."""
    return Option(metavar=metavar, help=help, readable=False, callback=_refuse_flags, **settings)


def choice(choices: Collection[str], help: str) -> Any:
    """Declare an option that takes one of a registry's names, for which there is no Literal."""

    def parse(text: str) -> str:
        if text not in choices:
            raise BadParameter(f"{text} is not one of {', '.join(choices)}")
        return text

    return option(f"<{'|'.join(choices)}>", help, parser=parse, autocompletion=lambda: choices)


def whole(help: str, lowest: int = 1, highest: int = 10**12, metavar: str = "N") -> Any:
    """Declare an option that takes a whole number in a range."""

    def parse(text: str | int) -> int:
        if not str(text).isdecimal() or not lowest <= int(text) <= highest:
            limit = f"from {lowest} to {highest}" if highest < 10**12 else f"of at least {lowest}"
            raise BadParameter(f"{text} is not a whole number {limit}")
        return int(text)

    return option(metavar, help, parser=parse)


def accuracy(text: str) -> float:
    """Read an accuracy, where 0.9, 90% and 90 are the same."""
    text = str(text)  # a default comes as it is
    with suppress(ValueError):
        number = float(text.removesuffix("%"))
        if 0 <= number <= 100:
            return round(number / 100, 12) if text.endswith("%") or number > 1 else number
    raise BadParameter(f"{text} is not an accuracy, such as 0.9 or 90%")


def _device(context: Context, device: str | None) -> str | None:
    """Return the command's --device, or else the one given before the command's name."""
    return context.find_root().params.get("device") if device is None else _refuse_flags(device)


Project = Annotated[Path, Argument(metavar="PROJECT", help="the project's folder", readable=False)]
AsJson = Annotated[bool, Option("--json", help="print JSON instead of CSV")]
HeldOut = Annotated[
    bool,
    Option("--held-out", help="vouch that the model was not trained on any verdict on the pool"),
]
Device = Annotated[
    str | None,
    Option(
        metavar="DEVICE",
        help="auto, cpu, mps, cuda or cuda:N, for this run",
        callback=_device,
        autocompletion=lambda: ["auto", "cpu", "mps", "cuda"],
    ),
]


def open_session(project: Path, device: str | None) -> Session:
    """Open a project, with its progress shown on standard error."""
    return Session(project, ProgressLine(), device)
