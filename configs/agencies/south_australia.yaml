title: South Australia's road crash data
recognised_by: [[REPORT_ID, CSEF Severity, Stats Area]]
data:
  id: REPORT_ID
  target: CSEF Severity
  severity_map: {"1: PDO": O, "2: MI": B, "3: SI": A, "4: Fatal": K}
  missing: {"*": [XX, XXX, XXXX]}
  excluded: [
    # Outcomes. Only the injured have a casualty row.
    CSEF Severity, Total Cas, Total Fats, Total SI, Total MI, No Of Cas, casualty,
    # Said again by other columns, or an owner's address.
    UNIQUE_LOC, Postcode]
  # Its values are words, and need no labels.
