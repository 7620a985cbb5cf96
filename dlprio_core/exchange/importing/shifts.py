"""Noticing that rows have moved since an export that names its items by row number alone."""

from collections.abc import Sequence
from functools import cache

from dlprio_core.core.labels import LabelTexts
from dlprio_core.exchange.importing.edits import Claim
from dlprio_core.exchange.importing.history import History
from dlprio_core.exchange.importing.locating import Location
from dlprio_core.exchange.importing.statement import quoted, refusal
from dlprio_core.exchange.importing.vocabulary import Vocabulary
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore


def check_unmoved(
    signals: SignalStore,
    claims: Sequence[tuple[Claim, Location]],
    histories: dict[str, History],
    words: Vocabulary,
) -> None:
    """Refuse the file if any row, edited or not, describes another item than its number has now."""

    @cache
    def predictions(name: str) -> LabelTexts | None:
        outputs = signals.lookup(OUTPUTS, name)
        return None if outputs is None else outputs.predictions.texts()

    def same(then: str, now: str | None, name: str) -> bool:
        meant = [words.meaning(text, False, name) for text in (words.as_exported(then), now or "")]
        return meant[0] == meant[1] or words.format.are_close(then, now or "")

    def sign_of_a_move(claim: Claim, name: str, row: int) -> str:
        statement, given, predicted = claim.statement, histories[name].given, predictions(name)
        item, said = statement.item, (statement.choices or [""])[0]
        # The source may have taken the row's correction since.
        if item.given and not any(same(text, given[row], name) for text in (item.given, said)):
            return f"had the given_label {quoted(item.given)}, but now has another"
        guess = "" if item.given else item.predicted
        if guess and predicted is not None and not same(guess, predicted[row], name):
            return f"was predicted as {quoted(guess)}, but now is not"
        answer = words.meaning(said, statement.special, name) if claim.role == "copy" else None
        if answer and histories[name].was_another_items(item.id, row, answer):
            return "has a verdict that now belongs to another row"
        return ""

    for claim, location in claims:
        statement = claim.statement
        is_ours = statement.exported.current if statement.exported else statement.item.is_task
        if location.by_number and is_ours:
            signs = [sign_of_a_move(claim, *place) for place in location.places] or ["has gone"]
            if all(signs):
                raise refusal(
                    statement.where,
                    f"item {statement.item.name} {signs[0]}. The file names items only by row "
                    "number, and the rows seem to have moved. Export again and repeat the edits; "
                    "or, if no row has moved, import a table of just the edited ids and labels.",
                )
