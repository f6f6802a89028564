"""What the batch and ten examples of the unknown add, on the open-set tasks of some sets."""

import sys
from collections import defaultdict

import numpy as np
from trials import fitted, outcome, show_outcomes, trials_of

EXAMPLES, DRAWS = 10, 3


def cases(known, train, test, rng):
    model, others = fitted(train.among(known)), train.among(known, invert=True)
    usual, new = test.among(known), test.among(known, invert=True)
    batches = [("all unknowns", test), ("no unknowns", usual)]
    for share in [0.1, 0.02] * DRAWS:
        count = round(len(usual.paths) * share / (1 - share))
        batches.append((f"{share:.0%} unknowns", usual.plus(new.drawn(max(1, count), rng))))
    for name, batch in batches:
        yield name, outcome(model, batch)
        yield f"{name}, adapted", outcome(model, batch, adapt=True)
    taught = fitted(train.among(known), others.drawn(EXAMPLES, rng).paths.tolist())
    yield "ten examples", outcome(taught, test)
    kinds = rng.permutation(np.unique(others.labels))
    if len(shown := kinds[: len(kinds) // 2]):
        taught = fitted(train.among(known), others.among(shown).drawn(EXAMPLES, rng).paths.tolist())
        yield "other kinds", outcome(model, test.among(shown, invert=True))
        yield "other kinds, ten examples", outcome(taught, test.among(shown, invert=True))


def main(folders):
    rows = defaultdict(lambda: defaultdict(list))
    for folder in folders:
        rng = np.random.default_rng(0)
        for trial in trials_of(folder, "open-set"):
            for case, found in cases(*trial, rng):
                rows[case][folder].append(found)
    show_outcomes(folders, {case: list(sets.values()) for case, sets in rows.items()})


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit("usage: learning.py SET..."))
