# The demo: 865 synthetic carriers and 35 violations, one row for each pair.
study: carriers
data:
  demo: true
  miles: miles
  power_units: power_units
  crashes: crashes
# The published study kept large carriers only:
# select: {min_power_units: 100, miles_per_unit: [80000, 200000]}
