"""The nested bootstrap: people, then the references that each tried, then transactions.

No trial is ever drawn. A *cell* is one person's trials against one reference, and only its counts
of trials and errors, its *kind*, matter. People whose cells are of the same kinds are alike too,
so a replicate is a few multinomial and binomial draws, with the distribution of the long way round.
"""

import numpy as np

from biotrial.analysis.uncertainty.clusters import runs
from biotrial.schema.records import Floats, Ints, Mask

DRAWS_AT_ONCE = 1 << 20


def resampled_rates(errors: Mask, roles: list[Ints], replicates: int, seed: int) -> Floats:
    owner, tried, failed = _cells(errors, roles)
    base = int(failed.max()) + 1
    kinds, kind = np.unique(tried * base + failed, return_inverse=True)
    alike, steps = _profiles(owner, kind)
    cells = np.zeros(len(alike), np.int64)
    for who, _, count in steps:
        cells[who] += count

    random = np.random.default_rng(seed)
    batch = max(1, DRAWS_AT_ONCE // len(alike))
    rates = []
    for done in range(0, replicates, batch):
        size = min(batch, replicates - done)
        to_draw = random.multinomial(alike.sum(), alike / alike.sum(), size) * cells
        left, trials, failures = cells.copy(), np.zeros(size), np.zeros(size)
        for who, which, count in steps:  # a multinomial over each profile's kinds, one at a time
            drawn = random.binomial(to_draw[:, who], count / left[who])
            to_draw[:, who] -= drawn
            left[who] -= count
            each, wrong = np.divmod(kinds[which], base)
            trials += (drawn * each).sum(axis=1)
            failures += random.binomial(drawn * each, wrong / each).sum(axis=1)
        rates.append(failures / trials)
    return np.concatenate(rates)


def _cells(errors: Mask, roles: list[Ints]) -> tuple[Ints, Ints, Ints]:
    """The person, trials and errors of each cell."""
    key, width = roles[0].astype(np.int64), 1
    if len(roles) == 2:
        width = int(roles[1].max()) + 1
        key *= width
        key += roles[1]
    wrong = key[errors]
    key.sort()
    wrong.sort()
    starts, tried = runs(key)
    cells = key[starts]
    return cells // width, tried, np.bincount(cells.searchsorted(wrong), minlength=len(cells))


def _profiles(owner: Ints, kind: Ints) -> tuple[Ints, list[tuple[Ints, Ints, Ints]]]:
    """Group people who have as many cells of each kind, in an order that ignores their codes.

    Gives the people in each group and, for the first kind, the second and so on: the groups that
    have one, which kind it is, and how many cells of it each member has.
    """
    kinds = int(kind.max()) + 1
    entries, count = np.unique(owner * kinds + kind, return_counts=True)
    starts, lengths = runs(entries // kinds)
    kind = entries % kinds
    _, entry = np.unique(kind * (count.max() + 1) + count, return_inverse=True)
    group = np.zeros(len(starts), np.int64)
    for step in range(lengths.max()):
        who = np.flatnonzero(lengths > step)
        longer = group[who] * len(entries) + entry[starts[who] + step]
        group[who] = group.max() + 1 + np.unique(longer, return_inverse=True)[1]
    _, member, alike = np.unique(group, return_index=True, return_counts=True)
    steps = []
    for step in range(lengths.max()):
        who = np.flatnonzero(lengths[member] > step)
        rows = starts[member[who]] + step
        steps.append((who, kind[rows], count[rows]))
    return alike, steps
