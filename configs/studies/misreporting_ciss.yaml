# A test on NHTSA's Crash Investigation Sampling System: hide some rollover ticks and see how many come back.
# Give the table with --data. The original box answers in place of reviewers.
name: ciss-rollover
data:
  date: year
  factors:
    time: {column: hour, groups: {other: [0], 07-10: [7, 8, 9], 15-18: [15, 16, 17]}}
    severity: {column: severity, groups: {K+A: [K, A], B: [B], C: [C], O: [O]}}
    light: {column: light, groups: {dark: [2], day: [1], lit: [3]}}
    vehicles: {column: vehicles, groups: {"1": [1], "2": [2]}, other: more}
topics:
  rollover: {flag: rollover, hide: 0.3}
