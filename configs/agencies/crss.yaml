title: NHTSA's Crash Report Sampling System
recognised_by: [[CASENUM, PSU_VAR, MAX_SEV]]
data:
  id: CASENUM
  target: MAX_SEV
  # 5 is injured at an unknown level, 6 died before the crash, and 8 involves nobody.
  severity_map: {0: O, 1: C, 2: B, 3: A, 4: K, 5: unknown, 6: unknown, 8: unknown, 9: unknown}
  weight: WEIGHT
  cluster: PSU_VAR
  stratum: PSUSTRAT
  numeric: [PEDS, PERNOTMVIT, VE_TOTAL, VE_FORMS, PVH_INVL, PERMVIT]
  missing: {HOUR: [99], AGE: [998, 999], TRAV_SP: [998, 999], VSPD_LIM: [98, 99], MOD_YEAR: [9998, 9999], NUMOCCS: [99]}
  excluded: [
    # Outcomes. The stratum and the weight follow from the injury, and tests include those made in hospital.
    MAX_SEV, MAX_SEVNAME, MAXSEV_IM, MAXSEV_IMNAME, NUM_INJ, NUM_INJNAME, NO_INJ_IM, NO_INJ_IMNAME, STRATUM, STRATUMNAME,
    WEIGHT, MAX_VSEV, MAX_VSEVNAME, MXVSEV_IM, MXVSEV_IMNAME, NUM_INJV, NUM_INJVNAME, NUMINJ_IM, NUMINJ_IMNAME, INJ_SEV,
    INJ_SEVNAME, INJSEV_IM, INJSEV_IMNAME, HOSPITAL, HOSPITALNAME, ALC_STATUS, ALC_STATUSNAME, ATST_TYP, ATST_TYPNAME,
    ALC_RES, ALC_RESNAME,
    # Bookkeeping.
    PJ, MINUTE, MINUTENAME, MINUTE_IM, MINUTE_IMNAME]
  # Every code's label is in its NAME column.
