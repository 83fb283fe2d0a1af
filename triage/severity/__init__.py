"""Ordered severity scales, and the ways agencies spell their levels."""

from triage.severity.scale import DEFAULT_SCALE, KNOWN_SCALES, Scale

__all__ = ["DEFAULT_SCALE", "KNOWN_SCALES", "Scale"]
