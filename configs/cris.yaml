# An export from the Texas CRIS Query tool, with the published study's bins. Give the table with --data.
name: cris
data:
  id: Crash ID
  target: Crash Severity
  # CRIS Query gives one row per person unless asked otherwise.
  roll_up: true
  numeric: [Speed Limit, Person Age]
  bins:
    Speed Limit: [30, 50]
    Person Age: [30, 50, 64]
  excluded: [Crash Year, Case ID, Crash Date, Latitude, Longitude]
  # Exports differ in their columns, so the rest are inferred: the narrative too, if the export has one.
  others: infer
