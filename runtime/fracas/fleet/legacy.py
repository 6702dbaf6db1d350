"""Orders for a box of release 0.3.0, which holds one verdict and one note for each record."""

from fracas.evidence import review
from fracas.evidence.record import MAX_NOTE, Action, Handling, Record


def create_handlings(on_box: Record, merged: Record) -> list[Handling]:
    """Return the next steps that bring `on_box` to the state of `merged`."""
    history = review.get_history(merged)
    real_verdicts = [e for e in review.get_keeping_entries(history) if e.kind == "judged"]
    handlings = []
    if merged.acknowledged and not on_box.acknowledged:
        handlings.append(Handling(action=merged.acknowledged))
    if real_verdicts and not on_box.kept and on_box.verdict != "real":
        # Only a verdict of real makes such a box keep the record. A later order corrects it.
        handlings.append(Handling(action=real_verdicts[-1].action, verdict="real"))
    elif merged.judged and merged.verdict != on_box.verdict:
        handlings.append(Handling(action=merged.judged, verdict=merged.verdict))
    note = _truncate_note(merged.note)
    if note and note != on_box.note:
        author = [entry.by for entry in history if entry.kind == "noted"][-1]
        # The box skips a handling that has the action of its current verdict.
        handlings.append(Handling(action=Action.now(author or "the fleet"), note=note))
    return handlings


def can_overwrite(handlings: list[Handling]) -> bool:
    return any(handling.verdict or handling.note for handling in handlings)


def _truncate_note(note: str) -> str:
    """Keep the newest whole lines that fit."""
    while len(note) > MAX_NOTE:
        note = note.partition("\n")[2]
    return note
