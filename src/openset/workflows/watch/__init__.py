"""Watching a video, a camera or a growing folder, and announcing when the verdict changes.

``sources`` reads what is watched, and ``events`` judges it and makes the announcements.
"""
