/* Scripts that complete commands, flags and their values, on standard output. */
#ifndef FV_CLI_COMPLETION_H
#define FV_CLI_COMPLETION_H

#include "clients/cli/usage/command.h"

/* `commands` ends with null. */
void fv_print_bash_completion(const fv_command *const *commands);
void fv_print_zsh_completion(const fv_command *const *commands);
void fv_print_fish_completion(const fv_command *const *commands);

#endif
