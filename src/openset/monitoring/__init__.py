"""Noticing that new samples have changed: drift in a batch, and evidence over time.

``drift`` diagnoses a batch. It ranks the batch among known samples (``ranks``), on the novelty and
on a ``discriminant``, and combines the ranks into tests (``fisher``) that allow for samples which
repeat one another (``dependence``). ``evidence`` is separate: it raises the alarms of ``watch``.
"""
