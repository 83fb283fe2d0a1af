"""How many crashes there are at each level, from a model's probabilities and whatever people have reviewed."""
