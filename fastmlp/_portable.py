"""The estimators' methods for taking a model elsewhere."""

import copy
import os
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, cast

import fastmlp
from fastmlp import _files, _state

if TYPE_CHECKING:
    from fastmlp._base import BaseMLP

# In a pickle, the versioned state is under this key, beside any other attributes of the object.
PICKLE_KEY = "__fastmlp__"


class PortableMixin:
    """Methods that store or convert a fitted estimator."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file without pickles, for :func:`fastmlp.load`.

        The file keeps the parameters, the fitted attributes and the optimiser's and random state.
        A save that fails or is killed leaves an earlier file as it was.

        Parameters
        ----------
        path : str or path-like
            The file's whole name; ``.npz`` is the usual suffix.

        Raises
        ------
        TypeError
            If the model holds something other than data, such as a callable ``init`` or labels
            of your own class, or is of a subclass. Pickle such a model.

        Examples
        --------
        >>> import tempfile
        >>> model = fastmlp.MLPRegressor(solver="lbfgs", random_state=0).fit([[0], [1]], [0, 1])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/model.npz")
        """
        _files.save(cast("BaseMLP", self), path)

    def to_sklearn(self) -> Any:
        """Copy the fitted model into scikit-learn's own class, which predicts the same.

        Training settings that scikit-learn lacks, such as ``dropout``, are left out with a
        warning. Further training there starts with a new optimiser.

        Returns
        -------
        sklearn.neural_network.MLPClassifier or sklearn.neural_network.MLPRegressor

        Raises
        ------
        ValueError
            If scikit-learn cannot express the model's activation or labels.

        Examples
        --------
        >>> model = fastmlp.MLPClassifier(solver="lbfgs", random_state=0).fit([[0], [1]], [5, 7])
        >>> model.to_sklearn().predict([[1]])
        array([7])
        """
        from fastmlp._conversion import to_sklearn  # scikit-learn's MLP loads only when needed

        return to_sklearn(cast("BaseMLP", self))

    def __getstate__(self) -> dict[str, Any]:
        state, rest = _state.capture(cast("BaseMLP", self))
        return {PICKLE_KEY: state, **rest}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        rest = dict(pickled)
        # The key is missing if a subclass of scikit-learn's MLP was pickled, and is now patched.
        if PICKLE_KEY in rest:
            _state.restore(cast("BaseMLP", self), _state.migrate(rest.pop(PICKLE_KEY)))
        vars(self).update(rest)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """Keep the private module that defines the class out of pickles."""
        name = _state.own_name(self)
        if name is None:
            return super().__reduce_ex__(protocol)
        return fastmlp._unpickle_estimator, (name,), self.__getstate__()

    def __copy__(self) -> Self:
        """Share the weights but not the history, so that a callback's snapshot stays one."""
        twin = type(self).__new__(type(self))
        state = vars(twin)
        state.update(vars(self))
        for name in state.keys() & {"loss_curve_", "validation_scores_", "validation_loss_curve_"}:
            state[name] = copy.copy(state[name])
        if "_progress" in state:
            state["_progress"] = copy.deepcopy(state["_progress"])
        return twin
