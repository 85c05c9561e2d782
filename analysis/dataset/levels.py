"""Any column or factor as levels, by which a data set is filtered or split."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import compress

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.groups import Groups, narrowest, tally
from biotrial.analysis.dataset.sites import site_levels
from biotrial.analysis.dataset.spans import Spans
from biotrial.schema.advice import Option
from biotrial.schema.errors import BiotrialError, NothingSelected, UsageError, quote
from biotrial.schema.factors import Levels, logged_factors, standard_levels
from biotrial.schema.headers import standard_factor
from biotrial.schema.hub import SITE_MARK
from biotrial.schema.matcher_keys import logged_keys
from biotrial.schema.records import Columns, Ints, gathered, known, recode
from biotrial.schema.spelling import log_column, spell
from biotrial.schema.text import tidy
from biotrial.schema.vocabulary import MATCHER, OF_ONE_ATTEMPT, SITE, UNKNOWN

NOT_RECORDED = "(not recorded)"
OWN_DECISIONS = "(the device itself)"  # beside other matchers
MOST_GROUPS = 5_000
_DIGITS = re.compile(r"(\d+)")
_NOT_LEVELS = {"transaction", "factors", "returned", "caveats"}


def factor_names(dataset: Dataset) -> list[str]:
    """The factors logged with attempts, and the crew's demographics."""
    logged = logged_factors(dataset.records)
    return sorted({*logged}.union(*dataset.records.demographics.values()))


def _columns(dataset: Dataset) -> dict[str, tuple[Columns, str]]:
    return {
        log_column(columns, column): (columns, column)
        for columns in (dataset.transactions, dataset.attempts)
        for column in columns.dtypes()
        if column not in _NOT_LEVELS
    }


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def find_factor(dataset: Dataset, name: str) -> str | None:
    """The factor of this name, however it is cased or spaced."""
    return next((other for other in factor_names(dataset) if _plain(other) == _plain(name)), None)


def crossed_names(name: str) -> list[str]:
    """`device,matcher` asks for each combination of the two."""
    return [part.strip() for part in name.split(",")]


def levels(dataset: Dataset, name: str) -> Levels:
    columns = _columns(dataset)
    if name not in columns and name != "transaction":
        factors = factor_names(dataset)
        alike = [other for other in (*factors, *columns) if _plain(other) == _plain(name)]
        if "," in name and name not in factors:
            return reduce(crossed, (levels(dataset, part) for part in crossed_names(name)))
        standard = standard_factor(name)
        if standard == SITE and (own := site_levels(dataset)).names:
            return _shared(dataset, own)
        # A log may have both a `finger` and an `eye`, which `instance` takes together.
        if (
            standard
            and (not alike or _plain(standard) == _plain(name))
            and (own := standard_levels(dataset.records, standard)).names
        ):
            return own if standard in OF_ONE_ATTEMPT else _shared(dataset, own)
        if name not in factors and not alike:
            choices = ", ".join([*factors, "device", "subject", "claimed", "kind", "attack"])
            raise BiotrialError(f"no column or factor is named {quote(name)}; try {choices}")
        name = name if name in factors else alike[0]
    if name == "transaction" and dataset.transactions.key is not None:
        keys = logged_keys(dataset.transactions.key).dictionary_encode()
        return Levels(keys.indices.to_numpy()[dataset.runs.owner], keys.dictionary.to_pylist())
    return _column(dataset, *columns[name]) if name in columns else _factor(dataset, name)


def crossed(first: Levels, second: Levels) -> Levels:
    """The combinations that occur."""
    names = [[*each.names, NOT_RECORDED] for each in (first, second)]
    width = len(names[1])
    pairs = (first.codes % len(names[0])).astype(np.int64) * width + second.codes % width
    present, codes = np.unique(pairs, return_inverse=True)
    both = (divmod(pair, width) for pair in present.tolist())
    return Levels(codes, [f"{names[0][one]}, {names[1][other]}" for one, other in both])


