/* Softmax and the losses. A loss turns a block of logits into the gradient of the weighted loss,
 * in place, and writes each row's weighted loss. `weights` is (rows,). */
#pragma once

#include "blocks.h"

/* Softmax runs in passes over this many rows, so that the rows' latencies overlap. */
#define SOFTMAX_ROWS 64

INLINE real sum_row(const real *row, ptrdiff_t cols) {
    vec sum = splat(0);
    ptrdiff_t j = 0;
    for (; j + LANES < cols; j += LANES) sum += load(row + j);
    return sum_lanes(sum + only_if(lanes_below(cols - j), load(row + j)));
}

/* Returns the row's maximum, and fills its padding with -infinity. */
INLINE real seal_row(real *row, ptrdiff_t cols) {
    const ptrdiff_t last = (cols - 1) / LANES * LANES;
    vec peak = choose(lanes_below(cols - last), load(row + last), CONSTANT(-INFINITY));
    store(row + last, peak);
    for (ptrdiff_t j = 0; j < last; j += LANES) peak = at_least(peak, load(row + j));
    return max_lanes(peak);
}

/* Replaces up to SOFTMAX_ROWS rows of logits with exp(logit - peak), which sum to `totals`. */
INLINE void exponentiate(fm_block block, real *peaks, real *totals) {
    for (ptrdiff_t i = 0; i < block.rows; i++) peaks[i] = seal_row(row_of(block, i), block.cols);
    for (ptrdiff_t i = 0; i < block.rows; i++) {
        real *const row = row_of(block, i);
        vec total = splat(0);
        for (ptrdiff_t j = 0; j < block.cols; j += LANES) {
            const vec term = exp_plus(load(row + j) - splat(peaks[i]), 0);
            store(row + j, term);
            total += term;
        }
        totals[i] = sum_lanes(total);
    }
}

INLINE fm_block softmax_rows(fm_block block, ptrdiff_t first) {
    return (fm_block){row_of(block, first), MIN(SOFTMAX_ROWS, block.rows - first), block.cols,
                      block.ld};
}

INLINE void scale_row(real *row, ptrdiff_t cols, real factor, real offset) {
    for (ptrdiff_t j = 0; j < cols; j += LANES)
        store(row + j, fmadd(load(row + j), splat(factor), splat(offset)));
}

static void softmax(fm_block block) {
    real peaks[SOFTMAX_ROWS], totals[SOFTMAX_ROWS];
    for (ptrdiff_t first = 0; first < block.rows; first += SOFTMAX_ROWS) {
        const fm_block group = softmax_rows(block, first);
        exponentiate(group, peaks, totals);
        for (ptrdiff_t i = 0; i < group.rows; i++)
            scale_row(row_of(group, i), group.cols, 1 / totals[i], 0);
    }
}

/* The first column that holds each row's maximum. */
static void argmax(fm_block block, ptrdiff_t *columns) {
    const uint64_t all_lanes = ((uint64_t)1 << LANES) - 1;
    for (ptrdiff_t i = 0; i < block.rows; i++) {
        real *const row = row_of(block, i);
        const vec peak = splat(seal_row(row, block.cols));
        ptrdiff_t best = 0;
        for (ptrdiff_t j = (block.cols - 1) / LANES * LANES; j >= 0; j -= LANES) {
            const vec below_peak = only_if(load(row + j) < peak, splat(1));
            const uint64_t hits = all_lanes ^ nonzero_lanes(below_peak);
            const ptrdiff_t hit = j + lowest_bit(hits | (all_lanes + 1));
            best = hits ? hit : best;
        }
        columns[i] = best;
    }
}

static void softmax_loss(fm_block block, const fm_loss *loss, const int32_t *labels,
                         const double *weights, double *losses) {
    const real on_label = (real)(1 - loss->smoothing);
    const real on_each = (real)(loss->smoothing / (double)block.cols);
    real expected[SOFTMAX_ROWS], peaks[SOFTMAX_ROWS], totals[SOFTMAX_ROWS] = {0};
    real log_totals[SOFTMAX_ROWS];
    for (ptrdiff_t first = 0; first < block.rows; first += SOFTMAX_ROWS) {
        const fm_block group = softmax_rows(block, first);
        for (ptrdiff_t i = 0; i < group.rows; i++) {
            expected[i] = on_label * row_of(group, i)[labels[first + i]];
            if (on_each > 0) expected[i] += on_each * sum_row(row_of(group, i), group.cols);
        }
        exponentiate(group, peaks, totals);
        for (ptrdiff_t i = 0; i < group.rows; i += LANES)
            store(log_totals + i, logarithm(load(totals + i)));
        for (ptrdiff_t i = 0; i < group.rows; i++) {
            real *const row = row_of(group, i);
            const real weight = (real)weights[first + i];
            scale_row(row, group.cols, weight / totals[i], -weight * on_each);
            row[labels[first + i]] -= weight * on_label;
            losses[first + i] = weights[first + i] * (peaks[i] - expected[i] + log_totals[i]);
        }
    }
}

