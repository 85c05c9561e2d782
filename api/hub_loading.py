"""From a hub to a data set: one site's as that site has it, or several sites' pooled."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import psutil

from biotrial.analysis.dataset.dataset import Dataset, prepare
from biotrial.analysis.dataset.levels import values_of
from biotrial.analysis.dataset.pooling import (
    as_each_site_has_it,
    at_site,
    common_plan,
    renamed_for,
    summed,
)
from biotrial.analysis.dataset.witnesses import has_gallery
from biotrial.api.hub_trails import pooled_trail
from biotrial.collector.ingest.writer import under_plan
from biotrial.schema.advice import Advice, Option
from biotrial.schema.errors import BiotrialError, plural, quote
from biotrial.schema.headers import standard_factor
from biotrial.schema.hub import Hub, HubSite
from biotrial.schema.plan import Plan
from biotrial.schema.records import Records
from biotrial.schema.remarks import ReadingNote
from biotrial.schema.store.hub import connection, sites
from biotrial.schema.store.hub.connection import Link
from biotrial.schema.store.hub.documents import Account, Annex
from biotrial.schema.store.hub.packing import concatenated
from biotrial.schema.store.hub.reading import SiteReader
from biotrial.schema.trail import SiteHistory, Trail
from biotrial.schema.vocabulary import SITE

# At the peak of an analysis; twice that where sites are pooled, as each is also prepared alone.
BYTES_PER_ATTEMPT, BYTES_PER_CANDIDATE = 250, 50


class TooMuchAtOnce(BiotrialError):
    """The records that are asked for would not fit in memory."""


def narrowed(hub: Hub, where: Mapping[str, str | Sequence[str]] | None) -> Hub:
    """With the conditions on sites, which the server can apply."""
    for name, values in (where or {}).items():
        if standard_factor(name.removesuffix("!")) == SITE:
            listed = values_of(values)
            if name.endswith("!"):
                hub = replace(hub, without=[*hub.without, *listed])
            else:
                hub = replace(hub, sites=hub.sites or listed)
    return hub


@dataclass(frozen=True)
class HubLoader:
    """One consistent view of a hub."""

    link: Link
    hub: Hub

    @cached_property
    def visible(self) -> list[HubSite]:
        return sites.all_sites(self.link)

    @cached_property
    def sites(self) -> list[HubSite]:
        """Those that are wanted and have sent anything."""
        if not (found := [s for s in sites.chosen(self.visible, self.hub) if s.has_begun]):
            which = "none of the chosen sites has" if self.visible else "no site has"
            raise BiotrialError(f"{which} been synced to {self.hub}, as far as this role may see")
        return found

    def narrowed(self, **changes: Any) -> "HubLoader":
        return HubLoader(self.link, replace(self.hub, **changes))

    def timezone(self) -> str | None:
        """The sites' own, for a time that states none."""
        zones = {site.timezone for site in self.sites}
        if len(zones) > 1:
            raise BiotrialError(
                "the sites are in several time zones",
                Advice("; say which the period is in with ", Option("timezone")),
            )
        return zones.pop()

    def attempts(self) -> int:
        return sum(self._reader(site).sizes()[1] for site in self.sites)

    def records(self, site: HubSite, *, keys: bool) -> tuple[Records, Account]:
        reader = self._reader(site)
        account = reader.document(Account)
        return account.completing(reader.records(keys=keys or reader.progress.entangled)), account

    def memory_needed(self) -> int:
        sizes = [self._reader(site).sizes() for site in self.sites]
        each = (BYTES_PER_ATTEMPT * own[1] + BYTES_PER_CANDIDATE * own[2] for own in sizes)
        return sum(each) * min(len(sizes), 2)

    def refuse_too_much(self) -> None:
        if (needed := self.memory_needed()) <= (free := psutil.virtual_memory().available):
            return
        whose, fewer = quote(self.sites[0].name), Advice()
        if len(self.sites) > 1:
            whose, one = plural(len(self.sites), "site"), Option("where", (SITE, "NAME"))
            fewer = Advice(
                "one site with ", one, ", each in turn with ", Option("by", SITE), ", or "
            )
        raise TooMuchAtOnce(
            f"the {self.attempts():,} attempts of {whose} need about {needed / 1e9:,.1f} GB of "
            f"memory, and {free / 1e9:,.1f} GB is free",
            Advice(". Choose ", fewer, "a shorter period with ", Option("since")),
        )

    def dataset(
        self,
        *,
        settled: Callable[[Plan], Plan],
        distance: bool | None,
        keys: bool,
        for_report: bool,
    ) -> Dataset:
        """`settled` gives the plan in force, from a site's own."""
        self.refuse_too_much()
        chosen = self.sites
        # Only their keys tell matchers' copies apart, so all sites have them or none.
        keys = keys or any(self._reader(site).progress.entangled for site in chosen)
        loaded: dict[str, tuple[Records, Plan, Trail]] = {}
        for site in chosen:
            records, account = self.records(site, keys=keys)
            plan = settled(account.plan)
            trail = replace(self._trail(site, account, records, for_report), plan=plan)
            plan = plan.model_copy(update={"timezone": plan.timezone or account.timezone})
            loaded[site.name] = records, plan, trail
        if len(chosen) == 1:
            ((name, (records, plan, trail)),) = loaded.items()
            dataset = prepare(records, plan, distance=distance)
            site_of = dict.fromkeys(records.names.devices, name)
        else:
            dataset, trail, site_of = _pooled(loaded, distance)
        trail = replace(trail, sites=[site.name for site in self.visible], site_of=site_of)
        return replace(dataset, trail=replace(trail, for_report=for_report))

    def _trail(self, site: HubSite, account: Account, records: Records, for_report: bool) -> Trail:
        trail, reader = account.trail(), self._reader(site)
        trail = replace(trail, notes=[*_notes(site, account), *trail.notes])
        if not for_report:
            return trail
        audit, history = reader.document(Annex).audit_records(), reader.document(SiteHistory)
        # Pooling renames people, and a report must still mask them as they were named.
        audit = replace(audit, people=[*audit.people, *records.names.subjects])
        return replace(trail, audit_records=audit, history=history)

    def _reader(self, site: HubSite) -> SiteReader:
        whole = SiteReader(self.link, site.name)
        if not self.hub.window or whole.progress.entangled or has_gallery(whole.progress.witnesses):
            return whole
        beside = [id_ for _, id_ in whole.progress.witnesses.values()]
        return replace(whole, window=self.hub.window, beside=beside)


