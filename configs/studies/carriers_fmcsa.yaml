# The FMCSA Safety Measurement System summary, one row for each carrier. It has no mileage.
study: carriers
name: carriers-fmcsa
data:
  id: carrier_id
  total_inspections: insp_total
  crashes: crashes
  items:
    unsafe driving: {violations: unsafe_driv_insp_w_viol, inspections: driver_insp_total}
    hours of service: {violations: hos_driv_insp_w_viol, inspections: driver_insp_total}
    driver fitness: {violations: driv_fit_insp_w_viol, inspections: driver_insp_total}
    controlled substances: {violations: contr_subst_insp_w_viol, inspections: driver_insp_total}
    vehicle maintenance: {violations: veh_maint_insp_w_viol, inspections: vehicle_insp_total}
prior: none  # So many carriers need none.
