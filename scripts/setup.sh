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
	# Without dpkg-dev, Meson chooses a library directory that Debian does not search.
	for package in gcc libc6-dev meson ninja-build pkgconf dpkg-dev libseccomp-dev libcap-dev \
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

# unpack_packages [OPTION] DIRECTORY ARCHITECTURE PACKAGE...
# Unpacks Debian packages in $B4NS_BUILD/DIRECTORY, without installing them. Apt gets lists of its
# own for that, so the machine's architectures stay as they are and root is not needed.
#   --meta          in place of each package, what it depends on
#   --system        with all that they need, and /usr merged
#   --suite=NAME    from another release, on the machine's own mirror
unpack_packages() (
	option=''
	[[ $1 == --* ]] && option=$1 && shift
	root=$B4NS_BUILD/$1
	state=$root/apt
	apt=(-qq -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o "Dir::State=$state"
		-o Dir::State::status=/dev/null -o "Dir::Cache=$state" -o "APT::Sandbox::User=$(id -un)")
	shift 2

	[[ -e $root/packages && $(<"$root/packages") == "$*" ]] && return
	rm -rf "$root"
	mkdir -p "$state/lists/partial"
	cd "$state" || return
	if [[ $option == --suite=* ]]; then
		# shellcheck disable=SC2016
		mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
			"Release: $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" | sed -n 1p)
		echo "deb $mirror ${option#*=} main" >sources.list
		apt+=(-o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=/dev/null)
	fi
	apt-get "${apt[@]}" update
	case $option in
	--meta)
		apt-cache "${apt[@]}" depends "$@" | sed -n 's/^ *Depends: //p' |
			xargs apt-get "${apt[@]}" download
		;;
	--system)
		apt-get "${apt[@]}" -o "Dir::Cache::archives=$state" --download-only \
			--no-install-recommends install "$@"
		mkdir -p "$root"/usr/{bin,sbin,lib,local}
		ln -s usr/{bin,sbin,lib} "$root"
		;;
	*) apt-get "${apt[@]}" download "$@" ;;
	esac
	for package in *.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$root"
	done
	# An absolute link would lead out to this machine's files.
	find "$root" -lname '/*' -printf "$root%l\\0%p\\0" | xargs -0 -r -n 2 ln -sfnr
	rm -r "$state"
	chmod -R a+rX "$root"
	echo "$*" >"$root/packages"
)

# unpack_kernel ARCHITECTURE METAPACKAGE
# Unpacks the kernel that a metapackage stands for, in $B4NS_BUILD/METAPACKAGE.
unpack_kernel() {
	local root=$B4NS_BUILD/$2 release

	unpack_packages kmod "$(dpkg --print-architecture)" kmod
	unpack_packages --meta "$2" "$1" "$2"
	release=$(basename "$root"/boot/vmlinuz-*)
	release=${release#vmlinuz-}
	[[ -e $root/lib ]] || ln -s usr/lib "$root/lib"
	[[ -e $root/lib/modules/$release/modules.dep ]] ||
		(umask 022 && "$B4NS_BUILD/kmod/sbin/depmod" -b "$root" "$release")
}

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
