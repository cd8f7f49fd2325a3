# shellcheck shell=bash
# Completion for memgovctl. Commands and options come from its own --help, so they stay in step.

_memgovctl_cgroups() {
	find /sys/fs/cgroup -mindepth 1 -maxdepth 4 -type d -printf '/%P\n%f\n' 2>/dev/null
}

_memgovctl_keys() {
	memgovctl config 2>/dev/null | awk -F= -v suffix="$1" '
		/^\[/ { section = substr($0, 2, length($0) - 2); sub(/ /, ".", section) }
		/=/ { print section "." $1 suffix }'
}

_memgovctl() {
	local word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} choice i
	local -a choices=()

	for ((i = 2; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- ]]; then
			declare -F _command_offset >/dev/null && _command_offset $((i + 1))
			return
		fi
	done
	if ((COMP_CWORD == 1)); then
		mapfile -t choices < <(memgovctl --help | awk '/^  [a-z-]+  / { print $1 }')
	elif [[ $word == -* ]]; then
		mapfile -t choices < <(memgovctl "$command" --help 2>/dev/null |
			sed '/^Example/,$d' | grep -o -e '--[a-z][a-z-]*' | sort -u)
	else
		case $command in
		status | why | top | events | drain | resume | reclaim) mapfile -t choices < <(_memgovctl_cgroups) ;;
		set)
			compopt -o nospace 2>/dev/null
			mapfile -t choices < <(_memgovctl_keys '=')
			;;
		unset) mapfile -t choices < <(_memgovctl_keys) ;;
		bypass) choices=(on off) ;;
		plan) choices=(cancel) ;;
		run | each | jobserver) mapfile -t choices < <(compgen -c -- "$word") ;;
		esac
	fi
	# Not through compgen -W, which would expand whatever a tenant has named a cgroup.
	COMPREPLY=()
	for choice in "${choices[@]}"; do
		[[ $choice == "$word"* ]] && COMPREPLY+=("$(printf %q "$choice")")
	done
	return 0
}

complete -o default -F _memgovctl memgovctl
