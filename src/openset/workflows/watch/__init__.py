"""Verdicts on a video, a camera or a growing folder, as events."""
