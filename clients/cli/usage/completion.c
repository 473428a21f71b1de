#include "clients/cli/usage/completion.h"

#include <string.h>

#include "base/choice.h"
#include "clients/cli/usage/help.h"

static bool takes_path(const fv_help_entry *entry)
{
    return fv_choice_index("PATH|FILE|DIR|M", entry->value) >= 0;
}

static bool takes_choice(const fv_help_entry *entry)
{
    return strchr(entry->value, '|') != NULL;
}

/* "auto|cpu|cuda[:N]" becomes "auto cpu cuda". */
static void print_choices(const char *value)
{
    for (; *value; value++) {
        if (*value == '[')
            value = strchr(value, ']');
        else
            putchar(*value == '|' ? ' ' : *value);
    }
}

/* For the inside of single quotes, with a backslash before each of `special`. */
static void print_quoted(const char *text, const char *special)
{
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
    }
}

/* ---- bash ---- */

static void bash_flag(const fv_command *command, const fv_help_entry *entry)
{
    (void)command;
    printf(" --%s", entry->name);
}

static void bash_value(const fv_command *command, const fv_help_entry *entry)
{
    if (!*entry->value)
        return;
    printf("    '%s --%s') ", command->name, entry->name);
    if (takes_choice(entry)) {
        fputs("words='", stdout);
        print_choices(entry->value);
        puts("' ;;");
    } else {
        puts(takes_path(entry) ? "return ;;" : "compopt +o default 2>/dev/null; return ;;");
    }
}

void fv_print_bash_completion(const fv_command *const *commands)
{
    puts("# Where nothing is offered, bash offers file names.\n"
         "_fovea() {\n"
         "    local words= word=$2 previous=$3\n"
         "    COMPREPLY=()\n"
         "    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
         "    case \"${COMP_WORDS[1]} $previous\" in");
    for (const fv_command *const *command = commands; *command; command++)
        fv_help_each_entry(*command, bash_value);
    fputs("    esac\n"
          "    if ((COMP_CWORD == 1)); then\n"
          "        words='--help --version",
          stdout);
    for (const fv_command *const *command = commands; *command; command++)
        printf(" %s", (*command)->name);
    puts("'\n"
         "    elif [[ -z $words && $word == -* ]]; then\n"
         "        case ${COMP_WORDS[1]} in");
    for (const fv_command *const *command = commands; *command; command++) {
        printf("        %s) words='--help", (*command)->name);
        fv_help_each_entry(*command, bash_flag);
        puts("' ;;");
    }
    puts("        esac\n"
         "    fi\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
         "}\n"
         "complete -o default -F _fovea fovea");
}

/* ---- zsh ---- */

static void zsh_flag(const fv_command *command, const fv_help_entry *entry)
{
    (void)command;
    printf(" \\\n    '*--%s%s[", entry->name, *entry->value ? "=" : "");
    print_quoted(entry->help, "[]:\\");
    putchar(']');
    if (takes_choice(entry)) {
        fputs(":value:(", stdout);
        print_choices(entry->value);
        putchar(')');
    } else if (*entry->value) {
        putchar(':');
        print_quoted(entry->value, ":");
        fputs(takes_path(entry) ? ":_files" : ": ", stdout);
    }
    putchar('\'');
}

void fv_print_zsh_completion(const fv_command *const *commands)
{
    puts("#compdef fovea\n"
         "if ((CURRENT == 2)); then\n"
         "    local -a subcommands=(");
    for (const fv_command *const *command = commands; *command; command++) {
        printf("        '%s:", (*command)->name);
        print_quoted((*command)->summary, "");
        puts("'");
    }
    puts("    )\n"
         "    _describe command subcommands\n"
         "    return\n"
         "fi\n"
         "shift words\n"
         "((CURRENT--))\n"
         "case $words[1] in");
    for (const fv_command *const *command = commands; *command; command++) {
        printf("%s) _arguments -S '--help[explain this command]'", (*command)->name);
        fv_help_each_entry(*command, zsh_flag);
        puts((*command)->takes_operands ? " \\\n    '*:file:_files' ;;" : " ;;");
    }
    puts("esac");
}

/* ---- fish ---- */

static void fish_description(const char *text)
{
    fputs(" -d '", stdout);
    print_quoted(text, "\\");
    puts("'");
}

static void fish_flag(const fv_command *command, const fv_help_entry *entry)
{
    printf("complete -c fovea -n '__fish_seen_subcommand_from %s' -l %s", command->name, entry->name);
    if (takes_choice(entry)) {
        fputs(" -x -a '", stdout);
        print_choices(entry->value);
        putchar('\'');
    } else if (*entry->value) {
        fputs(takes_path(entry) ? " -r" : " -x", stdout);
    }
    fish_description(entry->help);
}

void fv_print_fish_completion(const fv_command *const *commands)
{
    for (const fv_command *const *command = commands; *command; command++) {
        printf("complete -c fovea -n __fish_use_subcommand -f -a %s", (*command)->name);
        fish_description((*command)->summary);
        fv_help_each_entry(*command, fish_flag);
    }
}
