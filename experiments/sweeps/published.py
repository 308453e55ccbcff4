"""Win rates that others published for StarCraft II, in per cent. docs/results.md names the sources."""

from typing import NamedTuple


class Published(NamedTuple):
    mappo: float
    best: float
    """Of any method."""


ON_THE_GAME = {
    "3m": Published(100, 100),
    "8m": Published(100, 100),
    "25m": Published(100, 100),
    "MMM": Published(99, 99),
    "2s3z": Published(99.6, 100),
    "3s5z": Published(99, 100),
    "1c3s5z": Published(100, 100),
    "2m_vs_1z": Published(100, 100),
    "2s_vs_1sc": Published(100, 100),
    "3s_vs_3z": Published(100, 100),
    "3s_vs_4z": Published(98.4, 98.6),
    "so_many_baneling": Published(100, 100),
    "bane_vs_bane": Published(100, 100),
    "5m_vs_6m": Published(83.8, 90),
    "8m_vs_9m": Published(89.7, 100),
    "10m_vs_11m": Published(97.5, 97.5),
    "27m_vs_30m": Published(96.9, 100),
    "MMM2": Published(80, 100),
    "3s5z_vs_3s6z": Published(74.5, 93),
    "3s_vs_5z": Published(91, 100),
    "6h_vs_8z": Published(85.4, 93),
    "corridor": Published(99.1, 100),
    "2c_vs_64zg": Published(99, 100),
    "protoss_5_vs_5": Published(56.7, 78.7),
    "protoss_10_vs_10": Published(60.9, 80.3),
    "protoss_10_vs_11": Published(18.4, 48.3),
    "protoss_20_vs_20": Published(40.5, 80.4),
    "protoss_20_vs_23": Published(6.2, 24.5),
    "terran_5_vs_5": Published(52.5, 74.0),
    "terran_10_vs_10": Published(56.9, 76.8),
    "terran_10_vs_11": Published(27.5, 56.5),
    "terran_20_vs_20": Published(51.7, 68.4),
    "terran_20_vs_23": Published(9.1, 19.2),
    "zerg_5_vs_5": Published(42.8, 55.2),
    "zerg_10_vs_10": Published(40.5, 57.4),
    "zerg_10_vs_11": Published(29.2, 41.2),
    "zerg_20_vs_20": Published(34.0, 42.8),
    "zerg_20_vs_23": Published(15.3, 23.2),
}
