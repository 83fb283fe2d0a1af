# The default recipe with larger members, which are slower to fit and to score.
split: {validation: 0.1, guarantee: 0.1}
settings: [full, masked, redacted]
predictors: [majority, late_fusion, pooled]
models:
  stacked_trees: {iterations: 1500, learning_rate: 0.03}
  field_trees: {iterations: 3000, learning_rate: 0.02}
  wide_trees: {iterations: 3000, learning_rate: 0.02}
  word_trees: {iterations: 2000, learning_rate: 0.03, depth: 6, words: 800}
weighted: true
calibration: biased
decision: {policy: cautious}
