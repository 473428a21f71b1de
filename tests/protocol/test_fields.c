/* The table of fields: whatever it lists must get from the client's structs to the engine's, unchanged. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "base/choice.h"
#include "protocol/encode.h"
#include "protocol/fields.h"
#include "protocol/parse.h"

enum { FRAMES = 3 };

static const fovea_payload payloads[FRAMES];
static const double times[FRAMES] = {0, 0.25, 7};
static const int integers[] = {3, 1, 4, 1, 5, 9, 2, 6};

static fv_wire_request send_and_parse(const fovea_query *query, size_t payload_count)
{
    fovea_error err = {0};
    json_t *header;
    assert_int_equal(fv_encode_query(query, "7", &header, &err), FOVEA_OK);
    char *text = json_dumps(header, JSON_COMPACT);
    json_decref(header);
    fv_wire_request request;
    fv_wire_request_parse(&request, text, strlen(text), (fv_payload_list){payloads, payload_count}, FRAMES,
                          &err);
    free(text);
    assert_string_equal(err.message, "");
    return request;
}

/* A value that no other field gets, so that two fields in one member would show. */
static double number_for(const fv_field *field)
{
    return (double)field->sent.offset + (fv_is_whole(field->allowed.quantity) ? 0 : 0.5);
}

static const char *last_choice(const fv_field *field)
{
    return strrchr(field->form, '|') + 1;
}

static void give_value(const fv_field *field, void *sent)
{
    void *at = fv_member_at(field->sent, sent);
    switch (field->kind) {
    case FV_FIELD_SWITCH: *(bool *)at = true; break;
    case FV_FIELD_NUMBER: fv_field_store(field, field->sent, sent, number_for(field)); break;
    case FV_FIELD_TEXT: *(const char **)at = field->name; break;
    case FV_FIELD_CHOICE: *(const char **)at = last_choice(field); break;
    case FV_FIELD_TIMES: *(const double **)at = times; break;
    case FV_FIELD_SIZE: memcpy(at, integers, 2 * sizeof(int)); break;
    case FV_FIELD_LIST: fv_list_store(field->sent, sent, (fv_integer_list){integers, 2}); break;
    }
}

static void check_value(const fv_field *field, const void *parsed)
{
    const void *at = fv_member_at(field->parsed, parsed);
    switch (field->kind) {
    case FV_FIELD_SWITCH: assert_true(*(const bool *)at); break;
    case FV_FIELD_NUMBER:
        assert_true(fv_field_load(field, field->parsed, parsed) == number_for(field));
        break;
    case FV_FIELD_TEXT: assert_string_equal(*(const char *const *)at, field->name); break;
    case FV_FIELD_CHOICE:
        assert_int_equal(*(const int *)at,
                         field->first_choice + fv_choice_index(field->form, last_choice(field)));
        break;
    case FV_FIELD_TIMES: assert_memory_equal(*(const double *const *)at, times, sizeof times); break;
    case FV_FIELD_LIST:
        assert_int_equal(fv_list_load(field->parsed, parsed).count, 2);
        assert_memory_equal(*(const int *const *)at, integers, 2 * field->columns * sizeof(int));
        break;
    case FV_FIELD_SIZE: assert_memory_equal(at, integers, 2 * sizeof(int)); break;
    }
}

static bool suits(const fv_field *field, size_t size, size_t choice_size)
{
    switch (field->kind) {
    case FV_FIELD_SWITCH: return size == sizeof(bool);
    case FV_FIELD_NUMBER:
        return size == 8 ||
               (size == 4 && field->allowed.high <= INT32_MAX && fv_is_whole(field->allowed.quantity));
    case FV_FIELD_CHOICE: return size == choice_size;
    default: return size == sizeof(void *);
    }
}

static void each_member_can_hold_its_field(void **state)
{
    (void)state;
    const fv_field *const tables[] = {fv_request_fields, fv_item_fields};
    for (size_t i = 0; i < FV_COUNT(tables); i++) {
        for (const fv_field *field = tables[i]; field->name; field++) {
            assert_true(!field->sent.size || suits(field, field->sent.size, sizeof(char *)));
            assert_true(suits(field, field->parsed.size, sizeof(int)));
            assert_ptr_equal(fv_field_find(tables[i], field->name), field);
        }
    }
}

