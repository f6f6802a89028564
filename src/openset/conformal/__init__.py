"""Conformal prediction: choosing calibration samples, and ranking new scores among theirs.

Some known samples are scored by a scorer that was not fitted on them. A new known sample is then as
likely to take one rank among their scores as any other, so its rank gives a p-value, and a
false-alarm rate gives a threshold. To check that argument, read the modules in this order:

1. ``splits`` decides which rows train and which calibrate.
2. ``strategies`` fits the scorer, and scores each calibration row with a scorer that never saw it.
3. ``ranks`` ranks a new score among those scores.
4. ``calibration`` turns ranks into p-values and thresholds.

The other modules build on these. ``by_class`` keeps the rate within each class, ``discoveries``
bounds the false alarms in a flagged list, ``misses`` chooses a rate by the unknowns that it misses,
``review`` marks doubtful verdicts, and ``graph`` writes the p-value in ONNX.
"""
