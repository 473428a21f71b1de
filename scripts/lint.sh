#!/usr/bin/env bash
# Runs the named checks, or all of them, and reports every one that fails.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

cd "$root"

# The project's files that match the patterns, committed or not.
sources() {
    git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
        [[ ! -f $file ]] || echo "$file"
    done
}

check_format() {
    sources '*.c' '*.h' '*.cu' '*.cuh' | xargs clang-format-14 --dry-run -Werror
}

check_includes() {
    sources '*.c' '*.h' '*.cu' '*.cuh' | xargs "$python" -m scripts.check_includes
}

# Calls between files are read from object files, so this check needs the build.
check_cycles() {
    need_fovea && "$python" -m scripts.check_cycles "$FOVEA_BUILD"
}

check_shell() {
    sources run .ci/run '*.sh' | xargs shellcheck --external-sources
}

check_python() {
    local status=0
    "$python" -m ruff check --quiet . || status=1
    "$python" -m ruff format --quiet --check . || status=1
    sources '*.py' | grep -Ev '(^|/)(test_[^/]*|conftest)\.py$' | xargs "$python" -m mypy --no-error-summary || status=1
    return $status
}

# clang-tidy reads a build's commands, so a file is checked with the flags that it is compiled with.
# One that this machine does not compile, such as the CUDA back end without the toolkit, is named and left out.
check_tidy() {
    local folder=$FOVEA_BUILD-lint
    configure "$folder" || return
    local file
    sources '*.c' | while read -r file; do
        if grep -qF "/$file\"" "$folder/compile_commands.json"; then
            echo "$file"
        else
            say "not compiled here, so not checked: $file"
        fi
    done | xargs -n 1 -P "$(nproc)" clang-tidy-14 --quiet -p "$folder" 2>&1 |
        sed '/^[0-9]* warnings\? generated\.$/d'
}

all=(format includes cycles shell python tidy)
checks=("$@")
((${#checks[@]})) || checks=("${all[@]}")
for check in "${checks[@]}"; do
    declare -F "check_$check" >/dev/null || die "no check is called '$check': choose from ${all[*]}"
done

# One release of LLVM, because each formats and warns a little differently.
need_packages git clang-format-14 clang-tidy-14 shellcheck
need_python lint
failed=()
for check in "${checks[@]}"; do
    say "lint: $check"
    "check_$check" || failed+=("$check")
done
((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
