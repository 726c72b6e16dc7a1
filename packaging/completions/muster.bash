# Completion for muster and muster-agent. The words come from their --help, so they cannot fall behind.
# shellcheck shell=bash

_muster() {
    local program=$1 current=$2 previous=$3 word command='' commands words=''
    commands=$("$program" --help 2>/dev/null | sed -nE 's/^  ([a-z][a-z-]*) .*/\1/p')
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ -z $command && $word && $'\n'$commands$'\n' == *$'\n'"$word"$'\n'* ]]; then
            command=$word
        fi
    done
    local help
    help=$("$program" ${command:+"$command"} --help 2>/dev/null)

    if [[ $current == -* ]]; then
        words="--help $(grep -oE -- '--[a-z][a-z0-9-]+' <<<"$help")"
    elif [[ $previous =~ ^--[a-z-]+$ && $help =~ $previous\ ([a-z]+(\|[a-z]+)+) ]]; then
        words=${BASH_REMATCH[1]//|/ }
    elif [[ -z $command && $previous != --config ]]; then
        words=$commands
    fi
    # With no match, bash offers file names.
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current" | sort -u)
}

complete -o default -F _muster muster muster-agent
