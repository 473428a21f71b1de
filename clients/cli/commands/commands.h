/* The commands of the `fovea` program. One runs, once, so each keeps its flags' values in a static struct. */
#ifndef FV_CLI_COMMANDS_H
#define FV_CLI_COMMANDS_H

#include "config/flags.h"
#include "config/config.h"

typedef enum fv_exit { FV_EXIT_OK = 0, FV_EXIT_FAILED = 1, FV_EXIT_SKIPPED = 3 } fv_exit;

/* The command line, but for the command's own flags. */
typedef struct fv_invocation {
    fv_words operands;
    fv_config config;
    bool settings_given; /* some of `config` came from flags */
} fv_invocation;

typedef struct fv_command {
    const char *name, *summary;
    const char *synopsis;
    const char *about; /* paragraphs, a line each */
    const char *examples[4];
    fv_flag_group groups[6];
    enum { FV_NO_SETTINGS, FV_MODEL_SETTINGS, FV_SERVER_SETTINGS } settings;
    bool takes_operands;
    fv_exit (*run)(const fv_invocation *call, fovea_error *err); /* explains a failure in `err`, or itself */
} fv_command;

extern const fv_command fv_serve_command, fv_embed_command, fv_load_command, fv_bench_command,
    fv_pull_command, fv_info_command, fv_quantize_command, fv_compare_command, fv_keygen_command,
    fv_manual_command;

/* All of them, and then null. */
extern const fv_command *const fv_commands[];

static inline fv_config_scope fv_command_scope(const fv_command *command)
{
    return command->settings == FV_SERVER_SETTINGS ? FV_CONFIG_SERVER : FV_CONFIG_ENGINE;
}

static inline fv_exit fv_exit_for(fovea_status status)
{
    return status == FOVEA_OK ? FV_EXIT_OK : FV_EXIT_FAILED;
}

#endif
