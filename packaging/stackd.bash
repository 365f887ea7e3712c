# shellcheck shell=bash
# Completion for stackd. The commands and their options come from its own help.

_stackd() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} choices=
    if ((COMP_CWORD == 1)); then
        choices=$("$1" --help | sed -n 's/^  \([a-z]*\) .*/\1/p')
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
        choices= # What follows is another command's.
    elif [[ $word == -* ]]; then
        choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null |
            sed -n 's/^  \(-.,\|   \) \(--[a-z-]*\).*/\2/p')
    elif [[ $previous == --symbols ]]; then
        choices="none names full"
    elif [[ ${COMP_WORDS[1]} =~ ^(dump|sample)$ && $word =~ ^[0-9]+$ ]]; then
        choices=$(cd /proc && echo [0-9]*)
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _stackd stackd
