# Teams against a copy of themselves. The pairs of types that never meet here are kept for the test.
sizes: [2, 24]
never_together:
  - [marauder, medivac]
  - [marauder, zealot]
  - [hydralisk, stalker]
  - [marine, zergling]
  - [baneling, colossus]
smac_maps: false
