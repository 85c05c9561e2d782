"""Analyses a hub's sites one at a time, so that memory need hold only the largest."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.levels import natural, select, values_of
from biotrial.analysis.dataset.period import window_of
from biotrial.analysis.dataset.pooling import SitesUnlike, at_site, summed
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.groups import disparities
from biotrial.analysis.results import Analysis, Figures
from biotrial.api.hub_loading import TooMuchAtOnce, narrowed, opened
from biotrial.api.loading import Where
from biotrial.api.period_bounds import Moment, bounds_of
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import BiotrialError, NothingSelected, UsageError, quote
from biotrial.schema.headers import standard_factor
from biotrial.schema.hub import SITE_MARK, Hub
from biotrial.schema.plan import Plan
from biotrial.schema.text import folded
from biotrial.schema.trail import Trail
from biotrial.schema.vocabulary import SITE

POOLED_UP_TO = 3_000_000  # attempts; with more, there are no figures of all the sites together
NOT_POOLED = Message(
    "the sites were analysed one at a time",
    Advice("; leave out ", Option("by", SITE), " to pool them"),
)
# For each condition, those of its values that a site has: as asked for, and as it names them.
Held = dict[str, dict[str, str]]


def site_by_site(
    hub: Hub,
    load: Callable[..., Dataset],
    analyze: Callable[..., Analysis],
    by: Sequence[str],
    where: Where,
    period: tuple[Moment, Moment, str | None],
) -> Analysis:
    """Each site's figures are those that it has itself. `period` ends with its time zone."""
    name = next(own for own in by if standard_factor(own) == SITE)
    others = [own for own in by if own != name]
    each: dict[str, Analysis] = {}
    held: list[Held] = []
    with opened(narrowed(hub, where)) as loader:
        since, until = bounds = bounds_of(*period[:2], lambda: period[2] or loader.timezone())
        loader, pooled = loader.narrowed(window=window_of(bounds) if any(bounds) else None), None
        if others or len(loader.sites) == 1 or loader.attempts() <= POOLED_UP_TO:
            with nullcontext() if others else suppress(SitesUnlike, TooMuchAtOnce):
                pooled = analyze(load(loader.hub, where=where, since=since, until=until), others)
        for site in sorted((site.name for site in loader.sites), key=natural):
            with _naming(site), suppress(NothingSelected):
                dataset = load(
                    replace(loader.hub, sites=[site]), where={}, since=since, until=until
                )
                held.append(_held(dataset, site, where, pooled_names=len(loader.sites) > 1))
                dataset = _selected(dataset, held[-1])
                if not (each or pooled):
                    empty = analyze(_nothing_of(dataset), ())
                each[site] = analyze(dataset, (), alone=False)
                del dataset  # before the next is loaded
    if held and not pooled:
        _refuse_unmet(where, held, in_period=any(bounds))
    if not each:
        raise BiotrialError("no site has an attempt that meets the conditions")
    groups = {
        site: Figures(**{field.name: getattr(own, field.name) for field in fields(Figures)})
        for site, own in each.items()
    }
    whole = pooled or replace(
        _unmeasured(empty),
        counts=summed([own.counts for own in each.values()]),
        ledger=summed([own.ledger for own in each.values()]),
        simulated=any(own.simulated for own in each.values()),
        truth=None,
        notes=[
            Message(
                "There are no figures or verdicts of all the sites together: ", NOT_POOLED, "."
            ),
            *(Message(f"{site}: ", note) for site, own in each.items() for note in own.notes),
        ],
    )
    return replace(
        whole,
        groups={name: groups} | whole.groups,
        disparities={name: disparities(groups)} | whole.disparities,
    )


@contextmanager
def _naming(site: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except BiotrialError as error:
        without = Advice("\nLeave that site out with ", Option("where", (f"{SITE}!", site)), ".")
        raise BiotrialError(f"at the site {quote(site)}: ", error.message, without) from error


def _nothing_of(dataset: Dataset) -> Dataset:
    """No record, and no plan whose requirements would be taken for the fleet's."""
    return replace(dataset.subset(np.zeros(0, np.int64)), plan=Plan(), trail=Trail())


def _names_someone(name: str) -> bool:
    return folded(name.removesuffix("!")) in ("device", "subject", "claimed")


def _held(dataset: Dataset, site: str, where: Where, *, pooled_names: bool) -> Held:
    """A value that this site lacks is no mistake, since another may have it."""
    held: Held = {name: {} for name in where}
    for name, values in where.items():
        for value in values_of(values):
            own = value
            if pooled_names and value and _names_someone(name):
                if folded(value.partition(SITE_MARK)[0]) != folded(site):
                    continue
                own = value[len(at_site(site, "")) :]
            if _occurs(dataset, name, own):
                held[name][value] = own
    return held


def _selected(dataset: Dataset, held: Held) -> Dataset:
    if not len(dataset.attempts) or any(not (own or n.endswith("!")) for n, own in held.items()):
        raise NothingSelected
    return select(dataset, {name: [*own.values()] for name, own in held.items() if own})


def _refuse_unmet(where: Where, held: Sequence[Held], *, in_period: bool) -> None:
    """A mistyped value would otherwise leave in what it was meant to leave out."""
    for name, values in where.items():
        column = name.removesuffix("!")
        for value in values_of(values) if standard_factor(column) != SITE else ():
            if not any(value in own[name] for own in held):
                bare = _names_someone(name) and SITE_MARK not in value
                raise BiotrialError(
                    f"no site has an attempt with {column} {quote(value)}"
                    + " in this period" * in_period
                    + f"; name it with its site, as in {quote(at_site('SITE', value))}" * bare
                )


def _occurs(dataset: Dataset, name: str, value: str) -> bool:
    try:
        select(dataset, {name.removesuffix("!"): value})
    except BiotrialError:
        return False
    return True


def _unmeasured(result: Any) -> Any:
    """The results of no records, with the true reason for each figure that they lack."""
    if isinstance(result, Figure):
        return Figure.not_measurable(NOT_POOLED)
    if isinstance(result, dict):
        return {name: _unmeasured(own) for name, own in result.items()}
    if isinstance(result, list):
        return [*map(_unmeasured, result)]
    if not is_dataclass(result) or isinstance(result, type):
        return result
    own = {f.name: _unmeasured(getattr(result, f.name)) for f in fields(result) if f.init}
    return replace(result, **own | ({"reason": NOT_POOLED} if own.get("reason") else {}))
