"""C4.5 as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from roadwatch.models.c45 import columns, drawing
from roadwatch.models.c45.cases import Table
from roadwatch.models.c45.growing import grow
from roadwatch.models.c45.pruning import collapse, prune
from roadwatch.models.c45.rules import Explanation, Rule, explain, rules_of
from roadwatch.models.c45.tree import Label, SavedTree, Tree
from roadwatch.models.validation import NonNegative, Positive, Share, check_parameters, checked_weights
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats


class _Saved(msgspec.Struct):
    version: Literal[1]
    parameters: dict[str, bool | float]
    named_columns: bool
    classes: list[Label]
    tree: SavedTree


@dataclass(repr=False, eq=False, kw_only=True)
class C45Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Quinlan's C4.5 decision tree, release 8. With the defaults it builds the tree that Weka's J48 does.

    A DataFrame's text, boolean and category columns get a branch for each category; numbers get a threshold. A row
    whose value is missing, or is a category unseen in training, goes down every branch in proportion. Ties go to
    the first column and the first class, in sorted order or in that of a pandas category.

    Parameters
    ----------
    confidence : float in (0, 0.5], default=0.25
        The confidence level of the error estimates. Lower prunes more.
    min_cases : float, default=2
        A test must send at least this weight of cases down two of its branches.
    prune : bool, default=True
        Replace a subtree wherever the expected error does not rise.
    subtree_raising : bool, default=True
        Let a subtree be replaced by its largest branch, and not only by a leaf.
    min_gain : float, default=0
        Pre-pruning: stop where the chosen test gains fewer bits a case than this.
    min_share : float, default=0
        Pre-pruning: stop at a node with less than this share of the training cases.

    Attributes
    ----------
    tree_ : Tree
    classes_, feature_importances_ : ndarray
    n_nodes_, n_leaves_ : int
        Both count the branches that no training case took.

    Examples
    --------
    >>> import pandas as pd
    >>> road = pd.DataFrame({"surface": ["dry"] * 4 + ["wet"] * 6, "temp": [-3, -1, 2, 4, -4, -2, -1, 1, 2, 5]})
    >>> model = C45Classifier().fit(road, ["safe"] * 4 + ["icy"] * 3 + ["safe"] * 3)
    >>> print(model.explain(pd.DataFrame({"surface": ["wet"], "temp": [-5]}))[0])
    IF surface = wet AND temp <= -1 THEN icy (100% of 3 cases)

    References
    ----------
    J. R. Quinlan, C4.5: Programs for Machine Learning, 1993; and Improved Use of Continuous Attributes in C4.5,
    Journal of Artificial Intelligence Research 4, 1996.
    """

    confidence: Annotated[float, msgspec.Meta(gt=0, le=0.5)] = 0.25
    min_cases: Positive = 2
    prune: bool = True
    subtree_raising: bool = True
    min_gain: NonNegative = 0.0
    min_share: Share = 0.0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row of weight 2 counts as two rows. Weights that add up to 1, as in boosting, are shares of the rows."""
        check_parameters(self)
        frame = self._as_frame(X)
        validate_data(self, X, y, skip_check_array=True)
        classes, labels = self._read_target(y)
        check_consistent_length(frame, labels)
        weights = checked_weights(sample_weight, len(labels))
        frame, labels, weights = frame[weights > 0], labels[weights > 0], weights[weights > 0]
        if np.isclose(weights.sum(), 1):
            weights *= len(weights)  # a single case could never be split

        features = [columns.describe(str(name), column) for name, column in frame.items()]
        table = Table.of(features, columns.encode(features, frame), labels, len(classes))
        nodes = grow(table, weights, self.min_cases, self.min_gain, self.min_share)
        collapse(table, nodes)
        if self.prune:
            prune(table, weights, nodes, self.confidence, self.subtree_raising)
        self.tree_ = Tree.reachable(features, classes, nodes)
        return self

    def predict_proba(self, X: Any) -> Floats:
        values = self._encode(X)
        return self.tree_.predict_proba(values)[:, [self.tree_.classes.index(c) for c in self.classes_.tolist()]]

    def predict(self, X: Any) -> NDArray[Any]:
        values = self._encode(X)
        positions = pd.Index(self.classes_).get_indexer(pd.Index(self.tree_.classes))
        return np.asarray(self.classes_[positions[self.tree_.predict(values)]])

    def explain(self, X: Any) -> list[Explanation]:
        """The path behind each row's prediction."""
        return explain(self._fitted_tree(), self._encode(X))

    def rules(self) -> list[Rule]:
        """An IF-THEN rule for each leaf, those that cover most cases first."""
        return rules_of(self._fitted_tree())

    def to_text(self) -> str:
        return drawing.to_text(self._fitted_tree())

    def to_svg(self) -> str:
        return drawing.to_svg(self._fitted_tree())

    @property
    def n_nodes_(self) -> int:
        return self._fitted_tree().n_nodes

    @property
    def n_leaves_(self) -> int:
        return self._fitted_tree().n_leaves

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the information that the tree's tests gain; all 0 for a single leaf."""
        return self._fitted_tree().importances()

    def to_json(self) -> str:
        tree = self._fitted_tree().saved()
        saved = _Saved(1, self.get_params(), hasattr(self, "feature_names_in_"), self.classes_.tolist(), tree)
        return msgspec.json.encode(saved, enc_hook=np.generic.item).decode()  # a grid search sets numpy numbers

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            saved = msgspec.json.decode(text, type=_Saved)
        except msgspec.DecodeError as error:
            raise InputError(f"not a saved C4.5 tree of this version: {error}") from None
        model: Self = cls().set_params(**saved.parameters)
        model.tree_ = Tree.load(saved.tree)
        model.classes_ = np.array(saved.classes)
        model.n_features_in_ = len(saved.tree.features)
        if saved.named_columns:
            model.feature_names_in_ = np.array([feature.name for feature in saved.tree.features], dtype=object)
        return model

    def _fitted_tree(self) -> Tree:
        check_is_fitted(self, "tree_")
        return self.tree_

    def _as_frame(self, X: Any) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):
            try:
                numbers = check_array(X, dtype=np.float64, ensure_all_finite="allow-nan", estimator=self)
            except ValueError as error:
                if "could not convert string" not in str(error):
                    raise
                raise InputError(
                    f"{error}. Categories must come in a DataFrame; in a pipeline, call set_output(transform='pandas')"
                ) from None
            return pd.DataFrame(numbers, columns=getattr(X, "columns", [f"x{i}" for i in range(numbers.shape[1])]))
        if X.empty:
            raise InputError(f"the table is empty: {len(X)} rows of {X.shape[1]} columns")
        return X

    def _encode(self, X: Any) -> Floats:
        features = self._fitted_tree().features
        frame = self._as_frame(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return columns.encode(features, frame)

    def _read_target(self, y: Any) -> tuple[list[Label], NDArray[np.int64]]:
        """Sets `classes_`, sorted as scikit-learn's metrics assume. The tree's own keep a pandas category's order."""
        target = column_or_1d(y, warn=True)
        if n_missing := int(pd.isna(target).sum()):
            raise InputError(f"Input y contains NaN: {n_missing} rows have no class; drop them, or give them one")
        if pd.api.types.infer_dtype(target) != "string":  # text is always classes, and slow to check
            check_classification_targets(target)
        labels, self.classes_ = pd.factorize(target, sort=True)
        if not isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
            return self.classes_.tolist(), labels
        return y.dtype.categories.tolist(), pd.Categorical(y).codes.astype(np.int64)
