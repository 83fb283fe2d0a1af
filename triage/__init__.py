"""Calibrated, auditable crash-severity grading."""
