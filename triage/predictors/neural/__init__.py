"""Encoders and language models. Importing a predictor here imports no torch; fitting or loading one may."""
