"""What makes crashes worse, for each kind of behaviour? A Bayesian ordered probit with narrative topics."""
