"""The one path from records to decisions. Running, scoring and replaying all take it."""
