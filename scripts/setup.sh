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
		-o DPkg::Path="$PWD/scripts/no-services:/usr/sbin:/usr/bin:/sbin:/bin" "${missing[@]}"
}

# Builds in $B4NS_BUILD, with these Meson options.
build() {
	local again=()

	[[ -e $B4NS_BUILD/build.ninja ]] && again=(--reconfigure)
	quietly meson setup "${again[@]}" "$@" "$B4NS_BUILD" || return
	quietly ninja -C "$B4NS_BUILD"
}

# Builds every optional part too, with warnings as errors and these further Meson options.
build_everything() {
	install_packages libcmocka-dev scdoc libmicrohttpd-dev libcurl4-openssl-dev || return
	build -Dwerror=true -Dtests=enabled -Dman=enabled -Detcd=enabled -Ddaemon=enabled "$@"
}

# Shows a command's output only if it fails.
quietly() {
	local output

	output=$("$@" 2>&1) && return
	printf '%s\n' "$output" >&2
	return 1
}

# unpack_packages DIRECTORY ARCHITECTURE PACKAGE...
# Unpacks Debian packages in $B4NS_BUILD/DIRECTORY, without installing them. Apt gets lists of its
# own for that, so the machine's architectures stay as they are and root is not needed.
unpack_packages() (
	root=$B4NS_BUILD/$1
	state=$root/apt
	apt=(apt-get -qq -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o "Dir::State=$state"
		-o Dir::State::status=/dev/null -o "Dir::Cache=$state" -o "APT::Sandbox::User=$(id -un)")
	shift 2

	[[ -e $root/packages && $(<"$root/packages") == "$*" ]] && return
	mkdir -p "$state/lists/partial"
	cd "$state" || return
	"${apt[@]}" update
	"${apt[@]}" download "$@"
	for package in *.deb; do
		dpkg-deb --extract "$package" "$root"
	done
	# An absolute link would lead out to this machine's files.
	find "$root" -lname '/*' -printf "$root%l\\0%p\\0" | xargs -0 -r -n 2 ln -sfnr
	rm -r "$state"
	chmod -R a+rX "$root"
	echo "$*" >"$root/packages"
)

# unpack_conda_packages DIRECTORY PACKAGE...
# Unpacks packages of conda-forge in $B4NS_BUILD/DIRECTORY, to be run where the lab shows that:
# see ENGINES in tests/harness/sandbox.py.
unpack_conda_packages() {
	local root=$B4NS_BUILD/$1 seen_at=/var/opt/$1
	shift

	[[ -e $root/packages && $(<"$root/packages") == "$*" ]] && return
	rm -rf "$root"
	quietly micromamba create --yes --always-copy --prefix "$root" --relocate-prefix "$seen_at" \
		--override-channels --channel conda-forge "$@" || return
	chmod -R a+rX "$root"
	echo "$*" >"$root/packages"
}
