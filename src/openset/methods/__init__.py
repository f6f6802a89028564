"""The methods that ``--method`` names. Each makes an encoder, and chooses a scorer for it.

``method.py`` says what a method is, ``registry.py`` lists them by name, and ``plan.py`` turns a
user's choices into the plan that a fit follows. ``tuning`` holds the training of ``--tune``.
"""
