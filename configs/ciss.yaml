# NHTSA's Crash Investigation Sampling System, one row per crash. Give the table with --data.
name: ciss
data:
  id: crash_id
  target: severity
  narrative: narrative
  categorical: [month, weekday, collision_manner, junction, traffic_flow, lanes, surface, alignment, light, weather,
                traffic_control, body_type, movement, configuration, damage_plane, any_unbelted, alcohol_reported,
                rollover, drugs_reported]
  numeric: [hour, vehicles, speed_limit_mph, model_year, occupants, oldest_age]
  bins:
    speed_limit_mph: [30, 50]
    oldest_age: [30, 50, 64]
    hour: [5, 11, 17]
    model_year: [1999, 2009]
  excluded: [year, site]
  # The outcome columns go to the screen, which names them as it excludes them.
  others: infer
  # CISS samples severe crashes far more often than they occur. To describe ordinary traffic, add:
  # weight: sampling_weight
evaluation:
  subgroups: [oldest_age]
