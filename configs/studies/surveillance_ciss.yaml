# Deer in NHTSA's Crash Investigation Sampling System. Give the table with --data. Counts describe the sample.
name: ciss-deer
data:
  county: site
  severity: severity
  factors:
    light: {column: light, groups: {day: [1], dark: [2], lit: [3], dawn or dusk: [4, 5]}}
    season: {column: month, groups: {January to September: [1, 2, 3, 4, 5, 6, 7, 8, 9], October to December: [10, 11, 12]}}
    speed limit: {column: speed_limit_mph, numeric: true}
attribute:
  name: a deer
  criteria: Say yes if a vehicle struck or avoided a deer. Say no for other and unnamed animals.
  terms: [deer]
  everyday_terms: [animal*, wildlife, elk, moose]
adjust_for: [light, speed limit]
review:
  # A rule stands in for people. To have them review, add --set review.simulated=null.
  simulated: {terms: [deer]}
