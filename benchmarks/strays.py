"""What files of other classes in the training folders cost, set aside and kept."""

import sys
from collections import defaultdict

import numpy as np
from tasks import KINDS
from trials import Files, fitted, outcome, show_outcomes, trials_of

SHARE = 0.05


def main(folders):
    rows, aside = defaultdict(lambda: defaultdict(list)), defaultdict(lambda: np.zeros(2))
    for kind in KINDS:
        for folder in folders:
            rng = np.random.default_rng(0)
            for known, train, test in trials_of(folder, kind):
                clean = train.among(known)
                paths = train.among(known, True).drawn(round(SHARE * len(clean.paths)), rng).paths
                messy = clean.plus(Files(paths, rng.choice(known, len(paths))))
                for case, files, keep in [
                    ("clean, all kept", clean, True),
                    ("clean", clean, False),
                    ("strays, all kept", messy, True),
                    ("strays", messy, False),
                ]:
                    model = fitted(files, keep_suspects=keep)
                    rows[f"{kind}, {case}"][folder].append(outcome(model, test))
                    gone = [each.path for each in model._model.suspects if each.set_aside]
                    of = paths if case == "strays" else clean.paths
                    aside[f"{kind}, {case}"] += np.isin(of, gone).sum(), len(of)
    show_outcomes(folders, {case: list(sets.values()) for case, sets in rows.items()})
    for case, (count, among) in aside.items():
        if count:
            print(f"{case}: {count / among:.1%} of those files were set aside")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit("usage: strays.py SET..."))
