"""The C kernels' tables, the names of what they offer, and the choice among them."""

ISAS = ("baseline", "avx2", "avx512")
PRODUCTS = ("auto", "blas", "dense", "sparse")
ACTIVATIONS = (
    "identity", "logistic", "tanh", "relu", "leaky_relu", "elu", "prelu", "selu", "gelu", "silu",
)
LOSSES = (
    "softmax_cross_entropy", "binary_cross_entropy", "squared_error", "poisson",
    "absolute_error", "huber", "quantile",
)

cdef fm_isa isa = fm_best_isa()
cdef Products products = CHOOSE_PRODUCTS


cdef int position(str kind, object name, tuple names) except -1:
    try:
        return names.index(name)
    except ValueError:
        raise ValueError(f"{kind} must be one of {', '.join(names)}, not {name!r}.") from None


def select(isa_cap, product_path):
    """Use at most the named instruction set, and the named engine for matrix products."""
    global isa, products
    cdef int cap = position("The instruction set", isa_cap, ISAS)
    products = <Products>position("The product path", product_path, PRODUCTS)
    isa = <fm_isa>min(cap, <int>fm_best_isa())


def selected():
    """Name the instruction set and the product path in use."""
    return ISAS[<int>isa], PRODUCTS[<int>products]


cdef Backend current_backend(bint is_double) noexcept:
    return Backend(fm_kernel_table(isa, is_double), isa, products)


cdef fm_activation activation_code(object name) except *:
    return <fm_activation>position("activation", name, ACTIVATIONS)


cdef fm_loss_kind loss_code(object name) except *:
    return <fm_loss_kind>position("loss", name, LOSSES)
