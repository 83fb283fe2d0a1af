# 4,781 synthetic dementia-related crashes, generated from a seed.
name: demo
data:
  demo: true
  synthetic: true
  id: crash_id
  target: severity
  narrative: narrative
  numeric: [speed_limit, driver_age, hour, vehicles, vehicle_year]
  bins:
    speed_limit: [30, 50]
    driver_age: [30, 50, 64]
    hour: [5, 11, 17]
    vehicle_year: [1999, 2009]
  excluded: [year]
evaluation:
  subgroups: [driver_age]
