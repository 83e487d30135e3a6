/* The kernels' interface: one table of functions per dtype and instruction set.
 *
 * Matrices are row-major, and strides count elements. A "padded" matrix belongs to the engine: its
 * rows span a whole number of FM_PAD_BYTES, and kernels may read or overwrite the padding. All
 * other memory is the user's and is never touched out of bounds. */
#ifndef FASTMLP_KERNELS_H
#define FASTMLP_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#define FM_PAD_BYTES 64
#define FM_PACK_BYTES 32768
#define FM_ROUNDED_A_BYTES 294912 /* 512 rows by 128 words, either way round, and padding */
#define FM_MAX_TERMS 256

/* From the narrowest up. The baseline is what every CPU of the architecture has. */
typedef enum { FM_BASELINE, FM_NEON, FM_AVX2, FM_AVX512 } fm_isa;

/* Hidden activations, in the order of ACTIVATIONS in kernels.pyx, then the output's own. */
typedef enum {
    FM_IDENTITY, FM_LOGISTIC, FM_TANH, FM_RELU, FM_LEAKY_RELU, FM_ELU, FM_PRELU, FM_SELU, FM_GELU,
    FM_SILU, FM_EXP
} fm_activation;

/* In the order of LOSSES in kernels.pyx. With FM_EXTERNAL the targets are the output gradient. */
typedef enum {
    FM_SOFTMAX_CROSS_ENTROPY, FM_BINARY_CROSS_ENTROPY, FM_SQUARED_ERROR, FM_POISSON,
    FM_ABSOLUTE_ERROR, FM_HUBER, FM_QUANTILE, FM_EXTERNAL
} fm_loss_kind;

/* In the order of SOURCE_DTYPES in rows.pyx. */
typedef enum {
    FM_FLOAT32, FM_FLOAT64, FM_FLOAT16, FM_BOOL, FM_UINT8, FM_UINT16, FM_UINT32, FM_UINT64,
    FM_INT8, FM_INT16, FM_INT32, FM_INT64
} fm_source_type;

typedef enum { FM_B_PADDED, FM_B_WEIGHTS, FM_B_TRANSPOSED_WEIGHTS } fm_b_layout;

/* FM_KEEP_GRADIENT stores the penalised gradient in `first` and leaves the weights alone. */
typedef enum { FM_KEEP_GRADIENT, FM_SGD, FM_MOMENTUM, FM_NESTEROV, FM_ADAM } fm_rule;

/* C (m, n) = A (m, k) B (k, n), added to C if `accumulate`, else to `bias` (n,) if given. */
typedef struct {
    ptrdiff_t m, n, k;
    const void *a;           /* padded; A[i, p] is a[i * a_row + p * a_step] */
    ptrdiff_t a_row, a_step;
    const int64_t *starts;   /* (m + 1,) if A is compressed by rows, with its values in `a` */
    const int32_t *indices;
    double density;          /* estimated share of non-zeros in A */
    const void *b;
    ptrdiff_t ldb;
    fm_b_layout b_layout;
    void *c;                 /* padded */
    ptrdiff_t ldc;
    const void *bias;
    int accumulate;
    const void *rectifier;   /* if given, C is zeroed where this is not positive: see `rectify` */
    void *pack;              /* FM_PACK_BYTES, aligned; for bfloat16 FM_ROUNDED_A_BYTES more */
} fm_product;

/* Element (i, p) is data[i * row + p * step]. */
typedef struct {
    const void *data;
    ptrdiff_t row, step;
} fm_operand;

/* A padded block (rows, cols). */
typedef struct {
    void *data;
    ptrdiff_t rows, cols, ld;
} fm_block;

/* What an activation needs besides its input. Both outputs are laid out like the input. */
typedef struct {
    fm_activation kind;
    const void *slopes;      /* (cols,) for PReLU */
    void *gate;              /* out, optional: d value / d input */
    void *slope_gate;        /* out, optional: d value / d slope */
    double dropout;
    uint32_t key, first_row, first_col; /* dropout hashes the key and a unit's place in the batch */
} fm_activate;

typedef struct {
    fm_loss_kind kind;
    double smoothing, huber_delta;
    const void *quantiles;   /* (cols,) for the quantile loss */
} fm_loss;

