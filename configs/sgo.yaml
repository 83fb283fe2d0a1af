# Crashes reported to NHTSA under Standing General Order 2021-01. Give the table with --data.
name: sgo
data:
  id: incident_id
  target: severity
  narrative: narrative
  categorical: [roadway, crash_with, movement, other_movement]
  numeric: [speed_mph]
  bins:
    speed_mph: [30, 50]
