title: an export from the Texas CRIS Query tool
# Whoever exports picks the columns.
recognised_by:
  - [Crash ID, Crash Severity, Crash Death Count]
  - [Crash ID, Crash Severity, Person Injury Severity]
  - [Crash ID, Crash Severity, On System Flag]
  - [Crash ID, Crash Severity, TxDOT Reportable Flag]
data:
  id: Crash ID
  target: Crash Severity
  roll_up: true
  missing: {Speed Limit: [-1]}
  excluded: [
    # Outcomes.
    Crash Severity, Fatal Crash Flag, Medical Advisory Flag, Crash Death Count, Crash Suspected Serious Injury Count,
    Crash Non-Suspected Serious Injury Count, Crash Possible Injury Count, Crash Not Injured Count,
    Crash Unknown Injury Count, Crash Total Injury Count, Unit Death Count, Unit Suspected Serious Injury Count,
    Unit Non-Suspected Serious Injury Count, Unit Possible Injury Count, Unit Not Injured Count, Unit Unknown Injury Count,
    Unit Total Injury Count, Person Death Count, Person Suspected Serious Injury Count,
    Person Non-Suspected Serious Injury Count, Person Possible Injury Count, Person Not Injured Count,
    Person Unknown Injury Count, Person Total Injury Count, Person Injury Severity, Person Time of Death,
    # Tests include those made in hospital.
    Person Alcohol Result, Person Alcohol Specimen Type Taken, Person Blood Alcohol Content Test Result,
    Person Drug Specimen Type, Person Drug Test Result,
    # Bookkeeping.
    Case ID]
  # Its values carry their labels, as in "1 - CLEAR".
