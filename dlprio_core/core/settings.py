"""`project.toml`: its schema, and reading and writing it without losing a user's comments."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import tomlkit
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeFloat,
    NonNegativeInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_serializer,
)
from pydantic_core import PydanticCustomError

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import write_atomically
from dlprio_core.core.task import DEFAULT_TASK, tasks

FILE_NAME = "project.toml"
FORMAT = 2
SPLITS = ("train", "pool")
ROUNDS = "rounds"
"""The project's folder of the models that dlprio has trained."""
GENERATED = "finds"
"""The folder of what guided testing found. It is read and reviewed like a split, but not ranked."""
FIRST_AUDIT_SHARE = 0.1
DEFAULT_EMBEDDER = "timm:resnet18.a1_in1k"


def _known_task(name: str) -> str:
    if name != "auto" and name not in tasks():
        raise PydanticCustomError("task", f"Use auto, {' or '.join(tasks())}")
    return name


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name or "utf-8")
    except (LookupError, ValueError):
        raise PydanticCustomError("encoding", "Use a name such as cp1252, gbk or utf-8") from None
    return name


def _in_a_list(value: Any) -> Any:
    return [value] if isinstance(value, int | float) else value


OneOrMore = BeforeValidator(_in_a_list)
"""Marks a list of numbers that may be written as a single one."""
TaskName = Annotated[str, AfterValidator(_known_task)]
ClassFolder = Literal["auto", "outer", "inner", "path"]
Layer = Literal["input", "hidden", "output"]
Loader = Literal["upright", "torchvision", "raw"]
Count = Annotated[int, Field(gt=0)]
Positive = Annotated[float, Field(gt=0)]
PositiveShare = Annotated[float, Field(gt=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_serializer(mode="wrap")
    def _whole_numbers(self, dump: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        """Write 0.0 as 0, since the two are one setting and must give one cache key."""
        values = dump(self).items()
        return {k: int(v) if isinstance(v, float) and v.is_integer() else v for k, v in values}


class SourceSettings(Section):
    source: str = ""
    labels: str = ""
    predictions: str = ""
    id_column: str = ""
    input_column: str = ""
    label_column: str = ""
    sheet: str = ""
    class_folder: ClassFolder = "auto"
    pixel_range: Annotated[list[FiniteFloat], OneOrMore] = []

    @field_validator("pixel_range")
    @classmethod
    def _black_below_white(cls, values: list[float]) -> list[float]:
        values = [0.0, *values] if len(values) == 1 else values
        if values and (len(values) > 2 or values[0] >= values[1]):
            raise PydanticCustomError(
                "range", "Give the value of black, then a larger one of white"
            )
        return values


class Reading(SourceSettings):
    """All the settings on which reading a source depends."""

    split: str = "train"
    """Which part to take of a source that has several."""
    task: TaskName = "auto"
    not_tasks: list[str] = []
    """It is not to be recognised as one of these."""
    first_label: int = 0
    telling_classes: list[str] = []
    """The configured classes that look like several labels, or all if they are a scheme's tags."""
    marks_as_classes: list[str] = []
    """The usual marks of no label that `classes` lists. Other classes have no bearing."""
    unlabelled: list[str] = []
    encoding: str = ""


class ModelSettings(Section):
    spec: str = ""
    weights: str = ""
    weights_key: str = ""
    output: str = ""
    pair: Literal["auto", "yes", "no"] = "auto"
    search_path: str = ""
    trust: bool = False
    transform: str = ""
    loader: Loader = "upright"
    feature_layer: str = ""
    tokenizer: str = ""
    loss: str = ""
    sample_rate: Annotated[int, Field(ge=0, le=768_000)] = 0
    seconds: Annotated[float, Field(ge=0, le=3600)] = 0
    size: Annotated[list[Count], Field(max_length=2), OneOrMore] = []
    channels: Literal[0, 1, 3] = 0
    mean: Annotated[list[float], Field(max_length=3), OneOrMore] = []
    std: Annotated[list[Positive], Field(max_length=3), OneOrMore] = []


class EmbedderSettings(Section):
    name: str = "auto"
    size: NonNegativeInt = 0
    epochs: Count = 30
    minutes: Annotated[float, Field(ge=0, le=10_000)] = 15
    search: str = "hf:google/siglip-base-patch16-224"


class ReviewSettings(Section):
    batch_size: Annotated[int, Field(gt=0, le=2000)] = 200
    audit_share: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] = "auto"
    held_out: bool = False
    mode: Literal["find", "measure"] = "find"
    failures_method: str = "fused"
    faults_method: str = "fused"
    labels_method: str = "fused"
    pinned: Annotated[list[str], Field(max_length=10)] = []

    def audits(self, share: float | None = None) -> int:
        """Return how many of a batch's items are audit items; by default, of the first batch's."""
        first = FIRST_AUDIT_SHARE if self.audit_share == "auto" else self.audit_share
        return int((first if share is None else share) * self.batch_size + 0.5)


class TeamSettings(Section):
    overlap: Annotated[int, Field(ge=1, le=25)] = 1
    quorum: NonNegativeInt = 0
    adaptive: bool = False
    doubt: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    ties: Literal["adjudicate", "first"] = "adjudicate"
    blind: bool = False
    lease_minutes: Annotated[float, Field(gt=0, le=525_600)] = 60
    sign_in_hours: Annotated[float, Field(gt=0, le=8760)] = 168
    guidelines: Annotated[str, Field(max_length=20_000)] = ""

    @field_validator("quorum")
    @classmethod
    def _within_reach(cls, quorum: int, info: ValidationInfo) -> int:
        if quorum > info.data.get("overlap", quorum):
            raise PydanticCustomError("quorum", "It cannot be more than team.overlap")
        return quorum


class MutantSettings(Section):
    epochs: Count = 10
    learning_rate: Positive = 1e-3
    batch_size: Count = 64
    optimiser: Literal["sgd", "adam", "adamw"] = "sgd"
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegativeFloat = 0
    last_layers: NonNegativeInt = 0
    alpha: Annotated[float, Field(gt=0, lt=0.5)] = 0.05


class TrainingSettings(Section):
    """0 leaves a value to be chosen by the size of the model and the data."""

    epochs: NonNegativeInt = 0
    learning_rate: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    batch_size: Count = 32
    last_layers: NonNegativeInt = 0


class DFauLoSettings(Section):
    mutants: Annotated[list[Layer], Field(min_length=1)] = list(get_args(Layer))


class TestRankSettings(Section):
    neighbours: Count = 100
    epochs: Count = 600
    graph: Literal["approximate", "exact"] = "approximate"
    contextual_only: bool = False
    seed_from_train: bool = False


class BoxSettings(Section):
    layer: Literal["logits", "features"] = "logits"
    tau: Annotated[float, Field(ge=0, le=1)] = 0
    enlargement: NonNegativeFloat = 0
    score: Literal["gini", "entropy"] = "gini"
    zero: NonNegativeFloat = 0.01


class RelationSettings(Section):
    use: Literal["auto"] | list[str] = "auto"
    strengths: dict[str, FiniteFloat] = {}
    own: str = ""
    false_alarms: Annotated[float, Field(ge=0, le=1)] = 0.05
    tolerance: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0


class TraceSettings(Section):
    k: Annotated[int, Field(ge=1, le=8)] = 3
    m: Count = 10
    layer: str = ""
    states: str = ""
    references: Count = 50
    attacked: Annotated[int, Field(ge=20)] = 1000
    epsilons: Annotated[list[PositiveShare], Field(min_length=1)] = [0.03, 0.1]
    model: str = ""
    weights: str = ""


class DropoutSettings(Section):
    passes: Count = 20


class Cost(Section):
    """An empty class name stands for any class."""

    predicted: str = ""
    true: str = ""
    cost: Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Settings(Section):
    format: int = FORMAT
    task: TaskName = "auto"
    classes: list[str] = []
    first_label: Literal[0, 1] = 0
    unlabelled: list[str] = []
    encoding: Annotated[str, AfterValidator(_known_encoding)] = ""
    landmarks: Literal["auto", "pixels", "fractions", "none"] = "auto"
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    train: SourceSettings = SourceSettings()
    pool: SourceSettings = SourceSettings()
    model: ModelSettings = ModelSettings()
    embedder: EmbedderSettings = EmbedderSettings()
    review: ReviewSettings = ReviewSettings()
    team: TeamSettings = TeamSettings()
    mutants: MutantSettings = MutantSettings()
    training: TrainingSettings = TrainingSettings()
    dfaulo: DFauLoSettings = DFauLoSettings()
    testrank: TestRankSettings = TestRankSettings()
    boxes: BoxSettings = BoxSettings()
    relations: RelationSettings = RelationSettings()
    traces: TraceSettings = TraceSettings()
    dropout: DropoutSettings = DropoutSettings()
    costs: list[Cost] = []

    def source(self, split: str) -> Reading:
        if split == GENERATED:
            return Reading(source=GENERATED, label_column="none", task=DEFAULT_TASK)
        source = {"train": self.train, "pool": self.pool}[split]
        shared = self.model_dump(include={"task", "first_label", "unlabelled", "encoding"})
        marks = [name for name in self.classes if name.casefold() in ("-1", "nan")]
        are_tags = "O" in self.classes
        shared["telling_classes"] = [n for n in self.classes if are_tags or set(n) & set(",;|#/ ")]
        return Reading(**source.model_dump(), **shared, split=split, marks_as_classes=marks)

    def bearing_on_results(self) -> dict[str, Any]:
        """Return all settings but those that say only where work runs and how it is shared."""
        return self.model_dump(exclude={"review", "team", "device", "training"})

    def changed(self, changes: dict[str, Any]) -> "Settings":
        """Return a validated copy. A section in `changes` needs only the keys that change."""
        values = self.model_dump()
        for name, value in changes.items():
            both_tables = isinstance(values.get(name), dict) and isinstance(value, dict)
            values[name] = values[name] | value if both_tables else value
        return _validate(values, "Settings")


def _validate(values: dict[str, Any], where: str) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        # Where a setting may be of several types, the place ends in the one that was tried.
        parts = [part for part in first["loc"] if isinstance(part, str)]
        name = ".".join(p for p in parts if not p.startswith(("constrained-", "literal[")))
        if first["type"] == "extra_forbidden":
            raise DlprioError(f'{where}: "{name}" is not a setting. Check its spelling.') from None
        if first["type"] == "missing":
            raise DlprioError(f"{where}: {name} is missing.") from None
        raise DlprioError(f"{where}: {name} is {first['input']!r}. {first['msg']}.") from None


def load(folder: Path) -> Settings:
    path = folder / FILE_NAME
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        raise DlprioError(
            f"{folder} is not a project: it has no {FILE_NAME}. Create one with `dlprio init`."
        ) from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DlprioError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    if isinstance(values.get("format"), int) and values["format"] > FORMAT:
        raise DlprioError(f"{path} was written by a newer dlprio. Upgrade dlprio to open it.")
    return _validate(_migrated(values), str(path))


def _migrated(values: dict[str, Any]) -> dict[str, Any]:
    """Bring the values of an earlier format up to date."""
    if values.get("format") == 1:
        # Its texts were read as Windows-1252. Any other guess would part them from their verdicts.
        return {"encoding": "cp1252"} | values | {"format": 2}
    return values


def save(folder: Path, settings: Settings) -> None:
    """Write what differs from the defaults, and update what the file already states."""
    path = folder / FILE_NAME
    header = "# A dlprio project. Edit freely; docs/settings.md lists every setting.\n"
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else header)
    document["format"] = FORMAT
    costs = [rule.model_dump(exclude_defaults=True) for rule in settings.costs]
    _update(document, settings.model_dump() | {"costs": costs}, Settings().model_dump())
    write_atomically(path, tomlkit.dumps(document).encode())


def _update(table: Any, values: dict[str, Any], defaults: dict[str, Any]) -> None:
    for name, value in values.items():
        if name not in table and value == defaults[name]:
            continue
        if isinstance(value, dict) and defaults[name]:
            _update(table.setdefault(name, tomlkit.table()), value, defaults[name])
        elif table.get(name) != value:
            table[name] = value


def absolute_path(path: str | Path) -> Path:
    """Resolve a path, except for a last link whose suffix its target lacks: that is the format."""
    named = Path(path).expanduser()
    real = named.resolve()
    if named.suffix and named.suffix.lower() != real.suffix.lower() and real.is_file():
        return named.parent.resolve() / named.name
    return real


def stored_path(path: str | Path, folder: Path) -> str:
    """Write a path for the settings: relative if it lies in the project, and else absolute."""
    absolute, root = absolute_path(path), folder.resolve()
    return absolute.relative_to(root).as_posix() if root in absolute.parents else str(absolute)


def resolved_path(stored: str, folder: Path) -> Path:
    return folder / Path(stored).expanduser()
