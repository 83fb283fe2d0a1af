"""Sealed folders and their MLflow mirror."""
