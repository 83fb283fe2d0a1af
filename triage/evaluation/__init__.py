"""Decisions and truth in, figures out."""
