"""Finds the records whose severity code looks wrong, has people read them, and gives the corrections."""
