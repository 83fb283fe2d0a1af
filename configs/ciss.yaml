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
  # The other columns are outcomes, which the screen names as it withholds them.
  labels:
    weekday: {1: Sunday, 2: Monday, 3: Tuesday, 4: Wednesday, 5: Thursday, 6: Friday, 7: Saturday}
    collision_manner: {0: no other moving vehicle, 1: rear-end, 2: head-on, 4: angle, 5: same-way sideswipe,
                       6: opposite-way sideswipe, 9: unknown}
    junction: {0: none, 1: interchange, 2: intersection, 3: driveway or alley, 4: other, 5: of unknown type}
    traffic_flow: {1: divided with no barrier, 2: divided by a barrier, 3: one-way, 4: two-way undivided,
                   5: two-way with a turning lane, 9: unknown}
    lanes: {7: seven or more, 9: unknown}
    surface: {1: dry, 2: wet, 3: snow, 4: slush, 5: ice or frost, 6: water, 7: sand, 8: mud or gravel, 9: oil,
              98: other, 99: unknown}
    alignment: {1: straight, 2: curve right, 3: curve left, 9: unknown}
    light: {1: daylight, 2: dark, 3: dark but lighted, 4: dawn, 5: dusk, 9: unknown}
    weather: {1: clear, 2: rain, 3: sleet or hail, 4: snow, 5: fog or smoke, 6: severe crosswinds,
              7: blowing sand or dirt, 8: cloudy, 9: blowing snow, 10: freezing rain, 98: other, 99: unknown}
    traffic_control: {0: none, 1: signal, 2: stop sign, 3: yield sign, 4: school zone sign, 5: other regulatory sign,
                      6: warning sign, 7: unknown sign, 8: other, 9: unknown}
    body_type: {1: car, 2: car derivative, 3: utility vehicle, 4: van, 5: pickup, 6: other light truck, 7: bus,
                8: medium or heavy truck, 9: motorcycle, 10: other or unknown}
    movement: {0: no driver, 1: going straight, 2: slowing, 3: speeding up, 4: starting, 5: stopped, 6: passing,
               7: disabled or parked in a lane, 8: leaving a parking place, 9: entering a parking place,
               10: turning right, 11: turning left, 12: making a U-turn, 13: backing, 14: on a curve,
               15: changing lanes, 16: merging, 17: after avoiding an earlier hazard, 98: other, 99: unknown}
    configuration: {A: ran off to the right, B: ran off to the left, C: struck something ahead, D: rear-end,
                    E: same-way forward impact, F: same-way sideswipe or angle, G: head-on,
                    H: opposite-way forward impact, I: opposite-way sideswipe or angle, J: turn across path,
                    K: turn into path, L: crossing paths, M: backing or other}
    damage_plane: {F: front, B: back, L: left side, R: right side, T: top, U: undercarriage, N: no collision,
                   D: rear of tractor, C: rear of cab, V: front of cargo area, 9: unknown}
  # CISS samples severe crashes far more often than they occur. To describe ordinary traffic, add:
  # weight: sampling_weight
  # cluster: site
evaluation:
  subgroups: [oldest_age]
