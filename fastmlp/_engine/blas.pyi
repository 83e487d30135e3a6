from contextlib import AbstractContextManager
from typing import Any

serial_blas: AbstractContextManager[None, None]

def libraries() -> Any: ...
def is_accelerate() -> bool: ...
