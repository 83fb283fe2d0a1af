"""Controlled inputs in, logits out."""
