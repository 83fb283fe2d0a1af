# Synthetic crashes, people and hospital visits, with simulated reviewers. For your own, start from misreporting_state.
data:
  demo: true
  factors:
    time: {column: hour, groups: {other: [0], 07-10: [7, 8, 9], 15-18: [15, 16, 17]}}
    day: {column: date, part: weekday, groups: {weekday: [1, 2, 3, 4, 5], weekend: [6, 7]}}
    severity: {column: severity, groups: {K+A: [K, A], B: [B], C: [C], O: [O]}}
    light: {column: light, groups: {dark: [dark], day: [day], lit: [lit]}}
topics:
  distraction: {flag: distraction, simulated: {column: true_distraction, slips: 0.03}}
  alcohol: {flag: alcohol, simulated: {column: true_alcohol, slips: 0.03}}
review: {fewest: 60, below_cutoff: 100}
