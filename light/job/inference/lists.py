"""Works out what the list columns of a log are: behaviours, organic results or plain bags."""

import numpy as np

from light.job.inference.traits import Column, words

HISTORY_WORDS = (
    "history hist liked clicked clicks seen viewed watched bought purchased recent past behavior "
    "behaviors behaviour behaviours seq sequence"
)
ORGANIC_WORDS = "organic serp natural results result"
MIN_LIKENESS = 0.5


def similar_column(column: Column, ad_ids: list[Column]) -> str | None:
    """The ad column that holds the same kind of id as this list, if there is one."""
    if column.has_fractions:
        return None
    scores = {ad.name: _likeness(column, ad) for ad in ad_ids if _could_lend(ad, column)}
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] >= MIN_LIKENESS else None


def _could_lend(ad: Column, column: Column) -> bool:
    """Without requests to go by, another column of the same history may pass for the ad's."""
    if not ad.is_list:
        return True
    return not (ad.named(HISTORY_WORDS) or np.array_equal(ad.lengths, column.lengths))


def _likeness(column: Column, ad: Column) -> float:
    """Shared values and a shared word in the names each count up to about a half, or more."""
    overlap = column.overlap(ad)
    if ad.is_number:  # only values that it clearly shares show it to be an id after all
        return 0.0 if column.is_number or len(column.distinct) < 20 else overlap - 0.2
    stems = [{word.rstrip("s")[:4] for word in words(c.name)} - {"id"} for c in (column, ad)]
    if stems[0] & stems[1]:
        return overlap + (0.5 if overlap else 0) + 0.1 * len(stems[0] & stems[1]) / len(stems[1])
    # Small integers overlap whatever they stand for, so they need the name as well.
    small = column.numbers is not None and len(column.distinct) < 20
    return 0.0 if small or column.is_number else overlap + 0.2 * (len(column.distinct) > 500)


def sequence_groups(
    lists: list[Column], groups: dict[str, str], likes: dict[str, str], by_evidence: bool
) -> dict[str, str]:
    """Picks one set of parallel lists as the history, and one as the organic results.

    With `by_evidence`, the lists in the ad group were seen to differ within a request.
    """
    families: dict[bytes, list[Column]] = {}
    for column in lists:
        if not (by_evidence and groups[column.name] == "ad"):
            key = bytes([column.named(ORGANIC_WORDS)]) + column.lengths.astype(np.int64).tobytes()
            families.setdefault(key, []).append(column)

    def named(family: list[Column], vocabulary: str) -> bool:
        return any(column.named(vocabulary) for column in family)

    def holds_items(family: list[Column]) -> bool:
        return any(column.name in likes for column in family)

    def fills_a_page(family: list[Column]) -> bool:
        return family[0].lengths.max() <= 30 and not named(family, HISTORY_WORDS)

    longest_first = sorted(families.values(), key=lambda family: -family[0].lengths.mean())
    organic = [family for family in longest_first if named(family, ORGANIC_WORDS)]
    history = [
        family
        for family in longest_first
        if not named(family, ORGANIC_WORDS)
        and not all(column.is_number for column in family)
        and (named(family, HISTORY_WORDS) or (holds_items(family) and not named(family, "query")))
    ]
    if not by_evidence:  # a short list with a plain name may as well be the ad's own tags
        history = [family for family in history if not fills_a_page(family)]
    history.sort(key=lambda family: not named(family, HISTORY_WORDS))
    organic += [family for family in history[1:] if fills_a_page(family)]

    chosen = {column.name: "user" for family in history[1:] for column in family}
    for group, candidates in (("history", history), ("organic", organic)):
        chosen |= {column.name: group for family in candidates[:1] for column in family}
    return chosen
