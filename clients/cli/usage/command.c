#include "clients/cli/usage/command.h"

#include <string.h>

void fv_command_list_flags(const fv_command *command, fv_command_flags *flags)
{
    *flags = (fv_command_flags){.settings.scope = command->settings};
    size_t count = 0;
    for (; count < FV_COMMAND_GROUPS && command->groups[count].heading; count++)
        flags->groups[count] = command->groups[count];
    if (command->settings)
        flags->groups[count] = fv_config_flag_group(&flags->settings);
}

static void note_settings(const fv_config_flags *given, fv_invocation *call)
{
    call->other_settings = given->file;
    for (int i = 0; i < given->assignments.count; i += 2) {
        if (!strcmp(given->assignments.at[i], "model"))
            call->model_flag = given->assignments.at[i + 1];
        else
            call->other_settings = true;
    }
}

fv_exit fv_command_run(const fv_command *command, const fv_command *const *commands, int argc, char **argv,
                       fovea_error *err)
{
    fv_invocation call = {.commands = commands};
    fv_command_flags flags;
    fv_command_list_flags(command, &flags);
    fovea_status status =
        fv_flags_parse(argc, argv, flags.groups, command->takes_operands ? &call.operands : NULL, err);
    if (status == FOVEA_OK && command->settings)
        status = fv_config_load(&call.config, &flags.settings, err);
    note_settings(&flags.settings, &call);

    const fv_exit code = status == FOVEA_OK ? command->run(&call, err) : FV_EXIT_FAILED;
    fv_config_free(&call.config);
    fv_words_free(&call.operands);
    fv_config_flags_free(&flags.settings);
    fv_flags_free(flags.groups);
    return code;
}
