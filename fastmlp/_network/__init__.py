"""Network, its table of parameters and its optimisers, and the engine as higher layers see it."""

from fastmlp._engine import inference as inference
from fastmlp._engine.layers import Layers as Layers
from fastmlp._engine.lbfgs import Lbfgs as Lbfgs
from fastmlp._engine.lookups import matrix_of as matrix_of
from fastmlp._engine.lookups import positions_in as positions_in
from fastmlp._engine.rows import Rows as Rows
from fastmlp._engine.rows import readable_width as readable_width
from fastmlp._engine.shuffling import shuffle as shuffle
from fastmlp._network.network import DivergenceError as DivergenceError
from fastmlp._network.network import Network as Network
from fastmlp._network.parameters import Gradients as Gradients
