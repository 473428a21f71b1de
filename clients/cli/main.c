#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <fovea/fovea.h>

#include "base/process.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/usage/help.h"

static const fv_command *const commands[] = {
    &fv_serve_command,   &fv_embed_command,
    &fv_index_command,   &fv_search_command,
    &fv_watch_command,   &fv_load_command,
    &fv_bench_command,   &fv_pull_command,
    &fv_info_command,    &fv_quantize_command,
    &fv_compare_command, &fv_keygen_command,
    &fv_manual_command,  NULL,
};

static const fv_command *find(const char *name)
{
    for (const fv_command *const *command = commands; *command; command++)
        if (!strcmp(name, (*command)->name))
            return *command;
    return NULL;
}

static bool asks_for_help(int argc, char **argv)
{
    for (int i = 0; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h"))
            return true;
    return false;
}

static fv_exit dispatch(int argc, char **argv, fovea_error *err)
{
    const bool help_first = !strcmp(argv[0], "help") || asks_for_help(1, argv);
    const char *name = help_first ? argv[1] : argv[0];
    const fv_command *command = name ? find(name) : NULL;
    if (!name)
        fv_help_overview(stdout, commands, fv_embed_command.examples[0]);
    else if (!strcmp(name, "--version"))
        printf("fovea %s\n", fovea_version());
    else if (!command)
        return fv_exit_for(fv_fail(err, FOVEA_BAD_REQUEST, "unknown command \"%s\": see fovea --help", name));
    else if (help_first || asks_for_help(argc, argv))
        fv_help_command(command);
    else
        return fv_command_run(command, commands, argc, argv, err);
    return FV_EXIT_OK;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fv_help_overview(stderr, commands, fv_embed_command.examples[0]);
        return FV_EXIT_FAILED;
    }
    fv_allow_open_files(); /* a client takes a dozen descriptors, and libzmq aborts if they run out */
    fovea_error err = {0};
    fv_exit code = dispatch(argc - 1, argv + 1, &err);
    if (code != FV_EXIT_FAILED && (fflush(stdout) || ferror(stdout)))
        code = fv_exit_for(fv_fail(&err, FOVEA_INTERNAL, "cannot write the output: %s", strerror(errno)));
    if (code == FV_EXIT_FAILED && *err.message)
        fprintf(stderr, "fovea: %s\n", err.message);
    return (int)code;
}
