title: Great Britain's STATS19
recognised_by: [[Accident_Index, Accident_Severity, Police_Force]]
scale: stats19
data:
  id: Accident_Index
  target: Accident_Severity
  severity_map: {1: fatal, 2: serious, 3: slight}
  missing: {"*": [-1]}
  excluded: [
    # Outcomes. Officers attend the worse crashes, and only the injured have a casualty row.
    Accident_Severity, Number_of_Casualties, Did_Police_Officer_Attend_Scene_of_Accident, enhanced_severity_collision,
    casualties, casualty,
    # Said again by other columns.
    Location_Easting_OSGR, Location_Northing_OSGR, LSOA_of_Accident_Location, Age_Band_of_Driver, accident_reference]
  labels:
    Day_of_Week: {1: Sunday, 2: Monday, 3: Tuesday, 4: Wednesday, 5: Thursday, 6: Friday, 7: Saturday}
    1st_Road_Class: {1: motorway, 2: A(M), 3: A, 4: B, 5: C, 6: unclassified}
    2nd_Road_Class: {1: motorway, 2: A(M), 3: A, 4: B, 5: C, 6: unclassified}
    Road_Type: {1: roundabout, 2: one-way street, 3: dual carriageway, 6: single carriageway, 7: slip road, 9: unknown}
    Junction_Detail: {0: no junction, 1: roundabout, 2: mini-roundabout, 3: T or staggered junction, 5: slip road,
                      6: crossroads, 7: more than four arms, 8: private drive, 9: other junction}
    Junction_Control: {0: no junction, 1: authorised person, 2: signals, 3: stop sign, 4: give way or uncontrolled}
    Light_Conditions: {1: daylight, 4: "dark, lights lit", 5: "dark, lights unlit", 6: "dark, no lighting",
                       7: "dark, lighting unknown"}
    Weather_Conditions: {1: fine, 2: rain, 3: snow, 4: fine with high winds, 5: rain with high winds,
                         6: snow with high winds, 7: fog or mist, 8: other, 9: unknown}
    Road_Surface_Conditions: {1: dry, 2: wet or damp, 3: snow, 4: frost or ice, 5: flood, 6: oil or diesel, 7: mud}
    Urban_or_Rural_Area: {1: urban, 2: rural, 3: unallocated}
    Vehicle_Type: {1: pedal cycle, 2: motorcycle to 50 cc, 3: motorcycle to 125 cc, 4: motorcycle to 500 cc,
                   5: motorcycle over 500 cc, 8: taxi, 9: car, 10: minibus, 11: bus or coach, 16: ridden horse,
                   17: agricultural vehicle, 18: tram, 19: goods to 3.5 t, 20: goods to 7.5 t, 21: goods over 7.5 t,
                   22: mobility scooter, 23: electric motorcycle, 90: other, 97: motorcycle of unknown size,
                   98: goods of unknown weight}
    Vehicle_Manoeuvre: {1: reversing, 2: parked, 3: held up, 4: slowing or stopping, 5: moving off, 6: U-turn,
                        7: turning left, 8: waiting to turn left, 9: turning right, 10: waiting to turn right,
                        11: changing lane to left, 12: changing lane to right, 13: overtaking a moving vehicle,
                        14: overtaking a static vehicle, 15: overtaking on the nearside, 16: left-hand bend,
                        17: right-hand bend, 18: going ahead}
    Skidding_and_Overturning: {0: neither, 1: skidded, 2: skidded and overturned, 3: jackknifed,
                               4: jackknifed and overturned, 5: overturned}
    1st_Point_of_Impact: {0: no impact, 1: front, 2: back, 3: offside, 4: nearside}
    Sex_of_Driver: {1: male, 2: female, 3: not known}
