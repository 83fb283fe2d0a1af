# Pregnancy in synthetic narratives, with simulated reviewers. For your own records, start from surveillance_pregnancy.
data:
  demo: true
  county: county
  severity: severity
  factors:
    road: {column: rural, groups: {urban: [no], rural: [yes]}}
attribute:
  name: a pregnancy
  terms: [pregnan*, trimester*, weeks along]
  everyday_terms: [expecting, due date]
  details:
    role: {within: sentence, answers: {passenger: [passenger], driver: [driver]}}
    condition: {answers: {transported: [transported], pain: [pain], no complaint: [no complaint]}}
classifier: {training: 100}
persons:
  factors:
    own injury: {column: injured, groups: {"no": [no], "yes": [yes]}}
    age: {column: age, numeric: true}
expected:
  # Invented, like the records.
  fertility: {2017: 65, 2018: 64, 2019: 63, 2020: 60, 2021: 61, 2022: 62, 2023: 61, 2024: 60}
review:
  simulated: {column: truth, slips: 0.03}
