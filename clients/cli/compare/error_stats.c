#include "clients/cli/compare/error_stats.h"

#include <math.h>

#include "clients/cli/output/print.h"

enum { MOST_NEIGHBOURS = 10, MOST_QUERIES = 500 };

static double dot(const float *a, const float *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

void fv_error_stats_add(fv_error_stats *errors, const char *path, const float *reference, const float *tested,
                        int64_t rows, int64_t columns)
{
    const size_t count = (size_t)columns;
    for (int64_t row = 0; row < rows; row++, reference += count, tested += count) {
        const double own = dot(reference, reference, count), lengths = sqrt(own * dot(tested, tested, count));
        const double cosine = lengths > 0 ? dot(reference, tested, count) / lengths : own == 0;
        for (size_t i = 0; i < count; i++)
            errors->squared_error += ((double)tested[i] - reference[i]) * ((double)tested[i] - reference[i]);
        errors->squared_norm += own;
        errors->cosine_sum += cosine;
        if (!errors->rows++ || cosine < errors->lowest_cosine) {
            errors->lowest_cosine = cosine;
            errors->lowest_path = path;
        }
    }
}

json_t *fv_error_stats_json(const fv_error_stats *errors)
{
    return json_pack("{so? sf sf so}", "error", json_real(sqrt(errors->squared_error / errors->squared_norm)),
                     "mean_cosine", errors->cosine_sum / (double)errors->rows, "lowest_cosine",
                     errors->lowest_cosine, "lowest_path", fv_json_text(errors->lowest_path));
}

static void normalize(float *vectors, size_t count, size_t dim)
{
    for (float *vector = vectors; vector < vectors + count * dim; vector += dim) {
        const double length = sqrt(dot(vector, vector, dim));
        for (size_t i = 0; i < dim && length > 0; i++)
            vector[i] = (float)(vector[i] / length);
    }
}

/* The `k` nearest to vector `query`, nearest first. A tie goes to the earlier vector. */
static void find_nearest(const float *vectors, size_t count, size_t dim, size_t query, size_t k,
                         size_t *nearest)
{
    double scores[MOST_NEIGHBOURS + 1];
    for (size_t other = 0, found = 0; other < count; other++) {
        if (other == query)
            continue;
        const double score = dot(vectors + query * dim, vectors + other * dim, dim);
        size_t at = found;
        for (; at && scores[at - 1] < score; at--) {
            scores[at] = scores[at - 1];
            nearest[at] = nearest[at - 1];
        }
        scores[at] = score;
        nearest[at] = other;
        found += found < k;
    }
}

json_t *fv_neighbours_json(float *reference, float *tested, size_t count, size_t dim)
{
    if (count < 3)
        return json_null();
    normalize(reference, count, dim);
    normalize(tested, count, dim);
    /* Lists of neighbours are kept short, since two that held most of the files would agree by chance. */
    const size_t k = FV_CLAMP(count / 4, 1, MOST_NEIGHBOURS), queries = FV_MIN(count, MOST_QUERIES);
    double same_nearest = 0, shared = 0;
    for (size_t i = 0; i < queries; i++) {
        size_t theirs[MOST_NEIGHBOURS + 1] = {0}, ours[MOST_NEIGHBOURS + 1] = {0};
        find_nearest(reference, count, dim, i * count / queries, k, theirs);
        find_nearest(tested, count, dim, i * count / queries, k, ours);
        same_nearest += theirs[0] == ours[0];
        for (size_t pair = 0; pair < k * k; pair++)
            shared += theirs[pair / k] == ours[pair % k];
    }
    return json_pack("{sf si sf}", "same_nearest", same_nearest / (double)queries, "k", (int)k, "overlap",
                     shared / (double)(queries * k));
}
