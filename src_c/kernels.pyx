"""The C kernels' tables, the names of what they offer, and the choice among them."""

ISAS = ("baseline", "neon", "avx2", "avx512")
PRODUCTS = ("auto", "blas", "dense", "sparse")
ACTIVATIONS = (
    "identity", "logistic", "tanh", "relu", "leaky_relu", "elu", "prelu", "selu", "gelu", "silu",
)
LOSSES = (
    "softmax_cross_entropy", "binary_cross_entropy", "squared_error", "poisson",
    "absolute_error", "huber", "quantile",
)

cdef fm_isa best_isa = fm_best_isa(FM_AVX512), isa = best_isa
cdef bint has_fast_bfloat16 = fm_has_fast_bfloat16()
cdef Products products = CHOOSE_PRODUCTS
cdef dict POSITIONS = {
    kind: {name: index for index, name in enumerate(names)}
    for kind, names in [
        ("The instruction set", ISAS), ("The product path", PRODUCTS), ("activation", ACTIVATIONS),
        ("loss", LOSSES),
    ]
}


cdef int position(str kind, object name) except -1:
    cdef dict positions = POSITIONS[kind]
    try:
        return positions[name]
    except (KeyError, TypeError):
        raise ValueError(f"{kind} must be one of {', '.join(positions)}, not {name!r}.") from None


def select(isa_cap, product_path):
    """Use at most the named instruction set, and the named engine for matrix products."""
    global isa, products
    cdef int cap = position("The instruction set", isa_cap)
    products = <Products>position("The product path", product_path)
    isa = fm_best_isa(<fm_isa>cap)


def selected():
    """Name the instruction set and the product path in use."""
    return ISAS[<int>isa], PRODUCTS[<int>products]


cpdef bint runs_bfloat16() noexcept:
    """Whether the kernels in use compute large products in bfloat16, where that is allowed."""
    return has_fast_bfloat16 and isa == FM_AVX512 and products != ALL_BLAS


cdef Backend current_backend(bint is_double, bint bfloat16) noexcept:
    cdef const fm_kernels* kernels = fm_kernel_table(isa, is_double)
    cdef double blas_gain = kernels.tuning.blas_gain
    if isa == FM_BASELINE:  # BLAS uses the CPU's widest vectors, even if we are told not to
        blas_gain *= fm_kernel_table(best_isa, is_double).lanes // kernels.lanes
    if bfloat16 and not is_double and runs_bfloat16():
        return Backend(kernels, products, blas_gain, fm_bfloat16_product)
    return Backend(kernels, products, blas_gain, NULL)


cdef fm_activation activation_code(object name) except *:
    return <fm_activation>position("activation", name)


cdef fm_loss_kind loss_code(object name) except *:
    return <fm_loss_kind>position("loss", name)
