# Models without class weights, pooled and calibrated, outcome clauses removed, and decisions by cost.
split: {validation: 0.1, guarantee: 0.1}
settings: [full, masked, redacted]
# Late fusion and its members stand for the published system in every comparison.
predictors: [majority, late_fusion, pooled]
models:
  stacked_trees: {learning_rate: 0.2, depth: 3, random_strength: 0}
  word_trees: {iterations: 150, learning_rate: 0.15, random_strength: 0, words: 150}
weighted: true
calibration: biased
decision: {policy: cautious}
