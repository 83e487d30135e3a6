from libc.stdint cimport int32_t, int64_t, uint32_t


cdef extern from "kernels/kernels.h" nogil:
    enum:
        FM_PAD_BYTES
        FM_PACK_BYTES
        FM_ROUNDED_A_BYTES
        FM_MAX_TERMS

    ctypedef enum fm_isa:
        FM_BASELINE
        FM_AVX512

    ctypedef enum fm_activation:
        FM_IDENTITY
        FM_RELU
        FM_PRELU
        FM_EXP

    ctypedef enum fm_loss_kind:
        FM_SOFTMAX_CROSS_ENTROPY
        FM_QUANTILE
        FM_EXTERNAL

    ctypedef enum fm_source_type:
        FM_FLOAT16

    ctypedef enum fm_b_layout:
        FM_B_PADDED
        FM_B_WEIGHTS
        FM_B_TRANSPOSED_WEIGHTS

    ctypedef enum fm_rule:
        FM_KEEP_GRADIENT
        FM_SGD
        FM_MOMENTUM
        FM_NESTEROV
        FM_ADAM

    ctypedef struct fm_product:
        Py_ssize_t m, n, k
        const void* a
        Py_ssize_t a_row, a_step
        const int64_t* starts
        const int32_t* indices
        double density
        const void* b
        Py_ssize_t ldb
        fm_b_layout b_layout
        void* c
        Py_ssize_t ldc
        const void* bias
        bint accumulate
        const void* rectifier
        void* pack

    ctypedef struct fm_block:
        void* data
        Py_ssize_t rows, cols, ld

    ctypedef struct fm_activate:
        fm_activation kind
        const void* slopes
        void* gate
        void* slope_gate
        double dropout
        uint32_t key, first_row, first_col

    ctypedef struct fm_loss:
        fm_loss_kind kind
        double smoothing, huber_delta
        const void* quantiles

    ctypedef struct fm_update:
        fm_rule rule
        double scale, l2, l1, rate, shrink, momentum, beta_2, epsilon

    ctypedef struct fm_parameters:
        void* values
        void* first
        void* second
        Py_ssize_t ld, ahead

    ctypedef struct fm_source:
        const char* data
        Py_ssize_t stride, itemsize
        fm_source_type type
        const void* base

    ctypedef struct fm_tuning:
        Py_ssize_t blas_rows, blas_units, fused_vectors
        double blas_gain, fma_ns, fma_latency, dense_cycles, sparse_cycles
        Py_ssize_t l1_bytes, l2_bytes, block_row_bytes, chunk_rows, task_rows
        Py_ssize_t heavy_bytes, shard_bytes

    ctypedef struct fm_kernels:
        Py_ssize_t itemsize, lanes
        const fm_tuning* tuning
        void (*dense_product)(const fm_product*) noexcept nogil
        void (*sparse_product)(const fm_product*) noexcept nogil
        void (*dot_product)(const fm_product*) noexcept nogil
        double (*density)(const fm_product*) noexcept nogil
        void (*activate)(fm_block, const fm_activate*) noexcept nogil
        void (*softmax)(fm_block) noexcept nogil
        void (*argmax)(fm_block, Py_ssize_t*) noexcept nogil
        void (*mirror)(fm_block) noexcept nogil
        void (*softmax_loss)(
            fm_block, const fm_loss*, const int32_t*, const double*, double*) noexcept nogil
        void (*pointwise_loss)(
            fm_block, const fm_loss*, const void*, const double*, double*) noexcept nogil
        double (*update)(const fm_update*, fm_parameters, fm_block) noexcept nogil
        double (*update_by_product)(
            const fm_update*, fm_parameters, const fm_product*) noexcept nogil
        void (*combine_vectors)(
            const void**, const double*, int, Py_ssize_t, Py_ssize_t, void*) noexcept nogil
        void (*project_vectors)(
            const void**, const void*, int, Py_ssize_t, Py_ssize_t, double*) noexcept nogil
        bint (*gather)(fm_source, const Py_ssize_t*, fm_block) noexcept nogil
        bint (*gather_columns)(
            const fm_source*, Py_ssize_t, const void*, fm_block, void*) noexcept nogil
        void (*prefetch)(const void*, Py_ssize_t) noexcept nogil
        double (*repeat_share)(fm_block) noexcept nogil
        double (*find_base)(fm_block, void*) noexcept nogil
        double (*peak)(fm_block) noexcept nogil
        double (*norm)(const void*, Py_ssize_t) noexcept nogil
        void (*flip)(fm_block, fm_block) noexcept nogil
        void (*unpad)(fm_block, void*) noexcept nogil
        void (*fill)(fm_block, const void*) noexcept nogil
        void (*add)(fm_block, fm_block, fm_block) noexcept nogil
        void (*sum_rows)(void*, fm_block, bint) noexcept nogil
        void (*multiply)(fm_block, const void*) noexcept nogil
        void (*rectify)(fm_block, const void*) noexcept nogil
        void (*scatter)(const void*, const int64_t*, Py_ssize_t, void*) noexcept nogil

    bint fm_is_one_pass(const fm_update*)
    bint fm_has_fast_bfloat16()
    void fm_bfloat16_product(const fm_product*, bint) noexcept
    fm_isa fm_best_isa(fm_isa)
    const fm_kernels* fm_kernel_table(fm_isa, bint)

# In the order of PRODUCTS.
cdef enum Products:
    CHOOSE_PRODUCTS
    ALL_BLAS
    ALL_DENSE
    ALL_SPARSE

# The settings at the start of a call, which keeps them to its end.
cdef struct Backend:
    const fm_kernels* kernels
    Products products
    double blas_gain  # how many times faster BLAS is than these kernels' dense tiles
    # NULL unless products may round their operands, and gain by it
    void (*bfloat16_product)(const fm_product*, bint skip_zeros) noexcept nogil

cdef Backend current_backend(bint is_double, bint bfloat16) noexcept
cdef fm_activation activation_code(object name) except *
cdef fm_loss_kind loss_code(object name) except *
