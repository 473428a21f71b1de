/* The GPU's work lists, which need no GPU to check. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "kernels/cuda/attention/query_tiles.h"
#include "kernels/cuda/linear/tiling_sm90.h"

enum { MAX_SPANS = 12, MAX_SPAN_ROWS = 1500, MAX_ROWS = MAX_SPANS * MAX_SPAN_ROWS };

static int draw(uint32_t *state, int most)
{
    *state = *state * 1664525 + 1013904223;
    return 1 + (int)(*state >> 8) % most;
}

static void query_tiles_cover_each_row_once(void **state)
{
    (void)state;
    static fv_query_tile tiles[MAX_ROWS / FV_QUERY_BLOCK + MAX_SPANS];
    static const fv_span *owner[MAX_ROWS];
    uint32_t seed = 1;
    for (int trial = 0; trial < 300; trial++) {
        fv_span spans[MAX_SPANS];
        const int count = draw(&seed, MAX_SPANS), blocks = 2 + trial % 2;
        int rows = 0;
        for (int i = 0; i < count; i++) {
            spans[i] = (fv_span){rows, draw(&seed, trial % 3 ? MAX_SPAN_ROWS : 70)};
            while (rows < spans[i].first + spans[i].rows)
                owner[rows++] = &spans[i];
        }
        const int made =
            fv_cut_query_tiles(spans, count, blocks, draw(&seed, 16), trial % 4 ? 132 : 0, tiles);
        assert_in_range(made, count, rows / FV_QUERY_BLOCK + count);
        for (const fv_query_tile *t = tiles; t < tiles + made; t++) {
            assert_in_range(t->queries.rows, 1, blocks * FV_QUERY_BLOCK);
            assert_int_equal((t->queries.first - t->keys.first) % FV_QUERY_BLOCK, 0);
            for (int row = t->queries.first; row < t->queries.first + t->queries.rows; row++, rows--) {
                assert_non_null(owner[row]);
                assert_memory_equal(owner[row], &t->keys, sizeof t->keys);
                owner[row] = NULL;
            }
        }
        assert_int_equal(rows, 0);
    }
}

static void gemm_tiles_suit_the_device(void **state)
{
    (void)state;
    const fv_gpu_shape whole = {132, {0, 132, 66}}, without_clusters = {16, {0, 16, 0}};
    for (int rows = 1; rows < 100000; rows += 1 + rows / 7) {
        const fv_sm90_tiling t = fv_choose_sm90_tiling(&whole, rows, 4304, 18);
        assert_in_range(t.rows, FV_SM90_ROW_STEP, FV_SM90_MAX_ROWS);
        assert_int_equal(t.rows % FV_SM90_ROW_STEP, 0);
        assert_in_range(t.cluster, 1, FV_MAX_CLUSTER);
        assert_int_equal(fv_choose_sm90_tiling(&without_clusters, rows, 4304, 18).cluster, 1);
    }
    /* One picture of 448 x 448 fills the device once, in 24 x 5 tiles. */
    assert_int_equal(fv_choose_sm90_tiling(&whole, 800, 3072, 16).rows, 160);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(query_tiles_cover_each_row_once),
        cmocka_unit_test(gemm_tiles_suit_the_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
