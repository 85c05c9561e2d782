"""The words by which comments, labels and values are told from the rest of a file."""

from collections.abc import Iterable

from biotrial.schema.words import WORDS, plain

# A line that begins so is a comment, but for a spreadsheet's error such as #DIV/0! or #N/A.
COMMENT = r"^#($|[^A-Z]|[A-Z][^A-Z/]|[A-Z]+(\s|:|$))"

# The words by which a column of a score file is known to hold the truth: whether each is mated.
BONA_FIDE_LABEL = {"bonafide"}
SPOOF = {"spoof", "fake", "attack"}
LABELS = {
    **dict.fromkeys(["target", "tgt", "genuine", "client", "mated", *BONA_FIDE_LABEL], True),
    **dict.fromkeys(["nontarget", "imp", "impostor", "imposter", "nonmated", *SPOOF], False),
    "gen": True,
    "same": True,
    "different": False,
}
ANY_WORD = frozenset(word for words in WORDS.values() for word in words)
# Not yes and no, or 1 and 0, which may as well be the truth.
RESULT_WORDS = WORDS["decision"].keys() - WORDS["mated"].keys()


def has_both_labels(rows: Iterable[Iterable[str]]) -> bool:
    return len({LABELS[word] for row in rows for word in map(plain, row) if word in LABELS}) > 1
