"""Which items to show, and in what order. A URL's query holds it."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dlprio_core.core.errors import DlprioError

Words = Annotated[str, Field(max_length=1000)]
NO_LABEL = "(none)"


class View(BaseModel):
    """An item must pass every filter, by having any one of that filter's values."""

    model_config = ConfigDict(frozen=True)

    split: str = ""
    label: tuple[str, ...] = ()
    """With the verdicts applied."""
    given: tuple[str, ...] = ()
    predicted: tuple[str, ...] = ()
    status: tuple[str, ...] = ()
    annotator: tuple[str, ...] = ()
    mark: tuple[str, ...] = ()
    """A feature's mark, such as a monitor verdict, or a flaw of the input."""
    column: str = ""
    value: tuple[str, ...] = ()
    """Of that column of the metadata."""
    id: Words = ""
    """A whole id, or else a part of one."""
    selection: str = ""
    """The key of a stored set."""
    title: Words = ""
    """What that set is."""
    search: Words = ""
    by: Literal["words", "meaning"] = "words"
    like: str = ""
    """The id of an item, which comes first, followed by those most like it."""
    sort: str = ""
    """The name of a score, whose highest come first. It outranks the order of a search."""
    reverse: bool = False

    @classmethod
    def of_query(cls, pairs: Iterable[tuple[str, str]]) -> Self:
        fields: dict[str, Any] = {}
        for name, value in pairs:
            if field := cls.model_fields.get(name):
                is_list = get_origin(field.annotation) is tuple
                fields[name] = (*fields.get(name, ()), value) if is_list else value
        return cls.of(**fields)

    @classmethod
    def of(cls, **fields: Any) -> Self:
        try:
            return cls(**fields)
        except ValidationError as error:
            first = error.errors()[0]
            raise DlprioError(f"`{first['loc'][0]}` cannot be used: {first['msg']}.") from None

    def changed(self, **fields: Any) -> Self:
        return self.of(**self.model_dump() | fields)

    def query(self) -> dict[str, list[str]]:
        fields = self.model_dump(exclude_defaults=True).items()
        return {k: list(v) if isinstance(v, tuple) else [str(v)] for k, v in fields}
