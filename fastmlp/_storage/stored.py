"""Turns an object's state into a pickle or a model file, and reads a file without trusting it."""

import os
import warnings
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from fastmlp._storage import archive, migrations, values
from fastmlp._typing import Array, State
from fastmlp._version import __version__

# In a pickle, the versioned state is under this key, beside any other attributes of the object.
PICKLE_KEY = "__fastmlp__"
USE_PICKLE = "Nothing was written. Use pickle or joblib.dump for this model"

Class = TypeVar("Class", bound=type[Any])


def public(cls: Class) -> Class:
    """Make pickles and files refer to a class as ``fastmlp.Name``, wherever it is defined."""
    cls.__module__, cls._public_name = "fastmlp", cls.__name__
    return cls


def is_public(model: object) -> bool:
    """Say whether the model's class is one of ours, and not a user's subclass."""
    return "_public_name" in vars(type(model))


class Pickled(ABC):
    """Pickles as a versioned state of dicts and arrays."""

    _public_name: ClassVar[str]

    @abstractmethod
    def _capture(self, attributes: dict[str, Any]) -> State:
        """Return the state, popping what it covers from a copy of the object's attributes."""

    @abstractmethod
    def _restore(self, state: State) -> None:
        """Give a blank object an up-to-date state."""

    def _split_state(self) -> tuple[State, dict[str, Any]]:
        """Return the state, which shares the object's arrays, and the attributes left over."""
        rest = vars(self).copy()
        header = {"version": migrations.VERSION, "written_by": __version__}
        return {"estimator": self._public_name, **header, **self._capture(rest)}, rest

    def __getstate__(self) -> dict[str, Any]:
        state, rest = self._split_state()
        return {PICKLE_KEY: state, **rest}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        rest, name = dict(pickled), self._public_name
        state = rest.pop(PICKLE_KEY, None)
        if state is None and name in migrations.UNVERSIONED:
            state = migrations.UNVERSIONED[name](rest)
        # An MLP has none if a subclass of scikit-learn's was pickled, and is now patched.
        if state is not None:
            self._restore(migrations.migrate({"estimator": name} | state))
        vars(self).update(rest)

    def __copy__(self) -> Self:
        """Share the arrays, which restoring a state might copy."""
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin


class Saved(Pickled):
    """Also goes into a model file."""

    @abstractmethod
    def _check_whole(self, state: State) -> None:
        """Refuse a model that is unfitted, or whose parts do not fit together."""

    def _for_file(self, state: State) -> State:
        """Return the state with values that a file cannot hold replaced by equivalent ones."""
        return state

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file without pickles, for :func:`fastmlp.load`.

        The file keeps the parameters and the weights, and an MLP's history, optimiser and random
        state. A save that fails or is killed leaves an earlier file as it was.

        Parameters
        ----------
        path : str or path-like
            The file's whole name; ``.npz`` is the usual suffix.

        Raises
        ------
        TypeError
            If the model holds something other than data, such as a callable ``init`` or labels
            of your own class, or is of a subclass. Pickle such a model.
        """
        if not is_public(self):
            raise TypeError(f"A file cannot hold the subclass {type(self).__name__}. {USE_PICKLE}.")
        state, rest = self._split_state()
        self._check_whole(state)  # what load would refuse must not replace a good file
        extras = {name: value for name, value in rest.items() if is_extra(type(self), name)}
        arrays: dict[str, Array] = {}
        try:
            header = values.encode(self._for_file(state) | {"extras": extras}, "", arrays)
        except TypeError as error:
            raise TypeError(
                f"{error}, which a model file cannot hold. {USE_PICKLE}, or replace that value."
            ) from None
        if left_out := sorted(rest.keys() - extras.keys()):
            warnings.warn(
                "A model file holds no callbacks, metadata requests or private attributes, so it "
                f"leaves out {', '.join(left_out)}. A pickle would keep them.",
                stacklevel=2,
            )
        archive.write(Path(path), header, arrays)


def is_extra(cls: type, name: str) -> bool:
    """Say whether this is the name of a user's own public attribute."""
    return not name.startswith("_") and not hasattr(cls, name)


def refuse_unknown(names: Mapping[str, Any], *known: str) -> None:
    if unknown := sorted(names.keys() - known):
        raise ValueError(f"it has the unknown attributes {unknown}")


def read(path: str | os.PathLike[str], namespace: object) -> Any:
    """Return the model in a file, whose class is an attribute of `namespace`."""
    with Path(path).open("rb") as file:
        with blaming(path):
            members = zipfile.ZipFile(file)
            header = archive.read_header(members)
        migrations.check_version(header)
        with blaming(path), members:
            arrays = archive.read_arrays(members, os.fstat(file.fileno()).st_size)
            state = migrations.migrate(values.decode(header, arrays))
            cls = getattr(namespace, state["estimator"], None)
            if not (isinstance(cls, type) and issubclass(cls, Saved)):
                raise ValueError(f"it holds an unknown estimator, {state['estimator']!r}")
            extras, model = state["extras"], cls.__new__(cls)
            refuse_unknown(extras, *(name for name in extras if is_extra(cls, name)))
            vars(model).update(extras)
            model._restore(state)
            cls._check_whole(model, state)
            return model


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
