import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_predict
from sklearn.utils.estimator_checks import check_estimator

from latentloop.models.adaptation.averaging import AveragedPath, fit_and_validate
from latentloop.models.adaptation.domains import domain_distance
from latentloop.models.adaptation.estimator import DiPCA, DiPLS
from latentloop.models.adaptation.fitting import adapt_pls, fit_dipls
from tests.models.adaptation.shifts import CHANGES, changed_instrument, corn_cases, rms, spectra


def domains(rows=60, target_rows=50, channels=40, seed=0, **change):
    rng = np.random.default_rng(seed)
    change = {"interferent": 1.0, "baseline": 0.5} | change
    return *spectra(rng, rows, channels=channels), *spectra(
        rng, target_rows, channels=channels, **change
    )


def by_the_book(X, y, targets, penalties):
    """The published steps on whole matrices, with λ over the source's total variance."""
    blocks, y = [rows - rows.mean(axis=0) for rows in [X, *targets]], y - y.mean()
    total, parts = X.var(axis=0, ddof=1).sum(), []
    for penalty in penalties:
        system = np.eye(X.shape[1])
        for target in blocks[1:]:
            values, vectors = np.linalg.eigh(np.cov(blocks[0].T) - np.cov(target.T))
            system += penalty / total * vectors * np.abs(values) @ vectors.T
        w = np.linalg.solve(system, blocks[0].T @ y)
        w /= np.linalg.norm(w)
        t = blocks[0] @ w
        parts.append((w, t @ blocks[0] / (t @ t), t @ y / (t @ t)))
        y = y - parts[-1][2] * t
        blocks = [b - np.outer(b @ w, b @ w @ b) / np.sum((b @ w) ** 2) for b in blocks]
    W, P, q = map(np.array, zip(*parts, strict=True))
    return W.T @ np.linalg.solve(P @ W.T, q)


@pytest.mark.parametrize("shape", [(60, 50, 20), (20, 15, 120), (150, 120, 240), (130, 100, 300)])
def test_follows_the_published_steps(shape):
    X, y, target, _ = domains(*shape)
    penalties = [3.0, 1e4, 0.0, 1e6]
    fitted = DiPLS(4, penalty=penalties, scale=False).fit(X, y, target)
    assert_allclose(fitted.coef_[0], by_the_book(X, y, [target], penalties), atol=1e-7)
    assert fitted.penalties_.tolist() == penalties


def test_several_targets_share_directions_and_keep_their_own_centres():
    X, y, first, _ = domains()
    second = domains(target_rows=30, seed=1, baseline=-2.0)[2]
    fitted = DiPLS(3, penalty=100, scale=False).fit(X, y, [first, second])
    assert_allclose(fitted.coef_[0], by_the_book(X, y, [first, second], [100] * 3), atol=1e-9)
    for domain, rows in [(0, first), (1, second), ("source", X)]:
        assert fitted.for_domain(domain).predict(rows).mean() == pytest.approx(y.mean())
    with pytest.raises(ValueError, match="not 2"):
        fitted.for_domain(2)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("channels", [20, 200])
def test_no_penalty_is_pls_recentred_on_the_target(scale, channels):
    X, y, target, _ = domains(channels=channels)
    moved = target - target.mean(axis=0) + X.mean(axis=0)
    ours = DiPLS(4, penalty=0, scale=scale).fit(X, y, X_target=target)
    theirs = PLSRegression(4, scale=scale).fit(X, y)
    assert_allclose(ours.predict(target), theirs.predict(moved), atol=1e-8, rtol=0)
    assert_allclose(ours.transform(target), theirs.transform(moved), atol=1e-8, rtol=0)


