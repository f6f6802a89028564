"""False alarms in classes of 200, 20 and 5 samples, over random choices of three classes."""

import sys
from functools import reduce

import numpy as np
from tasks import show
from trials import Files, fitted, outcome, trials_of

SIZES, DRAWS = (200, 20, 5), 10


def main(folders):
    show("", *(f"Class of {size}" for size in SIZES), "Caught")
    for per_class in (False, True):
        rng, runs = np.random.default_rng(0), []
        for _, train, test in [trials_of(folder, "open-set")[0] for folder in folders] * DRAWS:
            known = rng.permutation(np.unique(train.labels))[: len(SIZES)]
            parts = (train.among([k]).drawn(n, rng) for k, n in zip(known, SIZES, strict=True))
            model = fitted(reduce(Files.plus, parts), per_class=per_class)
            alarms = [outcome(model, test.among([name])).false_alarms for name in known]
            runs.append([*alarms, outcome(model, test).caught])
        show("--per-class" if per_class else "default", *(f"{x:.1%}" for x in np.mean(runs, 0)))


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit("usage: uneven.py SET..."))