static void every_field_of_a_request_arrives(void **state)
{
    (void)state;
    fovea_query query = {0};
    for (const fv_field *field = fv_request_fields; field->name; field++) {
        if (field->sent.size)
            give_value(field, &query);
    }
    fv_wire_request request = send_and_parse(&query, 1);
    for (const fv_field *field = fv_request_fields; field->name; field++) {
        if (field->sent.size)
            check_value(field, &request);
    }
    assert_string_equal(json_string_value(request.id), "7");
    fv_wire_request_free(&request);
}

static void every_field_of_each_type_of_item_arrives(void **state)
{
    (void)state;
    static const char *const types[] = {[FOVEA_ITEM_AUTO] = "auto",
                                        [FOVEA_ITEM_IMAGE] = "image",
                                        [FOVEA_ITEM_VIDEO] = "video",
                                        [FOVEA_ITEM_RAW] = "raw",
                                        [FOVEA_ITEM_FRAMES] = "frames"};
    for (int type = 0; type < (int)FV_COUNT(types); type++) {
        fovea_query_item item = {0};
        for (const fv_field *field = fv_item_fields; field->name; field++) {
            if (fv_field_applies(field, type))
                give_value(field, &item);
        }
        item.type = types[type];
        item.count = type == FOVEA_ITEM_FRAMES ? FRAMES : 0;
        const size_t payload_count = FV_MAX(item.count, 1);

        fv_wire_request request =
            send_and_parse(&(fovea_query){.items = &item, .item_count = 1}, payload_count);
        const fovea_item *parsed = request.embed.items;
        assert_int_equal(parsed->type, type);
        assert_int_equal(parsed->payload_count, payload_count);
        assert_ptr_equal(parsed->payloads, payloads);
        for (const fv_field *field = fv_item_fields; field->name; field++) {
            if (fv_field_applies(field, type) && fv_choice_index("type|count", field->name) < 0)
                check_value(field, parsed);
        }
        fv_wire_request_free(&request);
    }
}

static fovea_request parsed_from(fovea_query query)
{
    fv_wire_request request = send_and_parse(&query, 1);
    const fovea_request embed = request.embed;
    fv_wire_request_free(&request);
    return embed;
}

static void each_word_means_its_enumerator(void **state)
{
    (void)state;
    static const char *const dtypes[] = {
        [FOVEA_F32] = "f32",   [FOVEA_F16] = "f16", [FOVEA_BF16] = "bf16",
        [FOVEA_INT8] = "int8", [FOVEA_FP8] = "fp8", [FOVEA_BINARY] = "binary"};
    for (size_t dtype = 0; dtype < FV_COUNT(dtypes); dtype++)
        assert_int_equal(parsed_from((fovea_query){.dtype = dtypes[dtype]}).dtype, dtype);
    assert_int_equal(parsed_from((fovea_query){0}).output, FOVEA_OUTPUT_DEFAULT);
    assert_int_equal(parsed_from((fovea_query){.output = "tokens"}).output, FOVEA_OUTPUT_TOKENS);
    assert_int_equal(parsed_from((fovea_query){.output = "pooled"}).output, FOVEA_OUTPUT_POOLED);
    assert_int_equal(parsed_from((fovea_query){.fit = "crop"}).fit, FOVEA_FIT_DEFAULT);
    assert_int_equal(parsed_from((fovea_query){.fit = "stretch"}).fit, FOVEA_FIT_STRETCH);
    assert_int_equal(parsed_from((fovea_query){.decode = "exact"}).decode, FOVEA_DECODE_EXACT);
    assert_int_equal(parsed_from((fovea_query){.decode = "fast"}).decode, FOVEA_DECODE_FAST);
}

static void an_index_records_what_shapes_its_vectors(void **state)
{
    (void)state;
    const fovea_query query = {
        .max_pixels = 4096, .priority = 3, .fingerprint = "ab", .deadline_ms = 9, .parts = true};
    json_t *options = fv_encode_options(&query, &(fovea_query_item){.type = "video", .fps = 2, .start = 0.5});
    char *text = json_dumps(options, JSON_COMPACT | JSON_SORT_KEYS);
    assert_string_equal(text, "{\"fps\":2,\"max_pixels\":4096,\"start\":0.5,\"type\":\"video\"}");
    free(text);
    json_decref(options);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_member_can_hold_its_field),
        cmocka_unit_test(every_field_of_a_request_arrives),
        cmocka_unit_test(every_field_of_each_type_of_item_arrives),
        cmocka_unit_test(each_word_means_its_enumerator),
        cmocka_unit_test(an_index_records_what_shapes_its_vectors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