@contextmanager
def opened(hub: Hub) -> Iterator[HubLoader]:
    with connection.reading(hub) as link:
        yield HubLoader(link, replace(hub, link=link))


def pooled_records(each: Mapping[str, tuple[Records, Plan]]) -> Records:
    """Each transaction carries its site's policy, and each name its site's."""
    parts = [renamed_for(site, under_plan(*own)) for site, own in each.items()]
    demographics = {name: own for part in parts for name, own in part.demographics.items()}
    ledger = summed([part.ledger for part in parts])
    return replace(concatenated(parts), demographics=demographics, ledger=ledger)


def _pooled(
    loaded: Mapping[str, tuple[Records, Plan, Trail]], distance: bool | None
) -> tuple[Dataset, Trail, dict[str, str]]:
    plans = {site: plan for site, (_, plan, _) in loaded.items()}
    devices = {site: records.names.devices for site, (records, _, _) in loaded.items()}
    records = pooled_records({site: own[:2] for site, own in loaded.items()})
    dataset = prepare(records, common_plan(plans, devices), distance=distance)
    alone = ((site, prepare(*own[:2], distance=distance)) for site, own in loaded.items())
    trail = pooled_trail({site: own[2] for site, own in loaded.items()}, pooled_records)
    site_of = {at_site(site, name): site for site, names in devices.items() for name in names}
    return as_each_site_has_it(dataset, alone), replace(trail, plan=dataset.plan), site_of


def _notes(site: HubSite, account: Account) -> Iterator[ReadingNote]:
    said = {}
    if not site.complete:
        said["hub-incomplete"] = "A sync has not finished, so the hub lacks some of the records."
    elif site.is_late and site.synced:
        said["hub-late"] = f"The hub has had no sync since {site.synced:%Y-%m-%d %H:%M} UTC."
    if account.has_offline_scores:
        said["hub-offline"] = (
            "The hub does not hold offline scores; analyse the site's own database for those."
        )
    return (ReadingNote(code, 1, message) for code, message in said.items())
