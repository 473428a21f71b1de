/* The one description of each field of a request and of an item.
 *
 * The server's parser, the C client's encoder, the program's flags and their help, the cache's key, the
 * header of an index and the `features` of `info` are all read from these tables. */
#ifndef FV_PROTOCOL_FIELDS_H
#define FV_PROTOCOL_FIELDS_H

#include "base/quantity.h"

typedef enum fv_field_kind {
    FV_FIELD_SWITCH, /* bool */
    FV_FIELD_NUMBER, /* an integer of 32 or 64 bits if its quantity is whole, else double */
    FV_FIELD_TEXT,   /* const char *, not empty */
    FV_FIELD_CHOICE, /* one of the words in `form`: the client holds the word, and the engine an enum */
    FV_FIELD_TIMES,  /* const double *: a time in seconds for each of the item's payloads */
    FV_FIELD_SIZE,   /* int[2]: a width and a height */
    FV_FIELD_LIST,   /* two members that are laid out as fv_integer_list */
} fv_field_kind;

/* Entries of `columns` integers each. On the wire, an entry of several is an array. */
typedef struct fv_integer_list {
    const int *values;
    size_t count; /* of entries */
} fv_integer_list;

/* Where a struct keeps a field. The size is 0 if it has no such member. */
typedef struct fv_member {
    size_t offset, size;
} fv_member;

/* In every struct, zero stands for a field that is left out. */
typedef struct fv_field {
    const char *name;
    fv_member sent;   /* in the client's fovea_query or fovea_query_item */
    fv_member parsed; /* in the server's fv_wire_request or fovea_item */
    fv_field_kind kind;

    const char *form; /* what --help calls the value; "a|b" lists the only ones that the flag allows */
    const char *help; /* null if the field has no flag of its own */

    fv_interval allowed; /* of a number, or of each one in an array */
    bool zero_is_value;  /* a real number that differs from none even at zero, which is kept as DBL_MIN */
    size_t longest;      /* optional, for text: in bytes; for a list: in entries */
    size_t columns;      /* of a list */
    int first_choice;    /* the enum's value for the first word in `form` */

    unsigned item_types; /* an item's field applies to type t if bit t is set */
    bool required;       /* by those types */
    bool pixel_layout;   /* describes raw pixels; if the item has none of these fields, none is required */

    bool steers;  /* cannot change a byte of any array, so the cache and an index ignore it */
    bool feature; /* `info` lists it under `features` */
} fv_field;

/* Each table ends with an empty entry. The parser itself reads the fields that make a request out of a
 * header: `v`, `id`, `op`, `target` and `items`. */
extern const fv_field fv_request_fields[], fv_item_fields[];

/* Null if the table has no such field. */
const fv_field *fv_field_find(const fv_field *table, const char *name);

static inline bool fv_field_applies(const fv_field *field, int item_type)
{
    return !field->item_types || field->item_types >> item_type & 1;
}

/* Whether a client's struct gives the field a value. */
bool fv_field_is_sent(const fv_field *field, const void *query);

/* Read and write a number, whatever its type, in one of the structs that `member` describes. */
double fv_field_load(const fv_field *field, fv_member member, const void *base);
void fv_field_store(const fv_field *field, fv_member member, void *base, double value);

fv_integer_list fv_list_load(fv_member member, const void *base);
void fv_list_store(fv_member member, void *base, fv_integer_list list);

static inline void *fv_member_at(fv_member member, const void *base)
{
    return (char *)base + member.offset;
}

#endif
