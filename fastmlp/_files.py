"""Saves an estimator's state to a model file, and loads it without trusting it."""

import os
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

import fastmlp
from fastmlp import _archive, _state, _values
from fastmlp._progress import Progress
from fastmlp._typing import Array

if TYPE_CHECKING:
    from fastmlp._base import BaseMLP

USE_PICKLE = "Nothing was written. Use pickle or joblib.dump for this model"


def save(model: "BaseMLP", path: str | os.PathLike[str]) -> None:
    check_is_fitted(model, "coefs_")
    name = _state.own_name(model)
    if name is None:
        raise TypeError(f"A file cannot hold the subclass {type(model).__name__}. {USE_PICKLE}.")
    check_model(model)  # what load would refuse must not replace a good file
    state, rest = _state.capture(model)
    extras = {key: value for key, value in rest.items() if is_extra(model, key)}
    arrays: dict[str, Array] = {}
    try:
        header = _values.encode({"estimator": name, **state, "extras": extras}, "", arrays)
    except TypeError as error:
        raise TypeError(
            f"{error}, which a model file cannot hold. {USE_PICKLE}, or replace that value."
        ) from None
    if left_out := sorted(rest.keys() - extras.keys()):
        warnings.warn(
            "A model file holds no callbacks, metadata requests or private attributes, so it "
            f"leaves out {', '.join(left_out)}. A pickle would keep them.",
            stacklevel=3,
        )
    _archive.write(Path(path), header, arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that ``save`` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        The file, from this or any earlier release.

    Returns
    -------
    MLPClassifier or MLPRegressor
        It predicts, and trains on, exactly as the saved model would have.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file, or needs a newer release.

    Examples
    --------
    >>> import tempfile
    >>> from fastmlp import MLPClassifier
    >>> model = MLPClassifier(solver="lbfgs", random_state=0).fit([[0], [1]], ["no", "yes"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.npz")
    ...     load(f"{folder}/model.npz").predict([[1]]).tolist()
    ['yes']
    """
    with Path(path).open("rb") as file:
        with blaming(path):
            archive = zipfile.ZipFile(file)
            header = _archive.read_header(archive)
        _state.check_version(header)
        with blaming(path), archive:
            arrays = _archive.read_arrays(archive, os.fstat(file.fileno()).st_size)
            return build(_state.migrate(_values.decode(header, arrays)))


@contextmanager
def blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn the many ways in which bad bytes can fail into one error."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{path} is damaged or is not a fastmlp model file: {cause}.") from error


def is_extra(model: "BaseMLP", name: str) -> bool:
    """Say whether this is the name of a user's own public attribute."""
    return not name.startswith("_") and not hasattr(type(model), name)


def build(state: _state.State) -> "BaseMLP":
    if state["estimator"] not in _state.ESTIMATORS:
        raise ValueError(f"it holds an unknown estimator, {state['estimator']!r}")
    model: BaseMLP = getattr(fastmlp, state["estimator"])(**state["parameters"])
    unknown = [name for name in state["attributes"] if name not in _state.ATTRIBUTES]
    unknown += [name for name in state["extras"] if not is_extra(model, name)]
    if unknown:
        raise ValueError(f"it has the unknown attributes {unknown}")
    if state["dtype"] not in (None, *_values.FLOAT_TYPES):
        raise ValueError(f"it has the unknown dtype {state['dtype']!r}")
    model.__dict__.update(state["extras"])
    _state.restore(model, state)
    check_model(model)
    return model


def check_model(model: "BaseMLP") -> None:
    """Refuse a model whose parts do not fit together."""
    model._check_outputs()
    model._network()._layers(writable=False)
    if is_classifier(model):
        classes = np.shape(vars(model)["classes_"])
        if classes != (model.n_outputs_,) and (model.n_outputs_, classes) != (1, (2,)):
            raise ValueError(f"classes_ has shape {classes}, but n_outputs_={model.n_outputs_}.")
    if "_progress" in vars(model):
        check_progress(model._progress, model._dtype)


def check_progress(progress: Progress, dtype: np.dtype[Any]) -> None:
    optimizer = progress.optimizer
    steps, moments = (0, ()) if optimizer is None else (optimizer.steps, optimizer.moments)
    counts = steps, progress.stale_epochs, progress.rate_cuts
    if not (
        isinstance(progress.random, np.random.RandomState)
        and all(isinstance(count, int) and 0 <= count < 2**63 for count in counts)
        and all(moment.dtype == dtype and moment.shape == (moments[0].size,) for moment in moments)
    ):
        raise ValueError("The training state is inconsistent.")
