"""Logits in, decisions out."""