@given(st.integers(-6, 6), st.integers(-6, 6), st.sampled_from(["auto", 50.0]), st.booleans())
def test_units_change_nothing_but_the_units_of_the_result(x_power, y_power, penalty, scale):
    X, y, target, truth = domains()
    truth[8:] = np.nan
    x_unit, y_unit = 10.0**x_power * (np.arange(1, 41) if scale else 1), 10.0**y_power
    model = DiPLS(4, penalty=penalty, scale=scale)
    expected = model.fit(X, y, target, truth).predict(target)
    X, target = (X + 3) * x_unit, (target + 3) * x_unit
    found = model.fit(X, y * y_unit, target, truth * y_unit).predict(target)
    assert_allclose(found / y_unit, expected, atol=1e-8)


@pytest.mark.parametrize("scale", [True, False])
def test_an_overlapping_interferent_is_left_out(scale):
    X, y, target, truth = domains(200, 200, 100)
    ours, recentred = (DiPLS(4, penalty=p, scale=scale).fit(X, y, target) for p in ("auto", 0))
    assert rms(ours.predict(target) - truth) < 0.5 * rms(recentred.predict(target) - truth)
    assert ours.distance_after_ < 0.1 * ours.distance_before_


def test_labels_part_an_interferent_from_the_y_that_goes_with_it_by_chance():
    errors = []
    for seed in range(6):
        X, y, rows, truth = domains(100, 220, 100, seed)
        model = fit_dipls(X, y, rows[:20], 4, y_target=truth[:20], scale=False)
        errors.append(rms(model.predict(rows[20:])[:, 0] - truth[20:]))
    assert max(errors) < 0.06  # twice the lab's own error


def test_a_wider_range_of_the_analyte_is_no_interferent():
    X, y, target, truth = domains(200, 200, interferent=0.0)
    band = np.exp(-0.5 * ((np.linspace(0, 1, 40) - 0.5) / 0.06) ** 2)
    extra = np.random.default_rng(1).normal(0, 15, 200)
    target, truth = target + np.outer(extra, band), truth + extra
    predicted = fit_dipls(X, y, target, 4, scale=False).predict(target)[:, 0]
    assert np.std(predicted - truth) < 0.05 * truth.std()


def test_labels_bring_back_a_real_drop_that_centring_hides():
    X, y, target, truth = domains(200, 200, level=-2.0)
    assert DiPLS(4).fit(X, y, target).predict(target).mean() == pytest.approx(y.mean())
    for count in (1, 5):
        known = np.where(np.arange(200) < count, truth, np.nan)
        assert rms(DiPLS(4).fit(X, y, target, known).predict(target) - truth) < 0.3


def test_limits_fit_new_rows_of_the_target():
    X, y, target, _ = domains(100, 1200)
    model = fit_dipls(X, y, target[:200], 4)
    found = model.diagnose(target[200:])
    assert np.mean(found.t2 > model.t2_limit(0.99)) < 0.03
    assert np.mean(found.spe > model.spe_limit(0.99)) < 0.03
    assert np.mean(model.diagnose(X + 3 * np.sin(np.arange(40))).spe > model.spe_limit(0.99)) == 1


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_instrument_is_no_worse_than_recentred(change):
    cases = [changed_instrument(np.random.default_rng(seed), change) for seed in range(6)]
    for count in (1, 2, 3, 10):
        ours, recentred = (
            np.log(
                [
                    rms(fit_dipls(X, y, new, count, penalty=p).predict(new)[:, 0] - z)
                    for X, y, new, z in cases
                ]
            )
            for p in ("auto", 0)
        )
        assert np.exp(np.mean(ours - recentred)) <= 1.03


def test_a_band_that_has_moved_is_no_interferent():
    X, y, target, _ = domains(60, 60, 100, interferent=0.0, baseline=0.0)
    assert adapt_pls(X, y, [np.roll(target, 2, axis=1)], 4).interferents == 0
    assert adapt_pls(X, y, [domains(60, 60, 100)[2]], 4).interferents == 1


