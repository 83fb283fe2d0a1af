# NASS-CDS 1997-2002 (nassCDS in the R package DAAG), one row for each front-seat occupant. It is unweighted, so
# the results describe the sample and not the nation.
study: factors
name: factors-nass
data:
  target: injSeverity
  levels: {minor: [0, 1, 2], severe: [3], fatal: [4]}
  unknown: [5, 6]
  categorical: [dvcat, seatbelt, airbag, frontal, sex]
  numeric: [ageOFocc]
  reference: {dvcat: 1-9km/h, seatbelt: none, airbag: none, frontal: 0, sex: f}
  units: {ageOFocc: [40, 10]}
random: {coefficients: [sex]}
holdout: {column: yearacc, after: 2000}
