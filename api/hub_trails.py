"""Several sites' audit trails as one, under the names that their pooled records have."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from biotrial.analysis.dataset.pooling import at_site, people_at, summed
from biotrial.schema.plan import Plan
from biotrial.schema.records import Records
from biotrial.schema.remarks import ReadingNote
from biotrial.schema.trail import AuditRecords, SiteHistory, Trail

Pool = Callable[[Mapping[str, tuple[Records, Plan]]], Records]
POOLED = (
    "The records are of {:,} sites: {}. Their devices and people are counted apart, whatever "
    "their names. Each site's own report lists the changes to its plan."
)
UNLIKE_TERMS = "The sites' plans differ in their requirements or limits, so those are not judged."
NAMED = 12
_TERMS = ("requirements", "profile", "service_limits")


def pooled_trail(trails: Mapping[str, Trail], pool: Pool) -> Trail:
    names = ", ".join([*trails][:NAMED]) + ", …" * (len(trails) > NAMED)
    notes = [ReadingNote("hub-pooled", len(trails), POOLED.format(len(trails), names))]
    plans = [trail.plan or Plan() for trail in trails.values()]
    if any(getattr(plan, term) != getattr(plans[0], term) for plan in plans for term in _TERMS):
        notes.append(ReadingNote("hub-terms", 1, UNLIKE_TERMS))
    for site, trail in trails.items():
        notes += [replace(note, message=f"{site}: {note.message}") for note in trail.notes]
    histories = {site: trail.history for site, trail in trails.items() if trail.history}
    return Trail(
        stored=True,
        removals=summed([trail.removals for trail in trails.values()]),
        notes=notes,
        audit_records=_audit_records(trails, pool),
        history=_history(histories),
    )


def _audit_records(trails: Mapping[str, Trail], pool: Pool) -> AuditRecords:
    each = {site: trail.audit_records for site, trail in trails.items()}
    # Ids become unique by a shift for each site.
    sizes = [
        max((act.transaction_id for act in own.corrections), default=0) for own in each.values()
    ]
    sizes = [
        max(size, *(int(ids.max(initial=0)) for _, ids in own.versions), 0)
        for size, own in zip(sizes, each.values(), strict=True)
    ]
    shifts = dict(zip(each, np.cumsum([0, *sizes]).tolist(), strict=False))
    corrected = {site: own.versions for site, own in each.items() if own.versions}
    versions = [
        (
            pool({s: (own[n][0], trails[s].plan or Plan()) for s, own in corrected.items()}),
            np.concatenate([own[n][1] + np.int64(shifts[s]) for s, own in corrected.items()]),
        )
        for n in range(max(map(len, corrected.values()), default=0))
    ]
    corrections = [
        act._replace(transaction_id=act.transaction_id + shifts[site])
        for site, own in each.items()
        for act in own.corrections
    ]
    diary = [
        line._replace(device=at_site(site, line.device or ""))
        for site, own in each.items()
        for line in own.diary
    ]

    def people(listed: str) -> list[str]:
        return [n for s, own in each.items() for n in people_at(s, getattr(own, listed)).values()]

    return AuditRecords(
        corrections=sorted(corrections, key=lambda act: act.recorded),
        versions=versions,
        diary=sorted(diary, key=lambda line: line.happened),
        people=[name for own in each.values() for name in own.people],  # as free text has them
        clock_offsets={
            at_site(site, name): offsets
            for site, own in each.items()
            for name, offsets in own.clock_offsets.items()
        },
        refusers=people("refusers"),
        crew=people("crew") if all(own.crew for own in each.values()) else (),
    )


def _history(each: Mapping[str, SiteHistory]) -> SiteHistory:
    def device(site: str, name: str | None) -> str | None:
        return None if name is None else at_site(site, name)

    return SiteHistory(
        acts=[
            {**act, "device": device(site, act["device"]), "site": site}
            for site, own in each.items()
            for act in own.acts
        ],
        heartbeats=[
            run._replace(device=at_site(site, run.device), site=site)
            for site, own in each.items()
            for run in own.heartbeats
        ],
        diary=[
            (at, device(site, name), f"{site}: {text}" if name is None else text)
            for site, own in each.items()
            for at, name, text in own.diary
        ],
    )
