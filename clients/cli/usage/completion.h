/* Scripts that complete commands, flags and their values, on standard output. */
#ifndef FV_CLI_COMPLETION_H
#define FV_CLI_COMPLETION_H

void fv_print_bash_completion(void);
void fv_print_zsh_completion(void);
void fv_print_fish_completion(void);

#endif
