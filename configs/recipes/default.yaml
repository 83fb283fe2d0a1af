settings: [full, masked]
predictors: [majority, catboost, narrative, early_fusion, late_fusion]
balanced: true