/* The gradient is scale * G + l2 * w + l1 * sign(w). */
typedef struct {
    fm_rule rule;
    double scale, l2, l1;
    double rate, shrink;     /* decoupled decay multiplies the weights by `shrink` */
    double momentum, beta_2, epsilon; /* `momentum` is Adam's beta_1 */
} fm_update;

/* Whether an update takes one pass. If not, a first pass over the sums, which must then be padded,
 * adds L1 and applies a scale so small that its product with the rate could underflow. */
static inline int fm_is_one_pass(const fm_update *u) { return u->l1 == 0 && u->scale > 1e-15; }

/* Parameters (rows, cols) and their optimiser moments, unpadded and with one stride. */
typedef struct {
    void *values, *first, *second;
    ptrdiff_t ld;
    ptrdiff_t ahead;         /* how many elements ahead to prefetch, or zero */
} fm_parameters;

/* Row i of the user's data starts at data + i * stride bytes. */
typedef struct {
    const char *data;
    ptrdiff_t stride, itemsize;
    fm_source_type type;
    const void *base;        /* optional: a padded row of reals to subtract from each row */
} fm_source;

/* The thresholds of one instruction set. tuning.h has their values. */
typedef struct {
    double blas_gain;                /* how many times faster BLAS is than the dense tiles */
    ptrdiff_t blas_rows, blas_units; /* from which BLAS takes a layer even without such a gain */
    double fma_ns;           /* roughly one vector's multiply-add, to judge a task's size */
    double fma_latency;      /* in cycles, which narrow one-row tiles wait for */
    double dense_cycles, sparse_cycles; /* for one vector's multiply-add in each kind of tile */
    ptrdiff_t fused_vectors; /* in a row of weights, for the update to sum short gradients itself */
    ptrdiff_t l1_bytes, l2_bytes;       /* what one operand may fill of each cache */
    ptrdiff_t block_row_bytes;          /* the widest block of parameters */
    ptrdiff_t chunk_rows, task_rows;    /* the most rows in a chunk, and in a task */
    ptrdiff_t heavy_bytes;              /* the smallest layer to cut into slabs */
    ptrdiff_t shard_bytes;              /* the largest network to sum in shards */
} fm_tuning;

typedef struct {
    ptrdiff_t itemsize, lanes;
    const fm_tuning *tuning;
    void (*dense_product)(const fm_product *);
    void (*sparse_product)(const fm_product *);
    void (*dot_product)(const fm_product *);
    double (*density)(const fm_product *);
    void (*activate)(fm_block, const fm_activate *);
    void (*softmax)(fm_block);
    void (*argmax)(fm_block, ptrdiff_t *);
    void (*mirror)(fm_block);
    void (*softmax_loss)(fm_block, const fm_loss *, const int32_t *, const double *, double *);
    void (*pointwise_loss)(fm_block, const fm_loss *, const void *, const double *, double *);
    double (*update)(const fm_update *, fm_parameters, fm_block);
    double (*update_by_product)(const fm_update *, fm_parameters, const fm_product *);
    void (*combine_vectors)(const void *const *, const double *, int, ptrdiff_t, ptrdiff_t, void *);
    void (*project_vectors)(const void *const *, const void *, int, ptrdiff_t, ptrdiff_t, double *);
    int (*gather)(fm_source, const ptrdiff_t *, fm_block);
    int (*gather_columns)(const fm_source *, ptrdiff_t, const void *, fm_block, void *);
    void (*prefetch)(const void *, ptrdiff_t);
    double (*repeat_share)(fm_block);
    double (*find_base)(fm_block, void *);
    double (*peak)(fm_block);
    double (*norm)(const void *, ptrdiff_t);
    void (*flip)(fm_block, fm_block);
    void (*unpad)(fm_block, void *);
    void (*fill)(fm_block, const void *);
    void (*add)(fm_block, fm_block, fm_block);
    void (*sum_rows)(void *, fm_block, int);
    void (*multiply)(fm_block, const void *);
    void (*rectify)(fm_block, const void *);
    void (*scatter)(const void *, const int64_t *, ptrdiff_t, void *);
} fm_kernels;

int fm_has_fast_bfloat16(void);
void fm_bfloat16_product(const fm_product *, int skip_zeros); /* of float32 matrices */
fm_isa fm_best_isa(fm_isa cap);
const fm_kernels *fm_kernel_table(fm_isa isa, int is_double);

#endif
