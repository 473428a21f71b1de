/* --help, and the list of a command's options that the man page and the completions share with it. */
#ifndef FV_CLI_HELP_H
#define FV_CLI_HELP_H

#include <stdio.h>

#include "clients/cli/usage/command.h"

#define FV_TAGLINE "turns pictures and video into vision-transformer embeddings"

/* A flag, as it is shown. */
typedef struct fv_help_entry {
    const char *heading;          /* set on the first of each group */
    char name[FV_FLAG_NAME_SIZE]; /* without its dashes */
    const char *value;            /* empty for a switch */
    char help[256];
} fv_help_entry;

typedef void fv_help_entry_fn(const fv_command *command, const fv_help_entry *entry);

void fv_help_each_entry(const fv_command *command, fv_help_entry_fn *visit);

/* Lists `commands`, which end with null, and suggests the command line `first_step`. */
void fv_help_overview(FILE *out, const fv_command *const *commands, const char *first_step);
void fv_help_command(const fv_command *command);

#endif
