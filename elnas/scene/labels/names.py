"""Matches classes by name, wherever two sides both have names."""

import re
import unicodedata
from collections.abc import Collection, Mapping

from elnas.errors import ElnasError, Option
from elnas.progress import log

# What tools write for a class that nobody named, such as "class 3", "ROI #2" or "Unclassified".
PLACEHOLDER = re.compile(
    r"((class|region|roi|label|category|cluster|value)[ _#:-]*)?\d+|unclassified|"
)
WHOLE_NUMBER = re.compile(r"-?\d{1,9}")
BACKGROUND = "background"  # also the default name of the --background class, so it never conflicts


def folded(name: str) -> str:
    """Return a name without the differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def real_names(names: Mapping[int, str]) -> dict[int, str]:
    """Return the folded names by id, without placeholders."""
    return {key: folded(n) for key, n in names.items() if not PLACEHOLDER.fullmatch(folded(n))}


def match_ids(
    ids: Collection[int],
    names: Mapping[int, str],
    reference: Mapping[int, str],
    sides: tuple[object, object],
    taken: Collection[int] = (),
) -> dict[int, int]:
    """Return, for each of `ids`, the id that the same class has in `reference`.

    A class whose name the reference has gets that id. Any other keeps its id, or gets a new one if
    that id stands for another class there.

    Args:
        ids: The ids to match.
        names: Their names, where they have any.
        reference: The other side's names by id.
        sides: What a message calls this side and the other.
        taken: More ids that a new one must not be.

    Raises:
        ElnasError: An id has two names, and neither side knows the other's. That could be one
            class or two.
    """
    own = real_names(names)
    theirs = real_names(reference)
    matched = {}
    for key in ids:
        same_name = [other for other, name in theirs.items() if name == own.get(key)]
        if len(same_name) > 1 and key not in same_name:
            raise ElnasError(
                f"'{names[key]}' of {sides[0]} could be any of the ids {same_name} of {sides[1]}. "
                "Give each class a name of its own."
            )
        if same_name:
            matched[key] = key if key in same_name else same_name[0]
    used = set(matched.values())
    last_id = max([*ids, *reference, *taken], default=0)
    for key in sorted(set(ids) - set(matched)):
        differs = key in own and key in theirs and BACKGROUND not in (own[key], theirs[key])
        if differs and theirs[key] not in own.values():
            raise ElnasError(
                f"Id {key} is '{names[key]}' in {sides[0]} and '{reference[key]}' in {sides[1]}. "
                "If they are one class, give it one name; if they are two, give them two ids."
            )
        if differs or key in used:
            last_id += 1
            matched[key] = last_id
        else:
            matched[key] = key
    return matched


def number_names(
    drawn: Collection[str], known: Mapping[int, str], table: Mapping[int, str]
) -> dict[str, int]:
    """Return an id for each class name of a drawing.

    It is the id in `known`; else the one in `table`, unless `known` gives that to another name;
    else the next free one, by alphabet. A number among the names is the known class of that id.
    """
    named = real_names(known)
    ids = {str(key): key for key in (*known, *table)}
    ids |= {folded(name): key for key, name in table.items() if key not in named}
    ids |= {folded(name): key for key, name in known.items()}
    last_id = max([*known, *table], default=0)
    for name in sorted(drawn):
        if folded(name) not in ids:
            last_id += 1
            ids[folded(name)] = last_id
    return {name: ids[folded(name)] for name in drawn}


def names_by_id(ids: Mapping[int | str, int]) -> dict[int, str]:
    """Invert the result of `resolve_classes`, for the classes that were given by name."""
    return {key: value for value, key in sorted(ids.items(), key=str) if isinstance(value, str)}


def resolve_classes(
    values: Collection[int | str], known: Mapping[int, str], source: object, known_by: object
) -> dict[int | str, int]:
    """Return the id of each class that a user filled in, as an id or a name, in any mixture.

    A name that `known` lacks may be misspelt, so it gets a warning and the next free id. `known`
    has every class so far, with an empty name if it has none. Messages call the file of the values
    `source`, and the owner of `known` `known_by`.

    Raises:
        ElnasError: A name is new, and the known classes have no names to compare it with.
    """
    by_name = {folded(name): key for key, name in known.items()}
    names = {value for value in values if isinstance(value, str)}
    names -= {name for name in names if WHOLE_NUMBER.fullmatch(name) and name not in by_name}
    ids: dict[int | str, int] = {value: int(value) for value in values if value not in names}
    if new := sorted(name for name in names if folded(name) not in by_name):
        text = f"{source} has {', '.join(map(repr, new))}, which no class of {known_by} is called."
        if not set(real_names(known).values()) - {BACKGROUND}:
            raise ElnasError(
                f"{text} Those have only ids. Fill in ids, or say which id each name has with ",
                Option("class_names"),
                ".",
            )
        listing = ", ".join(repr(known[key]) for key in real_names(known))
        log.warning(f"{text} Each counts as one more class. If it is misspelt, use {listing}.")
    taken = dict.fromkeys(ids.values(), "")
    return {**ids, **number_names(names, {**taken, **known}, {})}  # type: ignore[dict-item]
