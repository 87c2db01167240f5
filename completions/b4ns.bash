# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2207
# Completes any b4ns program from its own --help. Needs bash-completion.

# Completes the command that starts at words[$1]. COMP_WORDS is also split at : and =.
_b4ns_command() {
	local word length=0 offset

	for word in "${words[@]:0:$1}"; do
		((length += ${#word}))
	done
	for ((offset = 0; length > 0 && offset < COMP_CWORD; offset++)); do
		((length -= ${#COMP_WORDS[offset]}))
	done
	_command_offset "$offset"
}

_b4ns() {
	local cur prev words cword split program=$1 first=1 help line names=() i
	local flag_line='^  (-[[:alnum:]])?,? +(--[[:alnum:]-]+)( ([^ ]+))?'
	local -A takes=()

	_init_completion -s -n : || return
	__expand_tilde_by_ref program
	help=$("$program" --help 2>/dev/null) || return

	if [[ $help == *$'\nSubcommands:\n'* ]]; then
		names=($(sed -n '/^Subcommands:/,/^$/s/^  \([a-z][a-z-]*\).*/\1/p' <<<"$help"))
		if ((cword == 1)); then
			COMPREPLY=($(compgen -W "${names[*]} --help --version" -- "$cur"))
			return
		fi
		[[ " ${names[*]} " == *" ${words[1]} "* ]] || return
		help=$("$program" "${words[1]}" --help 2>/dev/null) || return
		first=2 names=()
	fi

	while IFS= read -r line; do
		[[ $line =~ $flag_line ]] || continue
		names+=("${BASH_REMATCH[2]}")
		takes[${BASH_REMATCH[2]}]=${BASH_REMATCH[4]}
		takes[${BASH_REMATCH[1]:-${BASH_REMATCH[2]}}]=${BASH_REMATCH[4]}
	done <<<"$help"

	local usage=${help%%$'\n'*}
	if [[ $usage == *'[--] COMMAND'* ]]; then
		for ((i = first; i <= cword; i++)); do
			if [[ ${words[i]} == -- ]] && ((i < cword)); then
				_b4ns_command $((i + 1))
				return
			elif [[ ${words[i]} != -* ]]; then
				_b4ns_command "$i"
				return
			elif [[ ${takes[${words[i]}]} ]]; then
				((i++))
			fi
		done
	fi

	if $split || [[ ${takes[${prev:--}]} ]]; then
		# A value that --help does not show after a space is optional, and a file.
		case ${takes[$prev]} in
		FILE | PATH | DIR | '') _filedir ;;
		esac
	elif [[ $cur != -* && $usage == *' FILE' ]]; then
		_filedir
	elif [[ $cur != -* && $usage == *' podman' ]]; then
		COMPREPLY=($(compgen -W podman -- "$cur"))
	elif [[ $cur != -* && $usage == *' [CONTAINER...]' ]]; then
		# compgen -W expands its words, so only plain names may reach it.
		names=($("$program" status 2>/dev/null | sed -n 's/^container \([[:alnum:]_.-]*\)$/\1/p'))
		COMPREPLY=($(compgen -W "${names[*]}" -- "$cur"))
	else
		COMPREPLY=($(compgen -W "${names[*]}" -- "$cur"))
	fi
}

complete -F _b4ns b4ns-oci b4ns-oci-crun b4ns-oci-runc b4ns-run b4ns-supervisor b4nsctl b4nsd