def test_columns_too_uneven_to_validate_are_recentred():
    X, y, target, _ = domains()
    units = np.r_[1e10, np.ones(39)]
    ours, recentred = (
        fit_dipls(X * units, y, target * units, 4, penalty=p, scale=False) for p in ("auto", 0)
    )
    assert ours.rotations.shape == recentred.rotations.shape
    assert_allclose(ours.predict(X * units), recentred.predict(X * units), atol=1e-8)


def test_with_nothing_to_gain_the_automatic_model_is_the_recentred_one():
    rng = np.random.default_rng(0)
    X, target, slopes = rng.normal(size=(40, 3)), rng.normal(size=(30, 3)) * [1, 2, 3], [1, 2, 3]
    fitted = DiPLS(3).fit(X, X @ slopes + rng.normal(size=40), target)  # least squares at any λ
    assert fitted.penalties_.tolist() == [0, 0, 0]


def test_the_path_is_validated_as_scikit_learn_would():
    X, y, *_ = domains(41, channels=12)
    X, Y = X - X.mean(axis=0), (y - y.mean())[:, None]
    dampings = np.random.default_rng(0).uniform(0.01, 1, (2, 12))
    paths, misses = fit_and_validate(X, Y, dampings, 3)
    for roots, path, miss in zip(dampings**0.5, paths, misses, strict=True):
        pls = PLSRegression(3, scale=False)
        assert_allclose(miss.T, cross_val_predict(pls, X * roots, Y, cv=5) - Y, atol=1e-9)
        assert_allclose(path, pls.fit(X * roots, Y).coef_ * roots, atol=1e-9)


@pytest.mark.parametrize("responses", [1, 2])
def test_the_model_predicts_as_the_average_does(responses):
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.normal(size=(8, 8)))[0] * np.logspace(2, 0, 8)[:, None]
    X, target = rng.normal(size=(2, 80, 8)) @ mixing  # too uneven for two plain components
    Y = X @ np.linalg.inv(mixing)[:, 3 : 3 + responses]
    centred = [rows - rows.mean(axis=0) for rows in (X, Y, target)]
    average = AveragedPath(centred[0], centred[1], centred[0], centred[2:], 2).coefficients
    assert_allclose(DiPLS(2, scale=False).fit(X, Y, target).coef_, average.T, atol=1e-9)


def test_corn_beats_recentring_and_appending(data):
    relative, wins = [], 0
    for X, y, target, truth in corn_cases(data):
        known = np.where(np.arange(40) < 10, truth, np.nan)
        plain = PLSRegression(8, scale=False)
        ours, recentred = (
            rms(DiPLS(8, penalty=p, scale=False).fit(X, y, target).predict(target) - truth)
            for p in ("auto", 0)
        )
        assert ours <= 1.05 * recentred
        relative.append(ours / rms(plain.fit(X, y).predict(target) - truth))
        plain.fit(np.vstack([X, target[:10]]), np.r_[y, truth[:10]])
        guided = DiPLS(8, scale=False).fit(X, y, target, known)
        wins += guided.score(target[10:], truth[10:]) > plain.score(target[10:], truth[10:])
    assert np.exp(np.log(relative).mean()) <= 0.225
    assert wins >= 10


def test_names_gaps_constant_columns_and_several_responses():
    X, y, target, truth = domains(200, 200)
    source, new = (pd.DataFrame(rows).add_prefix("nm") for rows in (X, target))
    source["valve"], new["valve"] = 1.0, np.linspace(0, 1e3, 200)
    source.iloc[::9, 3] = new.iloc[::7, 20] = np.nan
    labels = pd.DataFrame({"b": 3 * truth, "a": truth}).mask(new["valve"] > 50)
    Y = pd.DataFrame({"a": y, "b": 3 * y})
    fitted = DiPLS(4).fit(source, Y, new.iloc[:, ::-1], labels)
    assert rms(fitted.predict(new) / [1, 3] - truth[:, None]) < 0.2
    assert_allclose(fitted.coef_[:, -1], 0, atol=1e-12)


