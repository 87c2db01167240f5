# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# What tools/try, tests/run and .ci/run share. Source it from the top of the checkout.

B4NS_BUILD=$(realpath -m "${B4NS_BUILD:-build}")
export B4NS_BUILD

# Installs those Debian packages that are missing: the ones named, and what the build and the
# lab need. Only this step uses root. No service is started or enabled.
install_packages() {
	local package missing=() sudo=()

	if ! command -v dpkg-query >/dev/null; then
		echo "$0: not a Debian system; assuming that the packages are installed" >&2
		return
	fi
	for package in gcc libc6-dev meson ninja-build pkgconf libseccomp-dev libcap-dev \
		libmnl-dev libcjson-dev python3 iproute2 mount uidmap "$@"; do
		dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0

	echo "Installing ${missing[*]}"
	if ((EUID != 0)); then
		sudo=(sudo)
		if ! command -v sudo >/dev/null; then
			echo "$0: sudo is missing; as root, run: apt-get install ${missing[*]}" >&2
			return 1
		fi
	fi
	"${sudo[@]}" apt-get -qq update
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq install --no-install-recommends -o DPkg::Lock::Timeout=300 \
		-o DPkg::Path="$PWD/tools/no-services:/usr/sbin:/usr/bin:/sbin:/bin" "${missing[@]}"
}

# Builds in $B4NS_BUILD, with these Meson options.
build() {
	local again=()

	[[ -e $B4NS_BUILD/build.ninja ]] && again=(--reconfigure)
	quietly meson setup "${again[@]}" "$@" "$B4NS_BUILD"
	quietly ninja -C "$B4NS_BUILD"
}

# Shows a command's output only if it fails.
quietly() {
	local output

	output=$("$@" 2>&1) && return
	printf '%s\n' "$output" >&2
	return 1
}
