# A state's crash file, with the factors of BTSCRP Research Report 19. Give the table with --data; people review.
# Copy this file, and put in your own column names and values.
name: misreporting-state
data:
  id: crash_id
  date: date
  narrative: narrative
  factors:
    time: {column: hour, groups: {other: [0], 07-10: [7, 8, 9], 15-18: [15, 16, 17]}}
    day: {column: date, part: weekday, groups: {weekday: [1, 2, 3, 4, 5], weekend: [6, 7]}}
    severity: {column: severity, groups: {K+A: [K, A], B: [B], C: [C], O: [O]}}
    road: {column: road, groups: {rural: [rural], urban: [urban]}}
    light: {column: light, groups: {dark: [dark], day: [day], lit: [lit]}}
    location: {column: location, groups: {intersection: [intersection], non-intersection: [non-intersection]}}
    vehicles: {column: vehicles, groups: {"1": [1], "2": [2]}, other: more}
topics:
  # The cut-offs are tuned. The report's own are cutoff: 0.8, 0.8 and 0.7.
  distraction: {flag: distraction}
  alcohol: {flag: alcohol}
  drugs: {flag: drugs}
# For hospital linkage:
# persons: {path: persons.csv}
# visits: {path: visits.csv, diagnoses: [principal, admitting, reason, other]}
