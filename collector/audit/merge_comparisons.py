"""Carries a trial's offline comparisons into another, where its attempts have other ids."""

from collections.abc import Mapping

from biotrial.collector.audit.transfer import Transfer
from biotrial.schema.comparisons import NOWHERE, PairScores
from biotrial.schema.errors import Problem, quote
from biotrial.schema.store import comparisons as stored
from biotrial.schema.store.names import name_of, names_in


def carry(transfer: Transfer, imports: Mapping[int, int | None]) -> tuple[int, list[Problem]]:
    """Returns how many scores were new, and the conflicts, in which the target's score stands.

    `imports` is as for `Transfer`. The scores of attempts that were left out stay behind.
    """
    target, source = transfer.target, transfer.source
    if not stored.any_stored(source):
        return 0, []
    places = dict(zip(transfer.ids.tolist(), transfer.places.tolist(), strict=True))
    attempts = stored.attempt_ids(target)
    subjects = {name: id_ for id_, name in names_in(target, "subjects").items()}
    ids = {
        id_: attempts.get((places[transaction], number), NOWHERE)
        for (transaction, number), id_ in stored.attempt_ids(source).items()
    }
    ids |= {
        -id_: -subjects.get(transfer.stand_ins.get(name, name), NOWHERE)
        for id_, name in names_in(source, "subjects").items()
    }
    here, added, conflicts = stored.by_id(ids), 0, []
    for source_id, matcher, theirs in stored.of_imports(source):
        if (number := imports[source_id]) is None:
            continue
        probes, references = here(theirs.each_probe()), here(theirs.references)
        kept = (probes != NOWHERE) & (references != NOWHERE)
        given = PairScores.of(probes[kept], references[kept], theirs.scores[kept])[0]
        new, clashes = stored.add(target, number, matcher, given)
        added += new
        conflicts += [
            Problem(
                f"{quote(name_of(source, 'sources', source_id))} gives a pair the offline score "
                f"{clash.second}, but this database has {clash.first}"
            )
            for clash in clashes[:1]
        ]
    stored.prune(target)
    return added, conflicts
