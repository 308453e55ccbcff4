# Teams against more units, or against other types. It keeps out what even.yaml does.
sizes: [3, 15]
most_types: 2
extra_enemies: 0.2
other_enemies: 0.4
never_together:
  - [marauder, medivac]
  - [marauder, zealot]
  - [hydralisk, stalker]
  - [marine, zergling]
  - [baneling, colossus]
smac_maps: false
