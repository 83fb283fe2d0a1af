"""Any scikit-learn classifier as a predictor."""
