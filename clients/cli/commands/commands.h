/* The commands of the `fovea` program, one to a file. */
#ifndef FV_CLI_COMMANDS_H
#define FV_CLI_COMMANDS_H

#include "clients/cli/usage/command.h"

extern const fv_command fv_serve_command, fv_embed_command, fv_index_command, fv_search_command,
    fv_load_command, fv_bench_command, fv_pull_command, fv_info_command, fv_quantize_command,
    fv_compare_command, fv_keygen_command, fv_manual_command, fv_watch_command;

#endif