typedef struct {
    vec loss, gradient;
} penalised;

INLINE penalised pointwise_formula(const fm_loss_kind kind, const fm_loss *loss, vec z, vec y,
                                   vec quantile) {
    const vec zero = splat(0), one = splat(1), half = CONSTANT(0.5), error = z - y;
    switch (kind) {
    case FM_BINARY_CROSS_ENTROPY: {
        const vec target = fmadd(half - y, CONSTANT(loss->smoothing), y);
        const vec small = exp_plus(-absolute(z), 0);
        return (penalised){at_least(zero, z) - z * target + logarithm(one + small),
                           choose(z < zero, small, one) / (one + small) - target};
    }
    case FM_SQUARED_ERROR: return (penalised){half * error * error, error};
    case FM_POISSON: {
        const vec mean = exponential(z);
        return (penalised){only_if(y > zero, y * (logarithm(y) - z)) - y + mean, mean - y};
    }
    case FM_ABSOLUTE_ERROR: return (penalised){absolute(error), sign(error)};
    case FM_HUBER: {
        const vec delta = CONSTANT(loss->huber_delta);
        const vec clipped = at_least(-delta, at_most(delta, error));
        return (penalised){clipped * (error - half * clipped), clipped};
    }
    case FM_QUANTILE: {
        const vec slope = only_if(error > zero, one) - quantile;
        return (penalised){slope * error, slope};
    }
    default: return (penalised){zero, y};
    }
}

/* A target that is NaN is missing, and has neither loss nor gradient. */
INLINE penalised where_known(vec y, penalised result) {
    return (penalised){only_if(y == y, result.loss), only_if(y == y, result.gradient)};
}

INLINE void pointwise_loss_as(const fm_loss_kind kind, fm_block block, const fm_loss loss,
                              const real *y, const double *weights, double *losses) {
    const real *const quantiles = loss.quantiles;
    if (block.cols == 1) { /* a row in each lane */
        const vec quantile = splat(kind == FM_QUANTILE ? quantiles[0] : 0);
        for (ptrdiff_t top = 0; top < block.rows; top += LANES) {
#define LOGIT(lane, first) *row_of(block, MIN(first + lane, block.rows - 1))
            const vec z = (vec){EACH_LANE(LOGIT, top)};
#undef LOGIT
            const vec target = load(y + top);
            const penalised result =
                where_known(target, pointwise_formula(kind, &loss, z, target, quantile));
            real row_losses[LANES], gradients[LANES];
            store(row_losses, result.loss), store(gradients, result.gradient);
            for (ptrdiff_t i = top; i < MIN(top + LANES, block.rows); i++) {
                *row_of(block, i) = (real)weights[i] * gradients[i - top];
                losses[i] = weights[i] * row_losses[i - top];
            }
        }
        return;
    }
    const ptrdiff_t last = (block.cols - 1) / LANES * LANES;
    const mask inside = lanes_below(block.cols - last);
    for (ptrdiff_t i = 0; i < block.rows; i++, y += block.cols) {
        real *const z = row_of(block, i);
        const vec weight = CONSTANT(weights[i]);
        vec sum = splat(0);
        for (ptrdiff_t j = 0; j <= last; j += LANES) {
            const vec target = load(y + j);
            const vec quantile =
                kind == FM_QUANTILE ? load_some(quantiles + j, block.cols - j) : splat(0);
            const penalised result =
                where_known(target, pointwise_formula(kind, &loss, load(z + j), target, quantile));
            store(z + j, weight * result.gradient);
            sum += j < last ? result.loss : only_if(inside, result.loss);
        }
        losses[i] = weights[i] * sum_lanes(sum);
    }
}

/* Every loss but softmax. `targets` is (rows, cols), unpadded but with a vector to spare. */
static void pointwise_loss(fm_block block, const fm_loss *loss, const void *targets,
                           const double *weights, double *losses) {
    switch (loss->kind) {
#define CASE(kind) \
    case kind: pointwise_loss_as(kind, block, *loss, targets, weights, losses); break;
        CASE(FM_BINARY_CROSS_ENTROPY) CASE(FM_SQUARED_ERROR) CASE(FM_POISSON)
        CASE(FM_ABSOLUTE_ERROR) CASE(FM_HUBER) CASE(FM_QUANTILE) CASE(FM_EXTERNAL)
#undef CASE
    default: break;
    }
}
