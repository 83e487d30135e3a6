ISAS: tuple[str, ...]
PRODUCTS: tuple[str, ...]
ACTIVATIONS: tuple[str, ...]
LOSSES: tuple[str, ...]

def select(isa_cap: str, product_path: str) -> None: ...
def selected() -> tuple[str, str]: ...
