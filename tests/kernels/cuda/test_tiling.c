/* The GPU's work lists, which need no GPU to check. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "kernels/cuda/attention/query_tiles.h"
#include "kernels/cuda/linear/tiling_sm80.h"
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

static void hopper_tiles_suit_the_device(void **state)
{
    (void)state;
    const fv_gpu_shape whole = {132, .clusters = {0, 132, 66}},
                       without_clusters = {16, .clusters = {0, 16, 0}};
    for (int rows = 1; rows < 100000; rows += 1 + rows / 7) {
        const bool quantized = rows % 2;
        const fv_sm90_tiling t = fv_choose_sm90_tiling(&whole, rows, 4304, 18, quantized);
        assert_in_range(t.rows, FV_SM90_ROW_STEP, FV_SM90_MAX_ROWS);
        assert_true(t.rows % FV_SM90_ROW_STEP == 0 || (t.rows == FV_SM90_MAX_ROWS && !quantized));
        assert_in_range(t.cluster, 1, FV_MAX_CLUSTER);
        assert_int_equal(fv_choose_sm90_tiling(&without_clusters, rows, 4304, 18, quantized).cluster, 1);
    }
    /* One picture of 448 x 448 fills the device once, in 24 x 5 tiles, and then in 32 x 4. */
    assert_int_equal(fv_choose_sm90_tiling(&whole, 800, 3072, 16, false).rows, 160);
    assert_int_equal(fv_choose_sm90_tiling(&whole, 800, 4096, 16, false).rows, 200);
    /* Of one text's layers, only the MLP's second is narrow, and not in a batch of 16. */
    assert_int_equal(fv_choose_sm90_tiling(&whole, 64, 768, 48, false).features, FV_SM90_NARROW_FEATURES);
    assert_int_equal(fv_choose_sm90_tiling(&whole, 64, 768, 12, false).features, FV_SM90_FEATURES);
    assert_int_equal(fv_choose_sm90_tiling(&whole, 16 * 64, 768, 48, false).features, FV_SM90_FEATURES);
}

/* ---- The cards that take the mma.sync GEMM ---- */

#define CARD(count, shared_kb, products, l2_mb)            \
    {                                                      \
        count, (shared_kb) << 10, products, (l2_mb) << 20, \
        {                                                  \
            0                                              \
        }                                                  \
    }

static const struct card {
    const char *name;
    fv_gpu_shape shape;
    double balance; /* 16-bit operations in the time that memory takes for a byte, from the data sheet */
} CARDS[] = {
    {"Orin Nano", CARD(8, 164, 1024, 2), 17e12 / 102e9},
    {"AGX Orin", CARD(16, 164, 1024, 4), 43e12 / 205e9},
    {"RTX 3060", CARD(28, 100, 512, 3), 26e12 / 360e9},
    {"L4", CARD(58, 100, 512, 48), 121e12 / 300e9},
    {"A100", CARD(108, 164, 1024, 40), 312e12 / 1555e9},
    {"RTX 4090", CARD(128, 100, 512, 72), 165e12 / 1008e9},
    {"RTX PRO 6000", CARD(188, 100, 512, 128), 504e12 / 1792e9},
};

/* The layers of the 2B and 8B towers and of ViT-B, as features and bytes of K. */
static const int LAYERS[][2] = {{3072, 2048}, {1024, 2048}, {4096, 2048}, {1024, 8192},
                                {4304, 2304}, {1152, 8608}, {2304, 1536}, {768, 6144}};

static void for_each_layer(void (*check)(const struct card *, int features, int row_bytes))
{
    for (const struct card *card = CARDS; card < CARDS + FV_COUNT(CARDS); card++)
        for (size_t i = 0; i < FV_COUNT(LAYERS); i++)
            check(card, LAYERS[i][0], LAYERS[i][1]);
}