def _column(dataset: Dataset, columns: Columns, column: str) -> Levels:
    resolved = {"mated": dataset.mated, "outcome": dataset.outcome, "acquisition": dataset.acquired}
    values = resolved.get(column, getattr(columns, column))
    if table := columns.coded().get(column):
        names = getattr(dataset.records.names, table)
        codes = recode(values, [code if text else UNKNOWN for code, text in enumerate(names)])
    else:
        distinct = np.unique(values[known(values)])
        codes = np.where(known(values), distinct.searchsorted(values), UNKNOWN)
        names = [spell(column, value).removesuffix(".0") for value in distinct.tolist()]
    return Levels(dataset.runs.spread(codes) if columns is dataset.transactions else codes, names)


def _factor(dataset: Dataset, name: str) -> Levels:
    """An attempt's own level; else another's in its transaction; else its subject's."""
    records = dataset.records
    logged, chosen = logged_factors(records).get(name, ([], None))
    personal = [records.demographics.get(who, {}).get(name) for who in records.names.subjects]
    names = sorted({level for level in (*logged, *personal) if level})
    place = {level: code for code, level in enumerate(names)}
    codes = np.full(len(dataset.attempts), UNKNOWN, np.int32)
    if chosen is not None:
        places = recode(chosen, [place.get(level or "", UNKNOWN) for level in logged])
        codes = _shared(dataset, Levels(recode(dataset.attempts.factors, places), names)).codes
    if any(personal):
        subjects = [place.get(level or "", UNKNOWN) for level in personal]
        own = recode(dataset.transactions.subject, subjects)[dataset.runs.owner]
        codes = np.where(known(codes), codes, own)
    return Levels(codes, names)


def _shared(dataset: Dataset, found: Levels) -> Levels:
    """An attempt with no level has the first of its transaction."""
    codes, owner = found.codes, dataset.runs.owner
    if known(codes).all():
        return found
    shared = np.full(len(dataset.transactions), UNKNOWN, np.int32)
    given = np.flatnonzero(known(codes))
    earliest = given[np.diff(owner[given], prepend=UNKNOWN) != 0]
    shared[owner[earliest]] = codes[earliest]
    return Levels(np.where(known(codes), codes, shared[owner]), found.names)


def values_of(asked: str | Sequence[str]) -> Sequence[str]:
    """A condition gives one value, or several."""
    return [asked] if isinstance(asked, str) else asked


def select(dataset: Dataset, where: Mapping[str, str | Sequence[str]]) -> Dataset:
    """The attempts that have, for every name, one of its values. A name ending in ! negates."""
    wanted = np.ones(len(dataset.attempts), bool)
    for name, asked in where.items():
        found = levels(dataset, name.removesuffix("!"))
        values = values_of(asked)
        chosen = np.isin(found.codes, [code for v in values for code in _codes(found, name, v)])
        chosen = chosen != name.endswith("!")
        if standard_factor(name) == MATCHER:  # an enrolment that names none serves them all
            chosen |= ~known(found.codes) & ~dataset.recognition[dataset.runs.owner]
        wanted &= chosen
    if where and not wanted.any():
        raise NothingSelected("no attempt meets all the ", Option("where"), " conditions")
    return dataset if wanted.all() else dataset.subset(np.flatnonzero(wanted))


def _codes(found: Levels, name: str, value: str) -> list[int]:
    if value in ("", NOT_RECORDED, OWN_DECISIONS):
        return [UNKNOWN]
    if value in found.names:
        return [found.names.index(value)]
    alike = [
        code
        for code, level in enumerate(found.names)
        if tidy(level).casefold() == tidy(value).casefold()
    ]
    if len(alike) != 1:
        # Such as a person's name with that of their site, as a hub has it.
        near = [level for level in found.names if level.endswith(SITE_MARK + value)]
        some = ", ".join(map(quote, filter(None, (near or found.names)[:10]))) or "never recorded"
        more = ", …" if len(near or found.names) > 10 else ""
        raise BiotrialError(f"no attempt has {name.rstrip('!')} {quote(value)}; it is {some}{more}")
    return alike


def split(dataset: Dataset, name: str) -> Iterator[tuple[str, Dataset]]:
    """The data set of each level, in natural order."""
    rows, dataset = _rows_of_levels(dataset, name), dataset.without_candidates
    return ((level, dataset.subset(own)) for level, own in rows)


