"""Keeps the outcome from the models."""
