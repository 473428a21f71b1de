#include <string.h>

#include <fovea/fovea.h>

#include "base/choice.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/usage/completion.h"
#include "clients/cli/usage/help.h"

#define FORMATS "man|bash|zsh|fish"

/* Prints one line of text, or several paragraphs, so that roff takes none of it for a request. */
static void print_roff(const char *text)
{
    fputs("\\&", stdout);
    for (; *text; text++) {
        switch (*text) {
        case '-': fputs("\\-", stdout); break;
        case '\\': fputs("\\e", stdout); break;
        case '\'': fputs("\\(aq", stdout); break;
        case '~': fputs("\\(ti", stdout); break;
        case '\n': fputs("\n.PP\n\\&", stdout); break;
        default: putchar(*text);
        }
    }
    putchar('\n');
}

static void print_entry(const fv_command *command, const fv_help_entry *entry)
{
    (void)command;
    if (entry->heading)
        printf(".SS %s\n", entry->heading);
    fputs(".TP\n\\fB\\-\\-", stdout);
    for (const char *letter = entry->name; *letter; letter++)
        printf("%s%c", *letter == '-' ? "\\" : "", *letter);
    fputs("\\fR ", stdout);
    print_roff(entry->value);
    print_roff(entry->help);
}

static void print_section(const fv_command *command)
{
    printf(".SH \"fovea %s\"\n.B fovea %s\n", command->name, command->name);
    print_roff(command->synopsis);
    puts(".PP");
    print_roff(command->about);
    fv_help_each_entry(command, print_entry);
    puts(".SS Examples\n.EX");
    for (size_t i = 0; i < FV_COUNT(command->examples) && command->examples[i]; i++)
        print_roff(command->examples[i]);
    puts(".EE");
}

static void print_man_page(const fv_command *const *commands)
{
    printf(".TH FOVEA 1 \"\" \"fovea %s\"\n.nh\n.ad l\n"
           ".SH NAME\nfovea \\- " FV_TAGLINE "\n"
           ".SH SYNOPSIS\n.B fovea\nCOMMAND [OPTION...]\n"
           ".SH COMMANDS\n",
           fovea_version());
    for (const fv_command *const *command = commands; *command; command++) {
        printf(".TP 10\n.B %s\n", (*command)->name);
        print_roff((*command)->summary);
    }
    for (const fv_command *const *command = commands; *command; command++)
        print_section(*command);
    puts(".SH EXIT STATUS\n0 on success, 1 on failure, and 3 if some files were skipped.");
}

static fv_exit run(const fv_invocation *call, fovea_error *err)
{
    static void (*const printers[])(const fv_command *const *) = {
        print_man_page, fv_print_bash_completion, fv_print_zsh_completion, fv_print_fish_completion};
    const int format = call->operands.count == 1 ? fv_choice_index(FORMATS, call->operands.at[0]) : -1;
    if (format < 0)
        return fv_exit_for(fv_fail(err, FOVEA_BAD_REQUEST, "name one of " FORMATS));
    printers[format](call->commands);
    return FV_EXIT_OK;
}

const fv_command fv_manual_command = {
    .name = "manual",
    .summary = "print the man page, or a shell's completion script",
    .synopsis = FORMATS,
    .about = "Prints the man page, or the script with which a shell completes fovea's commands and options. "
             "Installing fovea puts all four in place.",
    .examples = {"fovea manual man | man -l -", "source <(fovea manual bash)"},
    .takes_operands = true,
    .run = run,
};
