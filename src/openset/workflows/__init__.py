"""The things that a user can do, such as fit, predict or audit, with a file or folder for each.

The commands, the estimators and the browser app all call these, so they cannot disagree.
"""