def test_pca_with_no_penalty_is_pca_and_a_penalty_aligns_the_scores():
    X, _, target, _ = domains(200, 200, interferent=2.0)
    plain = DiPCA(2, penalty=0, scale=False).fit(X, X_target=target)
    assert_allclose(plain.model_.loadings.T, PCA(2).fit(X).components_, atol=1e-8)
    for penalty in ("auto", 100):
        aligned = DiPCA(2, penalty=penalty, scale=False).fit(X, X_target=target)
        assert aligned.distance_after_ < 0.5 * plain.distance_after_


def test_distance_is_bhattacharyyas():
    scores = np.random.default_rng(0).normal(size=(50, 1))
    scores = (scores - scores.mean()) / scores.std(ddof=1)
    expected = 9 / (4 * (1 + 4)) + 0.5 * np.log((1 + 4) / (2 * 2))
    assert domain_distance(scores, 2 * scores + 3) == pytest.approx(expected, rel=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [DiPLS(), DiPCA()], ids=repr)
def test_follows_scikit_learn(estimator):
    check_estimator(estimator)


def test_a_frozen_target_or_a_constant_response_gives_no_nan():
    X, y, target, _ = domains()
    frozen = np.tile(target[0], (10, 1))
    assert_allclose(DiPLS(3).fit(X, y, frozen).predict(frozen), y.mean())
    with pytest.warns(UserWarning, match="only 0"):
        assert_allclose(DiPLS(3).fit(X, np.ones(60), target).predict(target), 1)


def test_bad_input_is_refused_by_cause():
    X, y, target, truth = domains()
    for penalty in (-1, "best", [1, 2, 3], np.nan):
        with pytest.raises(ValueError, match="penalty must be"):
            DiPLS(2, penalty=penalty).fit(X, y, target)
    for given_, message in [
        ((target[:2],), "at least 3 rows, not 2"),
        ((target[:, 1:],), "39 columns"),
        ((target, truth[:5]), "NaN where there is no label"),
        ((None, truth), "without X_target"),
    ]:
        with pytest.raises(ValueError, match=message):
            DiPLS().fit(X, y, *given_)


def test_the_functions_need_no_slow_import():
    code = (
        "import sys, latentloop.models.adaptation.classes, latentloop.models.adaptation.sampling;"
        "sys.exit(bool({'sklearn', 'pandas', 'scipy.stats'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_no_harm_on_tablets_even_with_too_many_components(data):
    table = pd.read_csv(data / "shootout2012.csv", index_col=0)
    y, target_y = (table.loc[scale, "API"] for scale in ("pilot", "full"))
    X, target = (table.loc[scale].drop(columns="API") for scale in ("pilot", "full"))
    for count in (4, 8):
        ours, recentred = (
            rms(DiPLS(count, penalty=p, scale=False).fit(X, y, target).predict(target) - target_y)
            for p in ("auto", 0)
        )
        assert ours <= 1.03 * recentred


@pytest.mark.parametrize("penalty", ["auto", 1e4])
def test_a_wide_source_as_its_own_target_gives_plain_pls(penalty):
    X, y = spectra(np.random.default_rng(0), 120, channels=600)
    adapted = DiPLS(4, penalty=penalty).fit(X, y, X + 1)
    assert_allclose(adapted.predict(X + 1), PLSRegression(4).fit(X, y).predict(X), atol=1e-8)


def test_copied_rows_of_wide_domains_keep_the_model_of_plain_pls():
    X, y, target, _ = domains(20, 10, 200)
    X, y = np.vstack([X, X[:3]]), np.r_[y, y[:3]]
    source = DiPLS(3, penalty=0).fit(X, y, target).for_domain("source")
    assert_allclose(source.predict(X), PLSRegression(3).fit(X, y).predict(X), atol=1e-8)
