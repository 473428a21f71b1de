#include "clients/cli/usage/help.h"

#include <string.h>

#include "config/settings.h"

enum { LINE_COLUMNS = 100, HELP_COLUMN = 28 };

static fv_help_entry entry_of(const char *heading, const char *name, const char *value, const char *help,
                              const char *initial)
{
    fv_help_entry entry = {.heading = heading, .value = value ? value : ""};
    snprintf(entry.name, sizeof entry.name, "%s", name);
    for (char *underscore = entry.name; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    if (initial)
        snprintf(entry.help, sizeof entry.help, "%s (default %s)", help, initial);
    else
        snprintf(entry.help, sizeof entry.help, "%s", help);
    return entry;
}

static void each_setting(const fv_command *command, fv_help_entry_fn *visit)
{
    fv_help_entry entry =
        entry_of("Settings", "config", "FILE",
                 "a YAML file of settings, which FOVEA_KEY variables and flags override", NULL);
    visit(command, &entry);
    entry = entry_of(NULL, "set", "KEY=VALUE", "any setting, by its key in that file", NULL);
    visit(command, &entry);
    for (const fv_option *option = fv_options; option < fv_options + fv_option_count; option++) {
        const char *value = option->kind == FV_OPTION_SWITCH ? NULL : option->form;
        entry = entry_of(NULL, option->key, value, option->help, option->initial);
        if (option->scope <= fv_command_scope(command))
            visit(command, &entry);
    }
}

void fv_help_each_entry(const fv_command *command, fv_help_entry_fn *visit)
{
    for (const fv_flag_group *group = command->groups; group->flags; group++) {
        for (const fv_flag *flag = group->flags; flag->name; flag++) {
            const fv_help_entry entry = entry_of(flag == group->flags ? group->heading : NULL, flag->name,
                                                 flag->value, flag->help, NULL);
            visit(command, &entry);
        }
    }
    if (command->settings)
        each_setting(command, visit);
}

/* Prints `text` from column `indent`, where the cursor is, with a blank line between paragraphs. */
static void print_wrapped(const char *text, int indent)
{
    for (int column = indent; *text;) {
        const int length = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + length > LINE_COLUMNS)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length;
        if (*text && *text++ == '\n')
            column = printf("\n\n%*s", indent, "") - 2;
    }
    putchar('\n');
}

static void print_entry(const fv_command *command, const fv_help_entry *entry)
{
    (void)command;
    if (entry->heading)
        printf("\n%s:\n", entry->heading);
    const int column = printf("  --%s%s%s", entry->name, *entry->value ? " " : "", entry->value);
    if (column < HELP_COLUMN)
        printf("%*s", HELP_COLUMN - column, "");
    else
        printf("\n%*s", HELP_COLUMN, "");
    print_wrapped(entry->help, HELP_COLUMN);
}

void fv_help_command(const fv_command *command)
{
    printf("usage: fovea %s %s\n\n", command->name, command->synopsis);
    print_wrapped(command->about, 0);
    fv_help_each_entry(command, print_entry);
    puts("\nExamples:");
    for (size_t i = 0; i < FV_COUNT(command->examples) && command->examples[i]; i++)
        printf("  %s\n", command->examples[i]);
}

void fv_help_overview(FILE *out)
{
    fputs("usage: fovea COMMAND [OPTION...]\n\nfovea " FV_TAGLINE ".\n\n", out);
    for (const fv_command *const *command = fv_commands; *command; command++)
        fprintf(out, "  %-9s %s\n", (*command)->name, (*command)->summary);
    fprintf(out,
            "\nfovea COMMAND --help explains each, and fovea --version names the release. To start:\n  %s\n",
            fv_embed_command.examples[0]);
}
