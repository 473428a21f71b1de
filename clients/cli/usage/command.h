/* A command of the `fovea` program. One runs, once, so each keeps its flags' values in a static struct. */
#ifndef FV_CLI_COMMAND_H
#define FV_CLI_COMMAND_H

#include "config/load.h"

typedef enum fv_exit { FV_EXIT_OK = 0, FV_EXIT_FAILED = 1, FV_EXIT_SKIPPED = 3 } fv_exit;

typedef struct fv_command fv_command;

/* The command line, but for the command's own flags. */
typedef struct fv_invocation {
    const fv_command *const *commands; /* all of the program's, and then null */
    fv_words operands;
    fv_config config;
    const char *model_flag; /* the value of --model as it was typed, or null */
    bool other_settings;    /* more of `config` came from flags */
} fv_invocation;

enum { FV_COMMAND_GROUPS = 6 };

struct fv_command {
    const char *name, *summary;
    const char *synopsis;
    const char *about; /* paragraphs, a line each */
    const char *examples[5];
    fv_flag_group groups[FV_COMMAND_GROUPS];
    fv_setting_scope settings;
    bool takes_operands;
    fv_exit (*run)(const fv_invocation *call, fovea_error *err); /* explains a failure in `err`, or itself */
};

/* All of a command's flags: its own groups, the settings' group if it has one, and an empty group. */
typedef struct fv_command_flags {
    fv_flag_group groups[FV_COMMAND_GROUPS + 2];
    fv_config_flags settings; /* what the settings' group fills */
} fv_command_flags;

void fv_command_list_flags(const fv_command *command, fv_command_flags *flags);

/* Parses argv, whose first word is the command's name, and runs the command. */
fv_exit fv_command_run(const fv_command *command, const fv_command *const *commands, int argc, char **argv,
                       fovea_error *err);

static inline fv_exit fv_exit_for(fovea_status status)
{
    return status == FOVEA_OK ? FV_EXIT_OK : FV_EXIT_FAILED;
}

#endif
