title: NHTSA's Crash Investigation Sampling System
recognised_by: [[CASEID, CASEWGT, PARINJSEV]]
data:
  id: CASEID
  target: PARINJSEV
  severity_map: {0: O, 1: C, 2: B, 3: A, 4: K, 5: unknown, 6: unknown, 9: unknown}
  narrative: SUMMARY
  cluster: PSU
  stratum: PSUSTRAT
  # CISS samples severe crashes far more often than they occur. To describe ordinary traffic, set data.weight=CASEWGT.
  numeric: [EVENTS, VEHICLES, DVSPEED]
  missing: {AGE: [999], HEIGHT: [999], WEIGHT: [999], BMI: [99.9], SPEEDLIMIT: [0, 999], DVSPEED: [998, 999]}
  excluded: [
    # Outcomes. The sampling category and the weight follow from the injury.
    CATEGORY, CASEWGT, CAIS, CISS, CINJURED, CINJSEV, CTREAT, VAIS, VISS, VINJURED, VTREAT, PARINJSEV, FETALMORT, MOBILITY,
    MORTALITY, TREATMENT, MEDFACILITY, HOSPSTAY, WORKDAYS, INJSTATUS, DEATH, INJNUM, CAUSE1, CAUSE2, CAUSE3, MAIS, ISS,
    # Known only from hospital, ambulance or post-mortem records.
    ALCINV, DRGINV, ALCTEST, ALCTESTRESULT, ALCTESTSRC, DRUGTEST, EMSDATA, IMPAIREDCOAG, PREGNANT, IMPLANTFUS, CARDIOCOND,
    OSTEOCOND, SPINEDEGEN, OBESITY, COMORBOTH, HOSPVITALTIME, HOSPPULSE, HOSPSYSTOLIC, HOSPDIASTOLIC, HOSPRESPRATE,
    HOSPVITALSRC, GCSOBTAINED, HOSPGCSTIME, HOSPGCSLOC, HOSPGCS, HOSPGCSEYE, HOSPGCSVERB, HOSPGCSMOTOR, HOSPGCSMOD,
    EMSVITALTIME, EMSPULSE, EMSSYSTOLIC, EMSDIASTOLIC, EMSRESPRATE, EMSVITALSRC, EMSGCSTIME, EMSGCSLOC, EMSGCS, EMSGCSEYE,
    EMSGCSVERB, EMSGCSMOTOR, EMSGCSMOD,
    # Tables of injuries and of care.
    INJURY, ICS, LOCALIZER, EMSCARE, VITALS,
    # Bookkeeping.
    CASENO, CASENUMBER, VERSION, VINLENGTH, VEHNO, OCCNO]
  labels:
    DAYOFWEEK: {1: Sunday, 2: Monday, 3: Tuesday, 4: Wednesday, 5: Thursday, 6: Friday, 7: Saturday}
    MANCOLL: {0: no other moving vehicle, 1: rear-end, 2: head-on, 4: angle, 5: "sideswipe, same direction",
              6: "sideswipe, opposite direction", 9: unknown}
    WEATHER: {1: clear, 2: rain, 3: sleet or hail, 4: snow, 5: fog or smoke, 6: severe crosswinds, 7: blowing sand or dirt,
              8: cloudy, 9: blowing snow, 10: freezing rain, 98: other, 99: unknown}
    LIGHTCOND: {1: daylight, 2: dark, 3: dark but lighted, 4: dawn, 5: dusk, 9: unknown}
    SURFCOND: {1: dry, 2: wet, 3: snow, 4: slush, 5: ice or frost, 6: water, 7: sand, 8: mud or gravel, 9: oil, 98: other,
               99: unknown}
    ALIGNMENT: {1: straight, 2: curve right, 3: curve left, 9: unknown}
    DAMPLANE: {F: front, B: back, L: left side, R: right side, T: top, U: undercarriage, 9: unknown}
    DAMSEV: {1: light, 2: moderate, 3: severe, 9: unknown}
    SEX: {1: male, 2: female, 3: "female, first trimester", 4: "female, second trimester", 5: "female, third trimester",
          6: "female, pregnant", 9: unknown}
    ROLE: {1: driver, 2: passenger, 9: unknown}
    SEATLOC: {11: front left, 12: front middle, 13: front right, 21: second row left, 22: second row middle,
              23: second row right, 99: unknown}
    PARBELTUSE: {0: none used, 1: shoulder belt, 2: lap belt, 3: lap and shoulder belt, 4: belt of no stated type,
                 5: child seat, 6: automatic belt, 7: other belt, 8: unknown, 9: not reported}
    PARAIRBAG: {0: none fitted, 1: deployed, 2: not deployed, 3: unknown if deployed, 7: not reported, 9: unknown}
