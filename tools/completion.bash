# shellcheck shell=bash
# Completion for urxe. Subcommands and options come from its --help, so they cannot fall behind.

# usage: _urxe_offer WORDS
_urxe_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "${COMP_WORDS[COMP_CWORD]}")
}

# usage: _urxe_subcommands [COMMAND...]
_urxe_subcommands() {
    "${COMP_WORDS[0]}" "$@" --help 2>/dev/null | sed -nE '/^Commands:/,/^$/s/^  ([a-z-]+).*/\1/p'
}

# usage: _urxe_other_command INDEX   Completes the command line that starts at that word.
_urxe_other_command() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif (($1 == COMP_CWORD)); then
        mapfile -t COMPREPLY < <(compgen -c -- "${COMP_WORDS[COMP_CWORD]}")
    fi
}

_urxe() {
    local index word command=()
    COMPREPLY=()
    for ((index = 1; index < COMP_CWORD; ++index)); do
        word=${COMP_WORDS[index]}
        if [[ $word == -- ]]; then
            _urxe_other_command $((index + 1))
            return
        elif _urxe_subcommands "${command[@]}" | grep -qxF -- "$word"; then
            command+=("$word")
        fi
    done

    case ${COMP_WORDS[COMP_CWORD - 1]},${COMP_WORDS[COMP_CWORD]} in
    --link,*) _urxe_offer "auto udp" ;;
    --log,*) _urxe_offer "off error warn info debug" ;;
    --profile,*) mapfile -t COMPREPLY < <(compgen -f -W "connectx e810 qedr rxe none" -- "${COMP_WORDS[COMP_CWORD]}") ;;
    --netdev,*) _urxe_offer "$(ls /sys/class/net)" ;;
    --address,*) _urxe_offer "${URXE_HOSTS-}" ;;
    --config,* | --pcap,* | --trace,* | --suppress,*) ;; # the shell offers files
    *,-*) _urxe_offer "$("${COMP_WORDS[0]}" "${command[@]}" --help | grep -oE -- '--[a-z-]+' | sort -u)" ;;
    *) _urxe_offer "$(_urxe_subcommands "${command[@]}")" ;;
    esac
}

complete -o default -F _urxe urxe