static void check_fit(const struct card *card, int features, int row_bytes)
{
    for (int rows = 1; rows < 20000000; rows += 1 + rows / 3) {
        const fv_sm80_tiling tiling = fv_choose_sm80_tiling(&card->shape, rows, features, row_bytes);
        const fv_sm80_tile *t = &fv_sm80_tiles[tiling.tile];
        const int tiles_each = FV_DIV_UP(rows, 128) * FV_DIV_UP(features, 128) / card->shape.multiprocessors;
        assert_in_range(fv_blocks_that_fit(&card->shape, fv_sm80_ring_bytes(t)), tiles_each < 50 ? 1 : 2, 4);
        assert_in_range(tiling.band, 1, FV_DIV_UP(rows, t->rows));
        assert_in_range(FV_DIV_UP(rows, t->rows * tiling.band), 1, 65535);
    }
}

static void tiles_fit_each_card_and_large_batches_get_two_to_a_multiprocessor(void **state)
{
    (void)state;
    for_each_layer(check_fit);
}

static void check_use(const struct card *card, int features, int row_bytes)
{
    static const struct {
        int rows;
        double least;
    } pictures[] = {{800, 0.5}, {4096, 0.65}, {25088, 0.85}};
    for (size_t i = 0; i < FV_COUNT(pictures); i++) {
        const int rows = pictures[i].rows, count = card->shape.multiprocessors;
        const fv_sm80_tile *t =
            &fv_sm80_tiles[fv_choose_sm80_tiling(&card->shape, rows, features, row_bytes).tile];
        const int tiles = FV_DIV_UP(rows, t->rows) * FV_DIV_UP(features, t->features);
        const int places = FV_ROUND_UP(tiles, count);
        const double use = (double)rows * features / ((double)places * t->rows * t->features);
        /* One small picture cannot fill the largest card with tiles that are worth their traffic. */
        if (use < pictures[i].least * (count > 128 && rows == 800 ? 0.75 : 1))
            fail_msg("%d x %d uses %.2f of the %s", rows, features, use, card->name);
    }
}

static void tiles_keep_each_card_busy(void **state)
{
    (void)state;
    for_each_layer(check_use);
}

/* Weights that do not fit half of the cache are read once for each band. The inputs of a band that does not
 * fit are read once for each wave of thread blocks. */
static void check_traffic(const struct card *card, int features, int row_bytes)
{
    enum { ROWS = 4096 };
    const fv_gpu_shape *gpu = &card->shape;
    const fv_sm80_tiling tiling = fv_choose_sm80_tiling(gpu, ROWS, features, row_bytes);
    const fv_sm80_tile *t = &fv_sm80_tiles[tiling.tile];
    const int wave = gpu->multiprocessors * FV_MIN(t->blocks, fv_blocks_that_fit(gpu, fv_sm80_ring_bytes(t)));
    const int room = gpu->l2_bytes / 2 / row_bytes, band_rows = tiling.band * t->rows;
    const int weight_reads = features <= room ? 1 : FV_DIV_UP(ROWS, band_rows);
    const int input_reads =
        band_rows <= room ? 1 : FV_DIV_UP(FV_DIV_UP(features, t->features) * tiling.band, wave);
    const double bytes = ((double)weight_reads * features + (double)input_reads * ROWS) * row_bytes;
    if ((double)ROWS * features * row_bytes / bytes < card->balance)
        fail_msg("%d x %d bytes waits for the memory of the %s", features, row_bytes, card->name);
}

static void no_card_waits_for_its_operands(void **state)
{
    (void)state;
    for_each_layer(check_traffic);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(query_tiles_cover_each_row_once),
        cmocka_unit_test(hopper_tiles_suit_the_device),
        cmocka_unit_test(tiles_fit_each_card_and_large_batches_get_two_to_a_multiprocessor),
        cmocka_unit_test(tiles_keep_each_card_busy),
        cmocka_unit_test(no_card_waits_for_its_operands),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
