import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold
from sklearn.utils.estimator_checks import estimator_checks_generator

from roadwatch.models import C45Classifier, DELMClassifier, ELMClassifier, GeneticSelector, KELMClassifier
from roadwatch.models.elm.subset_accuracy import SubsetAccuracy

MACHINES = [ELMClassifier(random_state=0), KELMClassifier(), DELMClassifier(random_state=0)]


def sample(rows=120):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 5))
    y = np.digitize(X[:, 0] + X[:, 3] + random.normal(scale=0.5, size=rows), [-0.6, 0.6])
    return X, y, 2 * np.eye(3)[y] - 1


def hidden_layer(model, X):
    return expit(X @ model.input_weights_ + model.biases_)


@pytest.mark.parametrize("estimator", [*MACHINES, GeneticSelector(population=4, max_generations=2)], ids=repr)
def test_passes_scikit_learns_checks(estimator):
    checks = list(estimator_checks_generator(estimator))
    assert len(checks) > 40
    for instance, check in checks:
        if check.func.__name__ != "check_array_api_input":  # skips itself unless SciPy was started in a special mode
            check(instance)


@pytest.mark.parametrize("n_hidden", [10, 300], ids=["primal", "dual"])
def test_elm_is_ridge_on_its_hidden_layer(n_hidden):
    X, y, targets = sample()
    model = ELMClassifier(n_hidden, C=5, random_state=0).fit(X, y)
    ridge = Ridge(alpha=1 / 5, fit_intercept=False).fit(hidden_layer(model, X), targets)
    np.testing.assert_allclose(model.output_weights_, ridge.coef_.T, atol=1e-8)


def test_kernel_elm_is_kernel_ridge_even_far_from_the_origin():
    X, y, targets = sample()
    expected = KernelRidge(alpha=1 / 5, kernel="rbf", gamma=0.3).fit(X, targets).predict(X / 2)
    model = KELMClassifier(C=5, gamma=0.3).fit(X + 1e7, y)
    np.testing.assert_allclose(model.decision_function(X / 2 + 1e7), expected, atol=1e-6)


def test_kernel_elm_refuses_rows_whose_kernel_would_fill_the_memory():
    with pytest.raises(ValueError, match="at most 20,000 rows"):
        KELMClassifier().fit(*sample(20_001)[:2])


def test_discriminative_elm_starts_as_the_elm_and_lowers_its_loss_each_round():
    X, y, targets = sample()
    models = [DELMClassifier(20, max_iter=rounds, random_state=0).fit(X, y) for rounds in (1, 2, 5, 50)]
    plain = ELMClassifier(20, random_state=0).fit(X, y)
    np.testing.assert_allclose(models[0].output_weights_, plain.output_weights_, atol=1e-9)
    losses = [
        (np.maximum(1 - targets * model.decision_function(X), 0) ** 2).sum() + (model.output_weights_**2).sum()
        for model in models
    ]
    assert np.all(np.diff(losses) < 0)
    assert DELMClassifier(20, C=0.02, random_state=0).fit(X, y).n_iter_ < 50


@pytest.mark.parametrize("machine", MACHINES, ids=repr)
def test_merging_repeated_rows_does_not_change_a_subsets_accuracy(machine):
    X, y, _ = sample(600)
    X = (X > 0).astype(float)
    train, check, kept = np.arange(400), np.arange(400, 600), np.array([True, False, True, True, False])
    expected = machine.fit(X[train][:, kept], y[train]).score(X[check][:, kept], y[check])
    assert SubsetAccuracy(machine, X, y, np.arange(5), [(train, check)])(kept) == expected


@pytest.mark.parametrize("estimator", [ELMClassifier(20), LogisticRegression()], ids=repr)
def test_search_keeps_the_factors_that_matter_with_all_their_columns(estimator):
    X, y, _ = sample(900)
    selector = GeneticSelector(estimator, factors=["a", "b", "c", "d", "d"], random_state=0).fit(X, y)
    assert selector.get_support().tolist() == [True, False, False, True, True]
    assert selector.fitness_ == pytest.approx(0.8 * selector.accuracy_ + 0.2 * (1 - 2 / 4))
    assert selector.history_ == sorted(selector.history_)
    assert len(selector.history_) < 50


def test_search_stops_at_the_target_fitness():
    X, _, _ = sample()
    assert len(GeneticSelector(random_state=0).fit(X, X[:, 1] > 0).history_) == 1


def test_search_never_ignores_groups():
    X, y, _ = sample()
    groups = np.arange(len(y)) // 4
    with pytest.raises(ValueError, match="keeps them whole"):
        GeneticSelector().fit(X, y, groups)
    assert GeneticSelector(ELMClassifier(10), cv=GroupKFold(3), random_state=0).fit(X, y, groups).support_[0]


@pytest.mark.parametrize("machine", MACHINES, ids=repr)
def test_single_precision_gives_the_same_model_and_survives_repeated_rows_with_no_penalty(machine):
    X, y, _ = sample()
    expected = clone(machine).fit(X, y).decision_function(X)
    single = X.astype(np.float32)
    np.testing.assert_allclose(clone(machine).fit(single, y).decision_function(single), expected, atol=1e-3)
    assert clone(machine).set_params(C=1e30).fit(np.tile(single, (3, 1)), np.tile(y, 3)).score(single, y) > 0.9


@pytest.mark.parametrize(
    ("estimator", "complaint"),
    [
        (ELMClassifier(0), "n_hidden=0.*>= 1"),
        (ELMClassifier(2.5), "n_hidden=2.5.*int"),
        (ELMClassifier(C=np.nan), "C=nan"),
        (ELMClassifier(C=np.inf), "C=inf"),
        (ELMClassifier(random_state="seven"), "seed"),
        (KELMClassifier(gamma=0), "gamma=0.*> 0"),
        (DELMClassifier(tol=-1), "tol=-1.*>= 0"),
        (GeneticSelector(population=1), "population=1.*>= 2"),
        (GeneticSelector(accuracy_weight=2), "accuracy_weight=2.*<= 1"),
        (GeneticSelector(ELMClassifier(C=0)), "ELMClassifier cannot take C=0"),
        (GeneticSelector("ridge"), "must be a classifier"),
        (GeneticSelector(cv="all"), "cv"),
        (C45Classifier(confidence=0.6), "confidence=0.6.*<= 0.5"),
        (C45Classifier(prune="no"), "prune='no'.*bool"),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_named_with_what_it_allows(estimator, complaint):
    with pytest.raises(ValueError, match=complaint):
        estimator.fit(*sample()[:2])


@pytest.mark.parametrize("estimator", [ELMClassifier(np.int64(5), random_state=0), C45Classifier(prune=np.True_)])
def test_sample_weights_are_checked_and_one_number_stands_for_all(estimator):
    X, y, _ = sample()
    for weights in (-np.ones(len(y)), np.zeros(len(y)), np.ones(3), np.full(len(y), np.nan)):
        with pytest.raises(ValueError, match="sample_weight"):
            estimator.fit(X, y, weights)
    assert (estimator.fit(X, y, 2).predict(X) == estimator.fit(X, y, [2] * len(y)).predict(X)).all()
