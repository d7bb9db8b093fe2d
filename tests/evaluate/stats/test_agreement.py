import numpy as np
import pytest

from selfdx.evaluate.stats.agreement import cochran_q, cohen_kappa, kappa_draws, krippendorff_alpha, mcnemar_exact

# A SAS printout, as quoted in statsmodels' test suite.
SAS_TABLE = [[0, 4, 1], [0, 8, 0], [0, 1, 5]]
# Wikipedia's example and a four-rater one, as quoted in the docstrings of fast-krippendorff.
THREE_RATERS = [
    [None, None, None, None, None, 3, 4, 1, 2, 1, 1, 3, 3, None, 3],
    [1, None, 2, 1, 3, 3, 4, 3, None, None, None, None, None, None, None],
    [None, None, 2, 1, 3, 4, 4, None, 2, 1, 1, 3, 3, None, 4],
]
FOUR_RATERS = [
    [1, 2, 3, 3, 2, 1, 4, 1, 2, None, None, None],
    [1, 2, 3, 3, 2, 2, 4, 1, 2, 5, None, 3],
    [None, 3, 3, 3, 2, 3, 4, 2, 2, 5, 1, None],
    [1, 2, 3, 3, 2, 4, 4, 1, 2, 5, 1, None],
]


def digits(text):
    return [[int(digit) for digit in row] for row in text.split()]


def test_kappa_gives_published_values():
    assert cohen_kappa([[20, 5], [10, 15]]) == pytest.approx(0.4, abs=1e-9)
    assert cohen_kappa(SAS_TABLE) == pytest.approx(0.4842, abs=5e-5)
    assert cohen_kappa(SAS_TABLE, "linear") == pytest.approx(0.4701, abs=5e-5)


@pytest.mark.parametrize("weights", [None, "linear"])
def test_kappa_of_a_stack_is_the_librarys(weights):
    tables = np.random.default_rng(0).integers(6, size=(20, 5, 5)).astype(float)
    assert kappa_draws(tables, weights) == pytest.approx([cohen_kappa(table, weights) for table in tables])
    assert np.isnan(kappa_draws(np.array([[[3.0, 0], [0, 0]], [[0, 0], [0, 0]]]), weights)).all()


@pytest.mark.parametrize(
    ("ratings", "level", "value", "within"),
    [
        (THREE_RATERS, "nominal", 0.691358, 1e-6),
        (THREE_RATERS, "interval", 0.810845, 1e-6),
        (FOUR_RATERS, "nominal", 0.743, 5e-4),
        (FOUR_RATERS, "ordinal", 0.815, 5e-4),
        (FOUR_RATERS, "ratio", 0.797, 5e-4),
    ],
)
def test_alpha_gives_published_values(ratings, level, value, within):
    assert krippendorff_alpha(ratings, level) == pytest.approx(value, abs=within)


def test_mcnemar_gives_published_values():
    # VassarStats, as quoted in statsmodels' test suite.
    published = {
        (121, 59): 4e-06,
        (70, 59): 0.378688,
        (80, 59): 0.089452,
        (30, 60): 0.00206,
        (10, 30): 0.002221,
        (10, 10): 1.0,
    }
    assert {counts: mcnemar_exact(*counts) for counts in published} == pytest.approx(published, abs=1e-6)
    # Armitage and Berry 1994, p. 127, as quoted by StatsDirect.
    assert mcnemar_exact(12, 2) == pytest.approx(0.0129, abs=5e-5)


def test_cochran_gives_published_values():
    # Both from statsmodels' test suite; the first is Conover's, p. 253.
    conover = digits("111 111 010 110 000 111 111 110 001 010 111 111")
    assert cochran_q(conover) == pytest.approx((2.8, 0.246597), abs=1e-6)
    four_ways = digits("0001 0001 0001 1111 1001 0101 1001 0001 0100 0000 1001 0011")
    assert cochran_q(four_ways) == pytest.approx((13.2857143, 0.00405776), abs=1e-6)


def test_what_the_data_leave_undefined_is_none():
    assert cohen_kappa([[0, 0], [0, 9]]) is None
    assert cohen_kappa([[0, 0], [0, 0]]) is None
    assert krippendorff_alpha([[1, 1, 2], [1, 1, None]]) is None
    assert krippendorff_alpha([]) is None
    assert cochran_q(digits("111 000")) is None
    assert mcnemar_exact(0, 0) == 1
    with pytest.raises(ValueError, match="square"):
        cohen_kappa([[1, 2, 3], [4, 5, 6]])
