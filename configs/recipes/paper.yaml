# The published recipe (Chhetri, Baitullah and Das, 2026).
data: {prefer_bins: true}
split: {separate_narratives: false}
settings: [full, masked]
predictors: [majority, catboost, narrative, early_fusion, late_fusion]
balanced: true
calibration: temperature
decision: {policy: confidence}
