title: California's SWITRS
recognised_by: [[CASE_ID, COLLISION_SEVERITY, COUNT_COMPLAINT_PAIN]]
data:
  id: CASE_ID
  target: COLLISION_SEVERITY
  severity_map: {0: O, 1: K, 2: A, 3: B, 4: C}
  missing: {"*": ["-"], PARTY_AGE: [998], COLLISION_TIME: [2500], VEHICLE_YEAR: [9999]}
  excluded: [
    # Outcomes. A hit and run is a felony only if someone was hurt.
    COLLISION_SEVERITY, NUMBER_KILLED, NUMBER_INJURED, COUNT_SEVERE_INJ, COUNT_VISIBLE_INJ, COUNT_COMPLAINT_PAIN,
    COUNT_PED_KILLED, COUNT_PED_INJURED, COUNT_BICYCLIST_KILLED, COUNT_BICYCLIST_INJURED, COUNT_MC_KILLED, COUNT_MC_INJURED,
    PARTY_NUMBER_KILLED, PARTY_NUMBER_INJURED, VICTIM_DEGREE_OF_INJURY, HIT_AND_RUN,
    # A driver has a victim's row only if hurt.
    victims, victim, VictimRecords,
    # Bookkeeping.
    PROC_DATE, OFFICER_ID, LOCAL_REPORT_NUMBER]
  labels:
    DAY_OF_WEEK: {1: Monday, 2: Tuesday, 3: Wednesday, 4: Thursday, 5: Friday, 6: Saturday, 7: Sunday}
    WEATHER_1: {A: clear, B: cloudy, C: rain, D: snow, E: fog, F: other, G: wind}
    TYPE_OF_COLLISION: {A: head-on, B: sideswipe, C: rear-end, D: broadside, E: hit object, F: overturned,
                        G: vehicle and pedestrian, H: other}
    MVIW: {A: no collision, B: pedestrian, C: other motor vehicle, D: vehicle on another roadway, E: parked vehicle,
           F: train, G: bicycle, H: animal, I: fixed object, J: other object}
    ROAD_SURFACE: {A: dry, B: wet, C: snowy or icy, D: slippery}
    LIGHTING: {A: daylight, B: dusk or dawn, C: "dark, street lights", D: "dark, no street lights",
               E: "dark, street lights not working"}
    PARTY_TYPE: {1: driver, 2: pedestrian, 3: parked vehicle, 4: bicyclist, 5: other}
