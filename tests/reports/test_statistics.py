import pytest

from mappo_tf.reports.statistics import interquartile_mean, spread


def test_three_seeds_get_students_interval():
    # s = 0.3, and t(0.975, 2) = 4.303, so 4.303 × 0.3 / √3 = 0.745.
    assert spread([0.2, 0.8, 0.5]) == pytest.approx((0.5, 0.35, 0.65, 0.5, 0.745), abs=5e-4)


def test_one_seed_has_no_interval_and_equal_seeds_have_no_width():
    assert spread([0.4]) == (0.4, 0.4, 0.4, 0.4, None)
    assert spread([1.0, 1.0]).half_width == 0


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    # 0, 0.1 | 0.2, 0.3, 0.4, 0.9 | 1, 1
    assert interquartile_mean([[0, 0.2, 0.4, 1], [0.1, 0.3, 0.9, 1]]) == pytest.approx(0.45)
    # As in rliable, a quarter is rounded down: 0 | 0.1, 0.2, 0.3, 1 | 1
    assert interquartile_mean([[0, 0.2, 1], [0.1, 0.3, 1]]) == pytest.approx(0.4)


def test_a_map_with_more_seeds_weighs_no_more():
    assert interquartile_mean([[0], [1] * 6]) == 0.5
