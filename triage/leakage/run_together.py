"""Parts words that have run together, as they do in text taken from a PDF."""

from collections.abc import Collection

FEWEST_LETTERS, MOST_LETTERS = 7, 80
_SHORT_WORDS = frozenset(["at", "by", "he", "in", "is", "no", "of", "on", "to"])
"""Any other word of two letters would be found inside too many names."""


def parted(word: str, known: Collection[str]) -> list[str]:
    """The fewest known words that spell an unknown one, or else the word itself. End to end, they are `word`.

    >>> parted("Waskilled ", {"was", "killed", "skilled"})
    ['Was', 'killed ']
    """
    letters = word.strip().lower()
    is_candidate = FEWEST_LETTERS <= len(letters) <= MOST_LETTERS and letters.isascii() and letters.isalpha()
    if not is_candidate or letters in known:
        return [word]
    # For each place that known words can reach, where those words start.
    reached: dict[int, list[int]] = {0: []}
    for end in range(2, len(letters) + 1):
        ways = [
            [*starts, start]
            for start, starts in reached.items()
            if letters[start:end] in (known if end - start > 2 else _SHORT_WORDS)
        ]
        if ways:
            reached[end] = min(ways, key=len)
    indent = len(word) - len(word.lstrip())
    cuts = [indent + start for start in reached.get(len(letters), [])[1:]]
    return [word[start:end] for start, end in zip([0, *cuts], [*cuts, len(word)], strict=True)]
