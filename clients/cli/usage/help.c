#include "clients/cli/usage/help.h"

#include <string.h>

enum { LINE_COLUMNS = 100, HELP_COLUMN = 28 };

void fv_help_each_entry(const fv_command *command, fv_help_entry_fn *visit)
{
    fv_command_flags flags;
    fv_command_list_flags(command, &flags);
    const fv_flag_group *previous = NULL;
    for (fv_flag_cursor at = {.group = flags.groups}; fv_flag_next(&at); previous = at.group) {
        const fv_flag *flag = &at.flag;
        fv_help_entry entry = {.heading = at.group == previous ? NULL : at.group->heading,
                               .value = flag->form ? flag->form : ""};
        fv_flag_shown(flag->name, entry.name);
        if (flag->initial)
            snprintf(entry.help, sizeof entry.help, "%s (default %s)", flag->help, flag->initial);
        else
            snprintf(entry.help, sizeof entry.help, "%s", flag->help);
        visit(command, &entry);
    }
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

void fv_help_overview(FILE *out, const fv_command *const *commands, const char *first_step)
{
    fputs("usage: fovea COMMAND [OPTION...]\n\nfovea " FV_TAGLINE ".\n\n", out);
    for (const fv_command *const *command = commands; *command; command++)
        fprintf(out, "  %-9s %s\n", (*command)->name, (*command)->summary);
    fprintf(out,
            "\nfovea COMMAND --help explains each, and fovea --version names the release. To start:\n  %s\n",
            first_step);
}