def divide(dataset: Dataset, name: str) -> tuple[list[str], Dataset, Groups]:
    """The levels in natural order, and a data set with the level of each of its transactions.

    It is the same data set, unless the levels cut through transactions or share them.
    """
    if not dataset.matchers:
        found, runs = levels(dataset, name), dataset.runs
        if not ((found.codes[1:] != found.codes[:-1]) & (runs.owner[1:] == runs.owner[:-1])).any():
            names, groups = _in_order(Levels(gathered(found.codes, runs.first), found.names), name)
            return names, dataset, groups
    each = _rows_of_levels(dataset, name)
    spans = Spans(np.array([len(own) for _, own in each], np.int64))
    rows = np.concatenate([np.zeros(0, np.int64), *(own for _, own in each)])
    joined = dataset.without_candidates.subset(rows, spans.edges[:-1])
    return [level for level, _ in each], joined, Groups.of_spans(spans).where(joined.runs.first)


def _rows_of_levels(dataset: Dataset, name: str) -> list[tuple[str, Ints]]:
    *others, last = crossed_names(name)
    if standard_factor(last) == MATCHER and dataset.matchers:
        nothing = Levels(np.zeros(len(dataset.attempts), np.int32), [""])
        found = levels(dataset, ",".join(others)) if others else nothing
        codes = np.where(known(found.codes), found.codes, len(found.names))
        return list(rows_of_systems(dataset, Levels(codes, [*found.names, NOT_RECORDED]), name))
    return _rows_of_each(levels(dataset, name), name)


def rows_of_systems(dataset: Dataset, found: Levels, name: str) -> Iterator[tuple[str, Ints]]:
    """The attempts of each level, with each of its matchers.

    An enrolment that names no matcher serves all those of its level, and one with no level all.
    """
    owner = dataset.runs.owner
    judged = dataset.recognition | known(dataset.matcher)
    serving = np.isin(found.codes, found.codes[judged[owner]]) | ~known(found.codes)
    shared = serving & ~judged[owner]
    width = len(dataset.matchers) + 1
    codes = np.where(shared, UNKNOWN, found.codes * np.int64(width) + dataset.matcher[owner] + 1)
    names = [
        ", ".join(filter(None, (level, matcher))) or OWN_DECISIONS
        for level in found.names
        for matcher in ("", *dataset.matchers)
    ]
    common = np.flatnonzero(shared)
    for level, own in _rows_of_each(Levels(codes, names), name):
        if not shared[own[0]]:
            serves = np.isin(found.codes[common], (found.codes[own[0]], UNKNOWN))
            yield level, np.sort(np.append(own, common[serves]))


def _rows_of_each(found: Levels, name: str) -> list[tuple[str, Ints]]:
    names, groups = _in_order(found, name)
    return list(zip(names, Spans(groups.count()).split(groups.order), strict=True))


def _in_order(found: Levels, name: str) -> tuple[list[str], Groups]:
    """The levels that occur, and each row's place among them."""
    names = [*found.names, NOT_RECORDED]
    occurs = np.zeros(len(names), bool)
    occurs[found.codes] = True  # UNKNOWN marks the last
    present = np.flatnonzero(occurs).tolist()
    if len(present) > MOST_GROUPS:
        raise UsageError(f"{quote(name)} has {len(present):,} levels; the limit is {MOST_GROUPS:,}")
    present.sort(key=lambda code: natural(names[code]))
    place = np.zeros(len(names), narrowest(len(present)))
    place[present] = np.arange(len(present))
    return [names[code] for code in present], Groups(gathered(place, found.codes), len(present))


def device_names(dataset: Dataset) -> list[str]:
    names = dataset.records.names.devices
    return sorted(compress(names, tally(dataset.transactions.device, len(names))), key=natural)


def natural(name: str) -> tuple[object, ...]:
    """The sort key of names: numbers first, gate-2 before gate-10, and "not recorded" last."""
    number = float(name) if name.replace(".", "", 1).isdecimal() else np.inf
    parts = [float(part) if place % 2 else part for place, part in enumerate(_DIGITS.split(name))]
    return NOT_RECORDED in name, number, parts, name
