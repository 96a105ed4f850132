import matplotlib.pyplot as plt
import numpy as np
import pytest

import mixwell as pm
from mixwell.results.trace import group

RNG = np.random.default_rng(0)
DIVERGING = np.arange(400).reshape(2, 200) % 100 == 7
TRACE = pm.Trace.of_groups(
    {
        "posterior": group(
            {
                "a$_$": RNG.normal(size=(2, 200)),
                "b": RNG.normal([0, 10], size=(2, 200, 2)),
                "k": RNG.poisson(2, (2, 200)),
                "flag": RNG.random((2, 200)) < 0.3,
                "fixed": np.ones((2, 200)),
                "rounded": 1 + 2e-16 * RNG.integers(3, size=(2, 200)),
            },
            {"b": ["side"]},
            {"side": ["left", "right"]},
        ),
        "sample_stats": group({"diverging": DIVERGING}, {}, {}),
        "posterior_predictive": group({"y": RNG.poisson(1, (2, 200, 4))}, {}, {}),
        "observed_data": group({"y": np.array([0, 0, 0, 2])}, {}, {}, sampled=False),
    }
)


@pytest.mark.parametrize("name", ["trace", "posterior", "autocorr", "pair", "forest", "ppc"])
def test_each_plot_renders_on_the_current_figure(name):
    plot = getattr(pm, f"plot_{name}")
    assert np.ravel(plot(TRACE))[0].figure is plt.gcf()
    plt.gcf().canvas.draw()
    with pytest.raises(TypeError, match="Did you mean 'var_names'"):
        plot(TRACE, varnames=["b"])


def test_a_forest_row_spans_its_interval():
    (panel,) = pm.plot_forest(TRACE, "b", hdi_prob=0.8, coords={"side": "right"})
    assert [label.get_text() for label in panel.get_yticklabels()] == ["b[right]"]
    np.testing.assert_allclose(
        panel.collections[0].get_segments()[0][:, 0], pm.hdi(TRACE["b"][:, 1], 0.8)
    )


def test_a_forest_of_two_models_has_the_rows_of_both():
    (panel,) = pm.plot_forest([TRACE.posterior.dataset[["k"]], TRACE], ["k", "b"], model_names="AB")
    assert len(panel.get_yticklabels()) == 3 and [
        len(line.get_xdata()) for line in panel.lines
    ] == [1, 3]


def test_a_pair_plot_marks_the_divergent_draws():
    ((panel,),) = pm.plot_pair(TRACE, "b", marginals=False)
    np.testing.assert_array_equal(panel.lines[1].get_xydata(), TRACE["b"][DIVERGING.ravel()])


def test_autocorrelations_are_drawn_for_each_chain():
    (panel,) = pm.plot_autocorr(TRACE, "k", max_lag=5)
    expected = pm.autocorr(TRACE.posterior["k"].values)[:, :6]
    np.testing.assert_allclose([line.get_ydata() for line in panel.lines], expected)


def test_a_predictive_check_of_counts_shows_their_shares():
    (panel,) = pm.plot_ppc(TRACE, num_pp_samples=3)
    np.testing.assert_allclose(panel.lines[-1].get_ydata()[:3], [0.75, 0, 0.25])
    with pytest.raises(ValueError, match="sample_prior_predictive"):
        pm.plot_ppc(TRACE, group="prior")


def test_too_many_panels_are_cut_with_a_warning():
    many = group({"x": RNG.normal(size=(1, 20, 300)), "last": RNG.normal(size=(1, 20))}, {}, {})
    with pytest.warns(UserWarning, match="24 of 301"):
        titles = [panel.get_title() for panel in pm.plot_autocorr(many)]
    assert titles == [*(f"x[{i}]" for i in range(23)), "last"]


def test_the_path_of_a_long_chain_keeps_its_extremes():
    draws = RNG.normal(size=(1, 50_001))
    path = pm.plot_trace(group({"x": draws}, {}, {}))[0, 1].lines[0].get_ydata()
    assert len(path) < 5000 and (path.min(), path.max()) == (draws.min(), draws.max())


def test_another_group_can_be_plotted():
    assert len(pm.plot_posterior(TRACE, group="posterior_predictive")) == 4
