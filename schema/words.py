"""The words that people use for the log's values."""

import re
from collections.abc import Collection
from functools import lru_cache
from unicodedata import normalize

from biotrial.schema.vocabulary import (
    PAD_DECISION,
    TERMS,
    Acquisition,
    Decision,
    Kind,
    Mated,
    Outcome,
    Term,
)

# Stand-ins for an empty cell among numbers, times and coded words.
MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "nat", "null", "none", "nil"]
) | {"-", "--", "–", "—", ".", "?", "\\n", "unknown"}
# `NA`, `Nan` and `Nil` can be names, but these are nobody: as names they would make impostors.
NOBODY = frozenset(["n/a", "#n/a", "<na>", "null", "-", "--", "–", "—", "?", "\\n", "unknown"])
BONA_FIDE = MISSING | {"no", "n", "false", "0", "live", "real", "genuine"}
BONA_FIDE |= {"bona fide", "bonafide", "bona-fide", "bona_fide", "no attack"}

YES = "yes y true t 1 ✓ ✔"
NO = "no n false f 0 ✗ ✘"
PASS = "pass passed p ok success successful succeeded accept accepted granted allowed"
PASS += " allow accessgranted"
FAIL = "fail failed failure unsuccessful reject rejected denied refused nok deny accessdenied"
FTA = "fta failuretoacquire failedtoacquire notacquired nocapture notcaptured noread nosample"
FTA += " noface nofacedetected nofacefound nofinger nofingerdetected"
RECOGNISED = "recognised recognized identified authenticated verified"
UNRECOGNISED = " ".join(f"{no}{word}" for no in ("not", "un") for word in RECOGNISED.split())

_SYNONYMS: dict[str, dict[Term, str]] = {
    "kind": {
        Kind.ENROL: "enroll enrolment enrollment enrolling register registration",
        Kind.VERIFY: "verification authenticate authentication auth 1:1",
        Kind.IDENTIFY: "identification search 1:n",
        Kind.FALLBACK: "card pin password",
    },
    "mated": {
        Mated.YES: f"{YES} mated mate genuine gen g target client same",
        Mated.NO: f"{NO} -1 nonmated nonmate unmated impostor imposter imp i nontarget different",
    },
    "acquisition": {
        Acquisition.ACQUIRED: f"{YES} {PASS} captured",
        Acquisition.FAILED: f"{NO} {FAIL} {FTA}",
    },
    "decision": {
        Decision.MATCH: f"{YES} {PASS} {RECOGNISED} matched",
        Decision.NON_MATCH: f"{NO} {FAIL} {UNRECOGNISED} nomatch mismatch notmatched unmatched",
    },
    "outcome": {
        Outcome.ACCEPT: f"{YES} {PASS} {RECOGNISED} match enrolled",
        Outcome.REJECT: f"{NO} {FAIL} {FTA} {UNRECOGNISED} nonmatch nomatch fte notenrolled",
        Outcome.ABANDONED: "abandon walkaway walkedaway gaveup aborted cancelled canceled",
        Outcome.TIMEOUT: "timedout",
        Outcome.ERROR: "fault exception",
    },
}


@lru_cache(maxsize=4096)
def plain(word: str) -> str:
    """A value without its case, spacing and joining marks. A minus sign stays."""
    return re.sub(
        r"[\s_]|(?<=\D)-|(?<=\d)\.0+(e\+00)?$|^\+", "", normalize("NFKC", word).casefold()
    )


WORDS: dict[str, dict[str, Term]] = {
    field: {
        plain(word): term for term in terms for word in [term.word, *_SYNONYMS[field][term].split()]
    }
    for field, terms in TERMS.items()
}
NOT_ACQUIRED = frozenset(FTA.split())
ENDINGS = {word: term for word, term in WORDS["outcome"].items() if term > Outcome.ACCEPT}
# Words that can only be about one attempt, where "pass" might be about its transaction.
OF_AN_ATTEMPT = NOT_ACQUIRED | {"match", "matched", "nonmatch", "nomatch", "mismatch"}
# Words that may only say that a call worked, or that two samples are of one person.
VAGUE = {*YES.split(), *NO.split(), "ok", "success", "successful", "succeeded", "error", "timeout"}
VAGUE |= {"fail", "failed", "failure"}
TRUTHS = r"(?i)gen|imp|mate|target|client|same|diff"  # in words that can only give the truth
VOCABULARY: dict[str, Collection[str]] = {
    **WORDS,
    "result": {*WORDS["decision"], *WORDS["outcome"]},
    "decision": {*WORDS["decision"], *NOT_ACQUIRED, *ENDINGS},
    "impostor": WORDS["mated"],
    "fta": WORDS["acquisition"],
}
# A decision column often tells of more than decisions. These codes follow those of `Decision`.
UNACQUIRED = 2
ENDED = 10  # plus the code of an `Outcome`
ATTEMPT_WORDS = {
    **{word: ENDED + outcome for word, outcome in WORDS["outcome"].items()},
    **WORDS["decision"],
    **dict.fromkeys(NOT_ACQUIRED, UNACQUIRED),
    **{word: ENDED + outcome for word, outcome in ENDINGS.items()},
}
FLAGS = {"impostor": "mated", "fta": "acquisition"}  # a yes in the one is a no in the other
OPPOSITE = dict.fromkeys(YES.split(), 0) | dict.fromkeys(NO.split(), 1)
CHOICES = {name: [term.word for term in terms] for name, terms in TERMS.items()}
CHOICES["decision"] = ["non-match", "match", "FTA", "abandoned", "timeout", "error"]
CHOICES["result"] = CHOICES["decision"]
CHOICES[PAD_DECISION] = ["attack", "bona fide", "no response"]
CHOICES["method"] = ["face", "finger", "palm", "iris", "card", "PIN"]
CHOICES["impostor"] = CHOICES["fta"] = CHOICES["mated"]
