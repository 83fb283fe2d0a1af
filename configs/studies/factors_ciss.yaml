# CISS 2017-2021, with and without reported alcohol. CISS samples severe crashes far more often than they occur, so
# the results describe the sample and not the nation.
study: factors
name: factors-ciss
data:
  group: alcohol_reported
  narrative: narrative
  categorical: [any_unbelted, drugs_reported, rollover, light, surface, alignment]
  numeric: [speed_limit_mph, oldest_age, model_year]
  bins: {vehicles: [1, 2]}
  labels:
    light: {daylight: 1, dark: [2, 3], dawn or dusk: [4, 5], unknown: 9}
    surface: {dry: 1, wet: 2, snow or ice: [3, 4, 5], other or unknown: [6, 7, 8, 9, 98, 99]}
    alignment: {straight: 1, curved: [2, 3], unknown: 9}
  reference: {light: daylight, surface: dry, alignment: straight}
  units: {speed_limit_mph: [45, 10], oldest_age: [40, 10], model_year: [2010, 10]}
  # To give each sampling site an intercept of its own, add:
  # cluster: site
random: {coefficients: [rollover], thresholds: [any_unbelted]}
holdout: {column: year, after: 2020}
