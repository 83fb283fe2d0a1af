"""`triage serve`: scoring over HTTP, and the page where an analyst does the month's work."""
