# The demo: 3,600 synthetic crashes of three behaviours, whose narratives give the outcome away.
study: factors
data:
  demo: true
  group: behaviour
  narrative: narrative
  categorical: [light, weather, vehicle]
  numeric: [age]
  units: {age: [40, 10]}
random: {coefficients: [light]}
text: {topics: [2, 3, 4], sample: 300}
