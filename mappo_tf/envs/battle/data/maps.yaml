# SMAC's 23 maps, in the format of a user's own scenario file. Groups are created in the order listed.
3m:
  limit: 60
  terrain: lane
  allies: [{unit: marine, count: 3, at: [9, 16]}]
  enemies: [{unit: marine, count: 3, at: [23, 16]}]
8m:
  limit: 120
  terrain: lane
  allies: [{unit: marine, count: 8, at: [9, 16]}]
  enemies: [{unit: marine, count: 8, at: [23, 16]}]
25m:
  limit: 150
  terrain: lane
  allies: [{unit: marine, count: 25, at: [9, 16]}]
  enemies: [{unit: marine, count: 25, at: [23, 16]}]
5m_vs_6m:
  limit: 70
  terrain: lane
  allies: [{unit: marine, count: 5, at: [9, 16]}]
  enemies: [{unit: marine, count: 6, at: [23, 16]}]
8m_vs_9m:
  limit: 120
  terrain: lane
  allies: [{unit: marine, count: 8, at: [9, 16]}]
  enemies: [{unit: marine, count: 9, at: [23, 16]}]
10m_vs_11m:
  limit: 150
  terrain: lane
  allies: [{unit: marine, count: 10, at: [9, 16]}]
  enemies: [{unit: marine, count: 11, at: [23, 16]}]
27m_vs_30m:
  limit: 180
  terrain: lane
  allies: [{unit: marine, count: 27, at: [9, 16]}]
  enemies: [{unit: marine, count: 30, at: [23, 16]}]
MMM:
  limit: 150
  terrain: lane
  allies:
    - {unit: marine, count: 7, at: [9, 16]}
    - {unit: marauder, count: 2, at: [9, 16]}
    - {unit: medivac, count: 1, at: [9, 16]}
  enemies:
    - {unit: marine, count: 7, at: [23, 16]}
    - {unit: marauder, count: 2, at: [23, 16]}
    - {unit: medivac, count: 1, at: [23, 16]}
MMM2:
  limit: 180
  terrain: lane
  allies:
    - {unit: marine, count: 7, at: [9, 16]}
    - {unit: marauder, count: 2, at: [9, 16]}
    - {unit: medivac, count: 1, at: [9, 16]}
  enemies:
    - {unit: marine, count: 8, at: [23, 16]}
    - {unit: marauder, count: 3, at: [23, 16]}
    - {unit: medivac, count: 1, at: [23, 16]}
2s3z:
  limit: 120
  terrain: lane
  allies:
    - {unit: stalker, count: 2, at: [9, 16]}
    - {unit: zealot, count: 3, at: [9, 16]}
  enemies:
    - {unit: stalker, count: 2, at: [23, 16]}
    - {unit: zealot, count: 3, at: [23, 16]}
3s5z:
  limit: 150
  terrain: lane
  allies:
    - {unit: stalker, count: 3, at: [9, 16]}
    - {unit: zealot, count: 5, at: [9, 16]}
  enemies:
    - {unit: stalker, count: 3, at: [23, 16]}
    - {unit: zealot, count: 5, at: [23, 16]}
3s5z_vs_3s6z:
  limit: 170
  terrain: lane
  allies:
    - {unit: stalker, count: 3, at: [9, 16]}
    - {unit: zealot, count: 5, at: [9, 16]}
  enemies:
    - {unit: stalker, count: 3, at: [23, 16]}
    - {unit: zealot, count: 6, at: [23, 16]}
3s_vs_3z:
  limit: 150
  terrain: open
  allies: [{unit: stalker, count: 3, at: [9, 16]}]
  enemies: [{unit: zealot, count: 3, at: [23, 16]}]
3s_vs_4z:
  limit: 200
  terrain: open
  allies: [{unit: stalker, count: 3, at: [9, 16]}]
  enemies: [{unit: zealot, count: 4, at: [23, 16]}]
3s_vs_5z:
  limit: 250
  terrain: open
  allies: [{unit: stalker, count: 3, at: [9, 16]}]
  enemies: [{unit: zealot, count: 5, at: [23, 16]}]
1c3s5z:
  limit: 180
  terrain: lane
  allies:
    - {unit: colossus, count: 1, at: [9, 16]}
    - {unit: stalker, count: 3, at: [9, 16]}
    - {unit: zealot, count: 5, at: [9, 16]}
  enemies:
    - {unit: colossus, count: 1, at: [23, 16]}
    - {unit: stalker, count: 3, at: [23, 16]}
    - {unit: zealot, count: 5, at: [23, 16]}
2m_vs_1z:
  limit: 150
  terrain: octagon
  allies:
    - {unit: marine, count: 1, at: [13, 12]}
    - {unit: marine, count: 1, at: [19, 12]}
  enemies: [{unit: zealot, count: 1, at: [16, 19]}]
  enemy_order: {to: [13, 12], or_as_far_as: [19, 12]}
corridor:
  limit: 400
  terrain: corridor
  allies: [{unit: zealot, count: 6, at: [19.04, 19.12]}]
  enemies: [{unit: zergling, count: 24, at: [27.91, 28.24]}]
  enemy_order: {to: [4.47, 4.33]}
6h_vs_8z:
  limit: 150
  terrain: small_octagon
  allies: [{unit: hydralisk, count: 6, at: [14.6, 9.49]}]
  enemies: [{unit: zealot, count: 8, at: [14.41, 16.76]}]
2s_vs_1sc:
  limit: 300
  terrain: pentagon
  allies:
    - {unit: stalker, count: 1, at: [11.12, 10.34]}
    - {unit: stalker, count: 1, at: [16.98, 10.37]}
  enemies: [{unit: spine_crawler, count: 1, at: [13.92, 20.04]}]
  enemy_order: {kind: hold}
so_many_baneling:
  limit: 100
  terrain: diagonal
  allies: [{unit: zealot, count: 7, at: [11.47, 12.02]}]
  enemies: [{unit: baneling, count: 32, at: [27.91, 28.24]}]
  enemy_order: {to: [4.47, 4.33]}
bane_vs_bane:
  limit: 200
  terrain: octagon
  allies:
    - {unit: zergling, count: 20, at: [16, 11]}
    - {unit: baneling, count: 4, at: [16, 8]}
  enemies:
    - {unit: zergling, count: 20, at: [16, 21]}
    - {unit: baneling, count: 4, at: [16, 24]}
  enemy_order: {to: [16, 8]}
2c_vs_64zg:
  limit: 400
  terrain: plateau
  allies:
    - {unit: colossus, count: 1, at: [16, 16]}
    - {unit: colossus, count: 1, at: [16, 16]}
  enemies: [{unit: zergling, count: 64, at: [16, 9]}]
  enemy_order: {kind: hunt}
