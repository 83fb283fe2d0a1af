title: a Texas CRIS extract
recognised_by: [[Crash_ID, Crash_Sev_ID, Crash_Fatal_Fl]]
data:
  id: Crash_ID
  target: Crash_Sev_ID
  severity_map: {0: unknown, 1: A, 2: B, 3: C, 4: K, 5: O, 94: unknown, 95: unknown}
  missing: {Crash_Speed_Limit: [-1]}
  excluded: [
    # Outcomes.
    Crash_Sev_ID, Crash_Fatal_Fl, Medical_Advisory_Fl, Death_Cnt, Sus_Serious_Injry_Cnt, Incap_Injry_Cnt,
    Nonincap_Injry_Cnt, Poss_Injry_Cnt, Non_Injry_Cnt, Unkn_Injry_Cnt, Tot_Injry_Cnt, Prsn_Injry_Sev_ID, Prsn_Taken_To,
    Prsn_Taken_By, Prsn_Death_Date, Prsn_Death_Time,
    # Tests include those made in hospital, and a charge may name the injury.
    Prsn_Alc_Spec_Type_ID, Prsn_Alc_Rslt_ID, Prsn_Bac_Test_Rslt, Prsn_Drg_Spec_Type_ID, Prsn_Drg_Rslt_ID, Drvr_Drg_Cat_1_ID,
    charges,
    # The investigation is longer and later after a severe crash.
    Case_ID, Amend_Supp_Fl, Investigat_Comp_Fl, Investigat_Notify_Time, Investigat_Arrv_Time, Report_Date]
  labels:
    Wthr_Cond_ID: {0: unknown, 2: rain, 3: sleet or hail, 4: snow, 5: fog, 6: blowing sand or snow, 7: severe crosswinds,
                   8: other, 11: clear, 12: cloudy}
    Light_Cond_ID: {0: unknown, 1: daylight, 2: dawn, 3: "dark, not lighted", 4: "dark, lighted", 5: dusk,
                    6: "dark, lighting unknown", 8: other}
    Unit_Desc_ID: {1: motor vehicle, 2: train, 3: pedal cyclist, 4: pedestrian, 5: motorised conveyance, 6: trailer, 8: other}
    Prsn_Type_ID: {1: driver, 2: passenger, 3: pedal cyclist, 4: pedestrian, 5: motorcycle driver, 6: motorcycle passenger}
    Prsn_Gndr_ID: {0: unknown, 1: male, 2: female}
