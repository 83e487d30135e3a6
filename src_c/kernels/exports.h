/* The kernels that Python's side can call, as the table that a stub has named. */
#include "activations.h"
#include "blocks.h"
#include "lbfgs.h"
#include "losses.h"
#include "optimizers.h"
#include "products.h"
#include "sources.h"

const fm_kernels TABLE = {
    .itemsize = REAL_BYTES,
    .lanes = LANES,
    .tuning = &tuning,
    .dense_product = dense_product,
    .sparse_product = sparse_product,
    .dot_product = dot_product,
    .density = density,
    .activate = activate,
    .softmax = softmax,
    .argmax = argmax,
    .mirror = mirror,
    .softmax_loss = softmax_loss,
    .pointwise_loss = pointwise_loss,
    .update = update,
    .update_by_product = update_by_product,
    .combine_vectors = combine_vectors,
    .project_vectors = project_vectors,
    .gather = gather,
    .gather_columns = gather_columns,
    .prefetch = prefetch,
    .repeat_share = repeat_share,
    .find_base = find_base,
    .peak = peak,
    .norm = norm,
    .flip = flip,
    .unpad = unpad,
    .fill = fill,
    .add = add,
    .sum_rows = sum_rows,
    .multiply = multiply,
    .rectify = rectify,
    .scatter = scatter,
};
