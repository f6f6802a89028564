"""The browser app, in which one user on this machine teaches a model, checks photos and sorts them.

A *project* is the list of the user's *actions*, which are also called steps (``actions``,
``project``). Replaying them gives its ``State``. The open project has a ``Session``, whose
``Worker`` thread fits a model to that state (``learning``). The page asks through ``server`` and
``routes``, and is answered by ``views``.

These words are used throughout:

photo
    One sample, of whatever modality. In the code it is an id that follows from a file's content.
file, name
    A path from the folder that the app was opened on, which is the ``Root``.
kind
    A known class.
fault
    A label for photos that should be flagged. ``UNKNOWN`` is the fault that has no name.
example
    A photo with a label from the user, which the model learns from.
batch
    The new photos of one folder that the user has had checked.
"""
