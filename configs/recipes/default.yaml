# Models without class weights, pooled and calibrated, outcome clauses removed, and decisions by cost.
split: {validation: 0.1, guarantee: 0.1}
settings: [full, masked, redacted]
# Late fusion and its members stand for the published system in every comparison.
predictors: [majority, late_fusion, pooled]
weighted: true
calibration: biased
decision: {policy: cautious}
